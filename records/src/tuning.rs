//! The variables that may change results. Any variable could hold a secret, so only those on a list
//! are shown with their values.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

/// Stands for the value of a related variable that is not on the list.
pub const HIDDEN: &str = "(hidden)";

static KNOWN: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("tuning_variables.txt").split_whitespace().collect());

const OF_GPU_LIBRARIES: [&str; 12] = [
    "NCCL_",
    "MSCCL_",
    "RCCL_",
    "CUDA_",
    "HIP_",
    "HSA_",
    "ROCR_",
    "UCX_",
    "UCC_",
    "FI_",
    "OFI_NCCL_",
    "SHARP_",
];
const OF_MPI: [&str; 3] = ["OMPI_MCA_", "MPICH_", "I_MPI_"];
const OF_THE_LOADER: [&str; 2] = ["LD_LIBRARY_PATH", "LD_PRELOAD"];

/// What mpirun tells each process about itself.
const BOOKKEEPING: [&str; 5] = [
    "OMPI_MCA_orte_",
    "OMPI_MCA_ess",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_pmix",
    "OMPI_MCA_shmem_RUNTIME",
];

/// These say where a job runs or what it logs, so they differ between repeats and tune nothing.
const INCIDENTAL: [&str; 13] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "CUDA_HOME",
    "CUDA_VERSION",
    "NCCL_HOME",
    "NCCL_VERSION",
    "NCCL_HOSTID",
    "NCCL_COMM_ID",
    "NCCL_DEBUG",
    "NCCL_TESTS_",
    "NCCL_TOPO_DUMP_FILE",
    "NCCL_GRAPH_DUMP_FILE",
];

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// The related variables, by name. Of two with one name, the first counts.
pub fn tuning_variables(
    variables: impl IntoIterator<Item = (String, String)>,
) -> BTreeMap<String, String> {
    let mut shown = BTreeMap::new();
    for (name, value) in variables {
        let families: [&[&str]; 3] = [&OF_GPU_LIBRARIES, &OF_MPI, &OF_THE_LOADER];
        let is_related = families.iter().any(|prefixes| starts_with_any(&name, prefixes));
        if is_related && !starts_with_any(&name, &BOOKKEEPING) {
            let value = if KNOWN.contains(&*name) { value } else { HIDDEN.into() };
            shown.entry(name).or_insert(value);
        }
    }
    shown
}

/// Those that tune `backend`, as a run's `settings`.
pub fn settings(backend: &str, variables: impl IntoIterator<Item = (String, String)>) -> String {
    let prefixes: &[&str] = match backend {
        "host" => &[],
        "mpi" => &["UCX_", "FI_", "OMPI_MCA_", "MPICH_", "I_MPI_"],
        _ => &OF_GPU_LIBRARIES,
    };
    let mut tuning = tuning_variables(variables);
    tuning.retain(|name, _| starts_with_any(name, prefixes) && !starts_with_any(name, &INCIDENTAL));
    crate::setup::assignments(tuning)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(text: &str) -> impl Iterator<Item = (String, String)> {
        let pairs = text.split(';').map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.into(), value.into()))
    }

    #[test]
    fn only_known_variables_show_their_values() {
        let all = "NCCL_ALGO=Ring;NCCL_DB=word;HF_HOME=x;OMPI_MCA_orte_precondition_transports=x";
        let expected = variables("NCCL_ALGO=Ring;NCCL_DB=(hidden)").collect();
        assert_eq!(tuning_variables(variables(all)), expected);
    }

    #[test]
    fn settings_leave_out_what_differs_between_repeats() {
        let all = "NCCL_IB_HCA=a b;CUDA_VISIBLE_DEVICES=3;NCCL_DEBUG_FILE=job7;OMPI_MCA_pml=ucx";
        assert_eq!(settings("nccl", variables(all)), "NCCL_IB_HCA=a%20b");
        assert_eq!(settings("mpi", variables(all)), "OMPI_MCA_pml=ucx");
        let tuning = "NCCL_IB_ROCE_VERSION_NUM=2;NCCL_NET_GDR_LEVEL=SYS";
        assert_eq!(settings("nccl", variables(tuning)), tuning.replace(';', " "));
        assert_eq!(settings("host", variables(all)), "none");
    }
}
