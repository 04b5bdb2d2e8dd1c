//! Which launcher started this process, read from its variables.

use anyhow::{Context, Result, ensure};
use system::Environment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// No launcher.
    #[default]
    Alone,
    /// nccl-tests' launch without MPI, by `NCCL_COMM_ID`.
    CommId,
    Torchrun,
    OpenMpi,
    /// The launcher of MPICH, Intel MPI and MVAPICH.
    Hydra,
    /// `RANK` and `WORLD_SIZE`, as on Kubernetes.
    Plain,
    Flux,
    Slurm,
    /// Some other launcher of MPI programs.
    Pmi,
    /// A launcher whose job only an MPI library can size; this is the variable that gave it away.
    Opaque(&'static str),
}

/// The variables of one launcher.
struct Convention {
    kind: Kind,
    /// Set by this launcher alone.
    sign: &'static str,
    rank: &'static str,
    size: &'static str,
    local_rank: &'static str,
    local_size: &'static str,
    nodes: &'static str,
}

/// Launchers nest, so those that are run inside others come first.
#[rustfmt::skip]
const CONVENTIONS: [Convention; 10] = [
    Convention { kind: Kind::CommId, sign: "NCCL_TESTS_COMM_RANK", rank: "NCCL_TESTS_COMM_RANK", size: "NCCL_TESTS_COMM_NRANKS", local_rank: "NCCL_TESTS_COMM_LOCAL_RANK", local_size: "", nodes: "" },
    Convention { kind: Kind::Torchrun, sign: "TORCHELASTIC_RUN_ID", rank: "RANK", size: "WORLD_SIZE", local_rank: "LOCAL_RANK", local_size: "LOCAL_WORLD_SIZE", nodes: "" },
    Convention { kind: Kind::OpenMpi, sign: "OMPI_COMM_WORLD_SIZE", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", local_rank: "OMPI_COMM_WORLD_LOCAL_RANK", local_size: "OMPI_COMM_WORLD_LOCAL_SIZE", nodes: "" },
    Convention { kind: Kind::Hydra, sign: "MPI_LOCALRANKID", rank: "PMI_RANK", size: "PMI_SIZE", local_rank: "MPI_LOCALRANKID", local_size: "MPI_LOCALNRANKS", nodes: "" },
    Convention { kind: Kind::Plain, sign: "RANK", rank: "RANK", size: "WORLD_SIZE", local_rank: "LOCAL_RANK", local_size: "LOCAL_WORLD_SIZE", nodes: "" },
    Convention { kind: Kind::Flux, sign: "FLUX_JOB_SIZE", rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", local_rank: "FLUX_TASK_LOCAL_ID", local_size: "", nodes: "FLUX_JOB_NNODES" },
    // A batch script has SLURM_PROCID too, and is one process: only srun sets the step's size.
    Convention { kind: Kind::Slurm, sign: "SLURM_STEP_NUM_TASKS", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", local_rank: "SLURM_LOCALID", local_size: "", nodes: "SLURM_STEP_NUM_NODES" },
    Convention { kind: Kind::Pmi, sign: "PMI_SIZE", rank: "PMI_RANK", size: "PMI_SIZE", local_rank: "", local_size: "", nodes: "" },
    Convention { kind: Kind::Pmi, sign: "PMIX_SIZE", rank: "PMIX_RANK", size: "PMIX_SIZE", local_rank: "", local_size: "", nodes: "" },
    Convention { kind: Kind::Pmi, sign: "MV2_COMM_WORLD_SIZE", rank: "MV2_COMM_WORLD_RANK", size: "MV2_COMM_WORLD_SIZE", local_rank: "MV2_COMM_WORLD_LOCAL_RANK", local_size: "MV2_COMM_WORLD_LOCAL_SIZE", nodes: "" },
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

#[derive(Clone, Debug)]
pub struct Launcher {
    pub kind: Kind,
    pub process: u32,
    pub processes: u32,
    pub local_rank: Option<u32>,
    /// Missing where the launcher does not say.
    pub(super) one_machine: Option<bool>,
    pub(super) rank_variable: &'static str,
    variables: Environment,
}

impl Launcher {
    /// A job of this one process, whatever the variables say.
    pub fn alone(variables: Environment) -> Self {
        Self {
            kind: Kind::Alone,
            process: 0,
            processes: 1,
            local_rank: None,
            one_machine: None,
            rank_variable: "",
            variables,
        }
    }

    pub fn detect(variables: Environment, ranks_per_process: u32) -> Result<Self> {
        let found = Self::alone(variables);
        let Some(convention) = CONVENTIONS.iter().find(|each| found.follows(each)) else {
            return found.without_convention();
        };
        let Convention { kind, sign, rank, size, .. } = *convention;
        let required = |name| {
            found.number(name).with_context(|| {
                format!(
                    "{sign} is set, so {rank} and {size} must be whole numbers, and {name} is not"
                )
            })
        };
        let (process, mut processes) = (required(rank)?, required(size)?);
        ensure!(
            process < processes,
            "{rank} is {process}, which is not below {size}={processes}; ranks count from 0"
        );
        if let Some((pods, per_pod)) = found.pytorch_job().filter(|_| kind == Kind::Plain) {
            // Kubeflow counts the processes that torchrun would start, but RANK is the pod's.
            ensure!(
                ranks_per_process >= per_pod,
                "this PyTorchJob expects {per_pod} ranks in each pod. For one process in each, add -g {per_pod} \
                 or set WORLD_SIZE={pods}; for {per_pod}, use torchrun or set each one's LOCAL_RANK; for this pod alone, add --local"
            );
            processes = pods;
        }
        let by_nodes = found.number(convention.nodes).map(|nodes| nodes == 1);
        let by_local_size = found.number(convention.local_size).map(|local| local == processes);
        Ok(Self {
            kind,
            process,
            processes,
            local_rank: found.number(convention.local_rank),
            one_machine: by_nodes.or(by_local_size),
            rank_variable: rank,
            ..found
        })
    }

    fn without_convention(self) -> Result<Self> {
        if let Some(sign) = OPAQUE_SIGNS.into_iter().find(|sign| self.has(sign)) {
            return Ok(Self { kind: Kind::Opaque(sign), ..self });
        }
        for Convention { rank, size, .. } in &CONVENTIONS {
            let count = self.number(size).unwrap_or(1);
            ensure!(
                count == 1,
                "{size} is {count}, but {rank} is not set; set both, or add --local to run this machine alone"
            );
        }
        Ok(self)
    }

    /// A shell or pod of one process must not turn a job that is started inside it into jobs of
    /// one rank. So a launcher of one process counts only if there is no sign of another.
    fn follows(&self, convention: &Convention) -> bool {
        // Hydra's `-pmi-port` leaves the rank to MPI.
        let leaves_rank_to_mpi = convention.kind == Kind::Hydra && !self.has(convention.rank);
        let is_outer = match convention.kind {
            _ if self.started_many(convention) => false,
            Kind::Plain => self.is_in_slurm_step() || self.has_inner_job(),
            Kind::Torchrun | Kind::Slurm => self.has_inner_job(),
            _ => false,
        };
        self.has(convention.sign) && !is_outer && !leaves_rank_to_mpi
    }

    fn started_many(&self, convention: &Convention) -> bool {
        self.has(convention.sign) && self.number(convention.size) > Some(1)
    }

    fn is_in_slurm_step(&self) -> bool {
        self.number("SLURM_STEP_NUM_TASKS") > Some(1)
    }

    /// Whether some launcher other than srun started several processes. srun sets PMI's variables
    /// too, to 0 for a lone task.
    fn has_inner_job(&self) -> bool {
        let is_telling = |sign: &str| {
            self.variable(sign).is_some_and(|rank| rank != "0" || !sign.starts_with("PMI"))
        };
        let may_be_srun =
            |kind| kind == Kind::Slurm || (kind == Kind::Pmi && self.is_in_slurm_step());
        (!self.is_in_slurm_step() && OPAQUE_SIGNS.into_iter().any(is_telling))
            || CONVENTIONS.iter().any(|each| !may_be_srun(each.kind) && self.started_many(each))
    }

    /// The pods and the ranks for each, if Kubeflow's variables reach us as the pod got them.
    fn pytorch_job(&self) -> Option<(u32, u32)> {
        let (pods, per_pod) = (self.number("PET_NNODES")?, self.number("PET_NPROC_PER_NODE")?);
        let is_untouched = self.number("WORLD_SIZE") == pods.checked_mul(per_pod)
            && self.number("RANK") < Some(pods)
            && !self.has("LOCAL_RANK");
        is_untouched.then_some((pods, per_pod))
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    pub(super) fn number(&self, name: &str) -> Option<u32> {
        self.variable(name)?.trim().parse().ok()
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Alone => "no launcher",
            Kind::CommId => "NCCL_TESTS_COMM_RANK",
            Kind::Torchrun => "torchrun",
            Kind::OpenMpi => "Open MPI's mpirun",
            Kind::Hydra => "MPICH's mpiexec",
            Kind::Plain => "RANK and WORLD_SIZE",
            Kind::Flux => "Flux",
            Kind::Slurm => "srun",
            Kind::Pmi | Kind::Opaque(_) => "a PMI launcher",
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// For a process of eight ranks.
    pub fn detect(assignments: &str) -> Result<Launcher> {
        let pairs = assignments.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        Launcher::detect(pairs.map(|(name, value)| (name.into(), value.into())).collect(), 8)
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let step = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        let lone_task = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1";
        let mpirun = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4";
        let lone_torchrun = "TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=1";
        let pod = "PET_NNODES=2 PET_NPROC_PER_NODE=8 RANK=1 WORLD_SIZE=16";
        for (variables, expected) in [
            (String::new(), (Kind::Alone, 0, 1)),
            ("SLURM_PROCID=0 SLURM_NTASKS=8".into(), (Kind::Alone, 0, 1)),
            (step.into(), (Kind::Slurm, 1, 2)),
            (format!("{step} PMI_RANK=1 PMI_SIZE=2"), (Kind::Slurm, 1, 2)),
            (format!("{step} RANK=0 WORLD_SIZE=1"), (Kind::Slurm, 1, 2)),
            (format!("{step} RANK=9 WORLD_SIZE=16"), (Kind::Plain, 9, 16)),
            (format!("{step} RANK=9 WORLD_SIZE=16 TORCHELASTIC_RUN_ID=x"), (Kind::Torchrun, 9, 16)),
            (format!("{step} PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1"), (Kind::Hydra, 5, 8)),
            (format!("{step} FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8"), (Kind::Flux, 5, 8)),
            (
                format!("{step} NCCL_TESTS_COMM_RANK=2 NCCL_TESTS_COMM_NRANKS=3"),
                (Kind::CommId, 2, 3),
            ),
            (format!("RANK=0 WORLD_SIZE=2 {mpirun}"), (Kind::OpenMpi, 3, 4)),
            (format!("{lone_task} PMIX_RANK=0"), (Kind::Slurm, 0, 1)),
            (format!("{lone_task} PMI_RANK=0 PMI_SIZE=4"), (Kind::Pmi, 0, 4)),
            ("RANK=0 WORLD_SIZE=1 PALS_RANKID=0".into(), (Kind::Opaque("PALS_RANKID"), 0, 1)),
            (format!("{lone_torchrun} {mpirun}"), (Kind::OpenMpi, 3, 4)),
            (format!("{step} PMIX_RANK=1 {lone_torchrun}"), (Kind::Torchrun, 0, 1)),
            ("PMIX_RANK=3".into(), (Kind::Opaque("PMIX_RANK"), 0, 1)),
            ("PMI_ID=3 MPI_LOCALRANKID=1".into(), (Kind::Opaque("PMI_ID"), 0, 1)),
            (pod.into(), (Kind::Plain, 1, 2)),
            (format!("{pod} LOCAL_RANK=1"), (Kind::Plain, 1, 16)),
        ] {
            let launcher = detect(&variables).unwrap();
            assert_eq!(
                (launcher.kind, launcher.process, launcher.processes),
                expected,
                "{variables}"
            );
        }
    }

    #[test]
    fn half_a_description_is_an_error() {
        for variables in [
            "RANK=1",
            "WORLD_SIZE=4",
            "RANK=4 WORLD_SIZE=4",
            "RANK=x WORLD_SIZE=4",
            "NCCL_TESTS_COMM_NRANKS=2",
            "PET_NNODES=2 PET_NPROC_PER_NODE=16 RANK=1 WORLD_SIZE=32",
        ] {
            assert!(detect(variables).is_err(), "{variables}");
        }
    }
}
