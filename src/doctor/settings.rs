//! How this process was started: its launcher, its MPI and its variables.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use records::tuning::{is_shown, tuning_variables};

use super::report::Report;
use crate::plan::{BackendKind, spelling};
use crate::world::{Kind, Launcher, mpi};

/// Switches that are mostly left over from hunting a fault, and what each does when on.
const HANDICAPS: [(&str, &str); 6] = [
    ("CUDA_LAUNCH_BLOCKING", "makes every launch wait, and can deadlock ranks that share a thread"),
    ("HIP_LAUNCH_BLOCKING", "makes every launch wait, and can deadlock ranks that share a thread"),
    ("NCCL_P2P_DISABLE", "keeps GPUs from using their direct links"),
    ("NCCL_SHM_DISABLE", "sends traffic within a node over the network"),
    ("NCCL_IB_DISABLE", "keeps traffic off InfiniBand and RoCE"),
    ("NCCL_CHECK_POINTERS", "adds time to every call"),
];

pub fn launch(backend: BackendKind, launcher: &Result<Launcher>) -> Report {
    let mut report = Report::default();
    match launcher {
        Ok(alone @ Launcher { kind: Kind::Alone | Kind::Opaque(_), .. }) => {
            report.fact("started by", alone.name());
        }
        Ok(launcher) => report
            .fact("started by", format!("{}, as 1 of {}", launcher.name(), launcher.processes)),
        Err(error) => report.problem(format!("{error:#}")),
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed =
        |name: &&str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    let installed = ["mpirun", "srun", "torchrun"].into_iter().filter(is_installed).join(", ");
    report.fact("launchers on PATH", if installed.is_empty() { "none" } else { &installed });
    let linked = mpi::linked_library();
    if linked.is_none() && backend == BackendKind::Mpi {
        report.problem("this build has no MPI; build with `--features mpi`, or use --backend host");
    }
    report.fact("linked MPI", linked.as_deref().unwrap_or("none; processes meet over a socket"));
    report
}

pub fn variables(backend: BackendKind) -> Report {
    let mut report = Report::default();
    let from_environment = tuning_variables(crate::world::environment())
        .into_iter()
        .map(|(name, value)| (name, value, String::new()));
    let from_files = configuration_files(backend).into_iter().flat_map(|file| {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        let assignments = text.lines().filter_map(|line| line.split_once('='));
        let shown = assignments.filter(|(name, value)| is_shown(name, value));
        let source = format!("(from {})", file.display());
        shown.map(|(name, value)| (name.to_owned(), value.to_owned(), source.clone())).collect_vec()
    });
    for (name, value, source) in
        from_environment.chain(from_files).unique_by(|(name, ..)| name.clone())
    {
        let handicap = HANDICAPS.iter().find(|(switch, _)| *switch == name && value != "0");
        if let Some((_, effect)) = handicap.filter(|_| backend.uses_gpus()) {
            report.warning(format!("{name} {effect}; unset it unless that is meant"));
        }
        if name == "NCCL_COMM_BLOCKING" && value == "0" && backend.uses_gpus() {
            report.problem("NCCL_COMM_BLOCKING=0 lets calls return before they are queued, so they cannot be timed; unset it");
        }
        if name.ends_with("_VISIBLE_DEVICES") || name == "NCCL_HOSTID" {
            report.detailed(name, "", format!("{value} {source}"));
        } else {
            report.detailed(name, value, source);
        }
    }
    if report.facts.is_empty() {
        report.detailed("variables", "", "none that change results");
    }
    report
}

/// Where the library reads the settings that the environment lacks. The first to have one wins.
fn configuration_files(backend: BackendKind) -> Vec<PathBuf> {
    let name = format!("{}.conf", spelling(&backend));
    let own = std::env::var_os("NCCL_CONF_FILE").map(PathBuf::from);
    let own = own.or_else(|| Some(std::env::home_dir()?.join(format!(".{name}"))));
    own.into_iter()
        .chain([Path::new("/etc").join(name)])
        .filter(|file| backend.uses_gpus() && file.is_file())
        .collect()
}
