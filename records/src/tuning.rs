//! The variables that may change results, without any that could be a secret.

use itertools::Itertools;

const PREFIXES: [&str; 17] = [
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
    "OMPI_MCA_",
    "MPICH_",
    "I_MPI_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

const SECRET_WORDS: [&str; 11] = [
    "TOKEN",
    "SECRET",
    "PASS",
    "PASSWORD",
    "KEY",
    "AUTH",
    "CRED",
    "CERT",
    "COOKIE",
    "PRIVATE",
    "PRECONDITION",
];

/// What mpirun tells each process about itself is no setting.
const BOOKKEEPING: [&str; 5] = [
    "OMPI_MCA_orte_",
    "OMPI_MCA_ess",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_pmix",
    "OMPI_MCA_shmem_RUNTIME",
];

/// Those of `environment`, in order of name.
pub fn tuning_variables(
    environment: impl IntoIterator<Item = (String, String)>,
) -> Vec<(String, String)> {
    environment.into_iter().filter(|(name, value)| is_shown(name, value)).sorted().collect()
}

pub fn is_shown(name: &str, value: &str) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    // An InfiniBand partition key is a number that tunes the run.
    let upper_name = name.to_uppercase().replace("PKEY", "");
    let upper_value = value.to_uppercase();
    let is_secret = SECRET_WORDS
        .iter()
        .any(|word| upper_name.contains(word) || upper_value.contains(&format!("{word}=")));
    let has_credentials = value.contains("://") && value.contains(['@', '?']);
    starts(&PREFIXES) && !starts(&BOOKKEEPING) && !is_secret && !has_credentials
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_shown_and_secrets_are_not() {
        assert!(
            is_shown("NCCL_ALGO", "Ring")
                && is_shown("NCCL_IB_PKEY", "1")
                && is_shown("OMPI_MCA_btl", "self")
        );
        for (name, value) in [
            ("HF_HOME", "x"),
            ("NCCL_TELEMETRY_TOKEN", "x"),
            ("UCX_api_key", "x"),
            ("NCCL_SINK", "https://user:word@host"),
            ("NCCL_SINK", "host=a;password=b"),
            ("OMPI_MCA_orte_precondition_transports", "x"),
        ] {
            assert!(!is_shown(name, value), "{name}");
        }
    }
}
