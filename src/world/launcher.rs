//! Which launcher started this process, read from its variables.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, bail, ensure};

pub type Environment = HashMap<String, String>;

pub fn environment() -> Environment {
    let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
    std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No launcher.
    Alone,
    Torchrun,
    OpenMpi,
    /// The launcher of MPICH, Intel MPI and their kin.
    Hydra,
    /// `RANK` and `WORLD_SIZE`, as on Kubernetes.
    Plain,
    Slurm,
    /// Some other launcher that speaks PMI.
    Pmi,
    /// A launcher whose job only an MPI library can size; this is the variable that gave it away.
    Opaque(&'static str),
}

struct Convention {
    kind: Kind,
    /// Set by this launcher alone.
    sign: &'static str,
    rank: &'static str,
    size: &'static str,
    local_rank: &'static str,
    local_size: &'static str,
}

/// Launchers nest, so those that are run inside others come first.
#[rustfmt::skip]
const CONVENTIONS: [Convention; 6] = [
    Convention { kind: Kind::Torchrun, sign: "TORCHELASTIC_RUN_ID", rank: "RANK", size: "WORLD_SIZE", local_rank: "LOCAL_RANK", local_size: "LOCAL_WORLD_SIZE" },
    Convention { kind: Kind::OpenMpi, sign: "OMPI_COMM_WORLD_SIZE", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", local_rank: "OMPI_COMM_WORLD_LOCAL_RANK", local_size: "OMPI_COMM_WORLD_LOCAL_SIZE" },
    Convention { kind: Kind::Hydra, sign: "MPI_LOCALRANKID", rank: "PMI_RANK", size: "PMI_SIZE", local_rank: "MPI_LOCALRANKID", local_size: "MPI_LOCALNRANKS" },
    Convention { kind: Kind::Plain, sign: "RANK", rank: "RANK", size: "WORLD_SIZE", local_rank: "LOCAL_RANK", local_size: "LOCAL_WORLD_SIZE" },
    // A batch script has SLURM_PROCID too, and is one process: only srun sets the step's size.
    Convention { kind: Kind::Slurm, sign: "SLURM_STEP_NUM_TASKS", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", local_rank: "SLURM_LOCALID", local_size: "" },
    Convention { kind: Kind::Pmi, sign: "PMI_SIZE", rank: "PMI_RANK", size: "PMI_SIZE", local_rank: "", local_size: "" },
];

const OPAQUE_SIGNS: [&str; 7] = [
    "PMIX_RANK",
    "PMI_RANK",
    "PMI_ID",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "FLUX_TASK_RANK",
    "MV2_COMM_WORLD_RANK",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    pub kind: Kind,
    pub process: u32,
    pub processes: u32,
    pub local_rank: Option<u32>,
    /// Missing where the launcher does not say.
    pub one_machine: Option<bool>,
    /// The variable that holds the rank.
    pub rank_variable: &'static str,
}

impl Launcher {
    pub fn detect(env: &Environment) -> Result<Self> {
        let number = |name: &str| env.get(name).and_then(|value| value.trim().parse::<u32>().ok());
        let has_many =
            |each: &Convention| env.contains_key(each.sign) && number(each.size) > Some(1);
        let in_step = number("SLURM_STEP_NUM_TASKS") > Some(1);
        // srun sets PMI's variables too, to 0 for a lone task.
        let is_telling =
            |sign: &str| env.get(sign).is_some_and(|rank| rank != "0" || !sign.starts_with("PMI"));
        let has_inner_job = OPAQUE_SIGNS.into_iter().any(is_telling) && !in_step
            || CONVENTIONS.iter().any(|each| {
                each.kind != Kind::Slurm && (each.kind != Kind::Pmi || !in_step) && has_many(each)
            });
        // A shell or pod of one process must not turn the job started inside it into jobs of one rank.
        let is_left_over = |each: &Convention| match each.kind {
            _ if has_many(each) => false,
            Kind::Plain => in_step || has_inner_job,
            Kind::Torchrun | Kind::Slurm => has_inner_job,
            _ => false,
        };
        let found =
            CONVENTIONS.iter().find(|each| env.contains_key(each.sign) && !is_left_over(each));
        let Some(convention) = found else {
            let opaque = OPAQUE_SIGNS.into_iter().find(|&sign| env.contains_key(sign));
            if let (None, Some(size @ 2..)) = (opaque, number("WORLD_SIZE")) {
                bail!(
                    "WORLD_SIZE is {size}, but RANK is not set; set both, or neither for a job of one process"
                );
            }
            let kind = opaque.map_or(Kind::Alone, Kind::Opaque);
            return Ok(Self {
                kind,
                process: 0,
                processes: 1,
                local_rank: None,
                one_machine: None,
                rank_variable: "",
            });
        };
        let Convention { kind, sign, rank, size, .. } = *convention;
        let required = |name| {
            number(name).with_context(|| {
                format!(
                    "{sign} is set, so {rank} and {size} must be whole numbers, and {name} is not"
                )
            })
        };
        let (process, processes) = (required(rank)?, required(size)?);
        ensure!(
            process < processes,
            "{rank} is {process}, which is not below {size}={processes}; ranks count from 0"
        );
        let one_machine = match kind {
            Kind::Slurm => number("SLURM_STEP_NUM_NODES").map(|nodes| nodes == 1),
            _ => number(convention.local_size).map(|local| local == processes),
        };
        Ok(Self {
            kind,
            process,
            processes,
            local_rank: number(convention.local_rank),
            one_machine,
            rank_variable: rank,
        })
    }

    /// Under an opaque launcher, no process knows its place until MPI has started.
    pub fn is_surely_first(&self) -> bool {
        self.process == 0 && !matches!(self.kind, Kind::Opaque(_))
    }

    /// MPICH's launcher waits for ever for a stopped process that never started MPI, unless told not to.
    pub fn ask_to_kill_the_rest(&self, code: i32) {
        let socket = std::env::var("PMI_FD").ok().and_then(|number| number.parse().ok());
        if let (Kind::Hydra, Some(socket @ 0..)) = (self.kind, socket) {
            // SAFETY: the launcher opened it for this process, and nothing closes it before MPI ends.
            let socket = unsafe { BorrowedFd::borrow_raw(socket) };
            let _ = rustix::io::write(socket, format!("cmd=abort exitcode={code}\n").as_bytes());
        }
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Alone => "no launcher",
            Kind::Torchrun => "torchrun",
            Kind::OpenMpi => "Open MPI's mpirun",
            Kind::Hydra => "MPICH's mpiexec",
            Kind::Plain => "RANK and WORLD_SIZE",
            Kind::Slurm => "srun",
            Kind::Pmi | Kind::Opaque(_) => "a PMI launcher",
        }
    }
}

#[cfg(test)]
pub(super) fn environment_of(assignments: &str) -> Environment {
    let pairs = assignments.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_counts() {
        let step = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        for (variables, expected) in [
            (String::new(), (Kind::Alone, 0, 1)),
            ("SLURM_PROCID=0 SLURM_NTASKS=8".into(), (Kind::Alone, 0, 1)),
            (step.into(), (Kind::Slurm, 1, 2)),
            (format!("{step} PMI_RANK=1 PMI_SIZE=2"), (Kind::Slurm, 1, 2)),
            (format!("{step} RANK=0 WORLD_SIZE=1"), (Kind::Slurm, 1, 2)),
            (format!("{step} RANK=9 WORLD_SIZE=16"), (Kind::Plain, 9, 16)),
            (
                format!("{step} RANK=9 WORLD_SIZE=16 TORCHELASTIC_RUN_ID=none"),
                (Kind::Torchrun, 9, 16),
            ),
            (format!("{step} PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1"), (Kind::Hydra, 5, 8)),
            (
                "RANK=0 WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4".into(),
                (Kind::OpenMpi, 3, 4),
            ),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0".into(), (Kind::Slurm, 0, 1)),
            ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMI_RANK=0 PMI_SIZE=4".into(), (Kind::Pmi, 0, 4)),
            ("RANK=0 WORLD_SIZE=1 PALS_RANKID=0".into(), (Kind::Opaque("PALS_RANKID"), 0, 1)),
            (
                "TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4".into(),
                (Kind::OpenMpi, 3, 4),
            ),
            (format!("{step} PMIX_RANK=1 TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=1"), (Kind::Torchrun, 0, 1)),
            ("PMIX_RANK=3".into(), (Kind::Opaque("PMIX_RANK"), 0, 1)),
        ] {
            let launcher = Launcher::detect(&environment_of(&variables)).unwrap();
            assert_eq!(
                (launcher.kind, launcher.process, launcher.processes),
                expected,
                "{variables}"
            );
        }
    }

    #[test]
    fn half_a_description_is_an_error() {
        for variables in ["RANK=1", "WORLD_SIZE=4", "RANK=4 WORLD_SIZE=4", "RANK=x WORLD_SIZE=4"] {
            assert!(Launcher::detect(&environment_of(variables)).is_err(), "{variables}");
        }
    }
}
