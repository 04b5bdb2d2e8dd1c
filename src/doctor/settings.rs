//! How this process was started: its launcher, its MPI and its variables.

use anyhow::Result;
use control::launch::{Kind, Launcher, find_mpi};
use itertools::Itertools;
use records::tuning::tuning_variables;

use super::examination::Examination;
use crate::job::BackendKind;
use crate::job::evidence::{configuration_files, variables_in};

/// Switches that are mostly left over from hunting a fault, and what each does when on.
const HANDICAPS: [(&str, &str); 6] = [
    ("CUDA_LAUNCH_BLOCKING", "makes every launch wait, and can deadlock ranks that share a thread"),
    ("HIP_LAUNCH_BLOCKING", "makes every launch wait, and can deadlock ranks that share a thread"),
    ("NCCL_P2P_DISABLE", "keeps GPUs from using their direct links"),
    ("NCCL_SHM_DISABLE", "sends traffic within a node over the network"),
    ("NCCL_IB_DISABLE", "keeps traffic off InfiniBand and RoCE"),
    ("NCCL_CHECK_POINTERS", "adds time to every call"),
];

pub fn launch(backend: BackendKind, launcher: &Result<Launcher>) -> Examination {
    let mut exam = Examination::default();
    match launcher {
        Ok(alone @ Launcher { kind: Kind::Alone | Kind::Opaque(_), .. }) => {
            exam.fact("started by", alone.name());
        }
        Ok(launcher) => {
            exam.fact("started by", format!("{}, as 1 of {}", launcher.name(), launcher.processes))
        }
        Err(error) => exam.problem(format!("{error:#}")),
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed =
        |name: &&str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    let installed = ["mpirun", "srun", "torchrun"].into_iter().filter(is_installed).join(", ");
    exam.fact("launchers on PATH", if installed.is_empty() { "none" } else { &installed });
    let is_required = backend == BackendKind::Mpi;
    match launcher.as_ref().map_or(Ok(None), |launcher| find_mpi(launcher, backend.mpi_use())) {
        Ok(Some(mpi)) => exam.fact("MPI", format!("{} {}", mpi.name, mpi.version)),
        Ok(None) if is_required => {
            exam.problem("no MPI library suits this launcher; install one, or name it in BUSBW_MPI")
        }
        Ok(None) => exam.fact("MPI", "not used; processes meet over a socket"),
        Err(error) => exam.problem(format!("{error:#}")),
    }
    exam
}

pub fn variables(backend: BackendKind) -> Examination {
    let mut exam = Examination::default();
    let from_environment = tuning_variables(system::environment())
        .into_iter()
        .map(|(name, value)| (name, value, String::new()));
    let from_files = configuration_files(backend).into_iter().flat_map(|file| {
        let source = format!("(from {})", file.display());
        let shown = tuning_variables(variables_in(&file)).into_iter();
        shown.map(move |(name, value)| (name, value, source.clone()))
    });
    for (name, value, source) in
        from_environment.chain(from_files).unique_by(|(name, ..)| name.clone())
    {
        let handicap = HANDICAPS.iter().find(|(switch, _)| *switch == name && value != "0");
        if let Some((_, effect)) = handicap.filter(|_| backend.uses_gpus()) {
            exam.warning(format!("{name} {effect}; unset it unless that is meant"));
        }
        if name == "NCCL_COMM_BLOCKING" && value == "0" && backend.uses_gpus() {
            exam.problem("NCCL_COMM_BLOCKING=0 lets calls return before they are queued, so they cannot be timed; unset it");
        }
        if name.ends_with("_VISIBLE_DEVICES") || name == "NCCL_HOSTID" {
            exam.detailed(name, "", format!("{value} {source}"));
        } else {
            exam.detailed(name, value, source);
        }
    }
    if exam.facts.is_empty() {
        exam.detailed("variables", "", "none that change results");
    }
    exam
}
