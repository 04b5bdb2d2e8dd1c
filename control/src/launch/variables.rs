//! Finding rank 0 from variables, for launchers that can't be asked.

use anyhow::{Context, Result, bail, ensure};
use system::digest;

use super::ancestors::ancestors;
use super::pmi::{Pmi, USED_UP};
use super::{Kind, Launcher, slurm};
use crate::rendezvous::{Endpoint, JobId, Rendezvous};

/// The ports that may be tried when the usual one is another program's.
const SPARE_PORTS: u16 = 8;
const DEFAULT_PORT: u16 = 29500;

pub fn rendezvous(launcher: &Launcher) -> Result<Rendezvous> {
    let job = job_id(launcher);
    let master = master(launcher)?;
    // Under mpirun, a step's variables are those of the step that started its daemons.
    let is_own_step = matches!(launcher.kind, Kind::Slurm | Kind::Plain | Kind::CommId);
    let is_wide_step = is_own_step && launcher.number("SLURM_STEP_NUM_NODES") > Some(1);
    let one_machine = launcher.one_machine.unwrap_or(master.is_none() && !is_wide_step);
    if one_machine {
        return Ok(Rendezvous { job: local_job_id(launcher, job), endpoint: Endpoint::Local });
    }
    let mut hosts = Vec::from_iter(master.as_ref().map(|(host, _)| host.clone()));
    // A batch script may export MASTER_ADDR once, and then start steps on other nodes.
    if is_wide_step && (hosts.is_empty() || launcher.kind == Kind::Slurm) {
        hosts.extend(slurm::nodes_for_task_0(launcher));
    }
    if hosts.is_empty() {
        ensure!(
            !Pmi::is_used_up(launcher),
            "cannot ask where rank 0 is, because {USED_UP}, or set MASTER_ADDR"
        );
        let or_mpi = match launcher.kind {
            Kind::OpenMpi => ", or name Open MPI's libmpi.so.40 in BUSBW_MPI",
            _ => "",
        };
        bail!(
            "{} started this job across several machines, and nothing says where rank 0 is; \
             set MASTER_ADDR to its host{or_mpi}",
            launcher.name()
        );
    }
    let of_allocation = 20_000 + (digest(launcher.variable("SLURM_JOB_ID")) % 9_000) as u16;
    let port = master.map(|(_, port)| port).or(master_port(launcher)?).unwrap_or(of_allocation);
    let spares = match launcher.kind {
        // torchrun's own agent holds the port.
        Kind::Torchrun => 1..SPARE_PORTS + 1,
        Kind::Slurm | Kind::OpenMpi => 0..SPARE_PORTS,
        // Only the port tells these jobs apart, so a second job must not move to another.
        _ => 0..1,
    };
    let ports = spares.map(|spare| port.wrapping_add(spare)).collect();
    Ok(Rendezvous { job, endpoint: Endpoint::Network { hosts, ports } })
}

/// The host and port of rank 0, if the user has named them.
pub fn master(launcher: &Launcher) -> Result<Option<(String, u16)>> {
    let address = launcher.variable("MASTER_ADDR");
    match launcher.variable("NCCL_COMM_ID") {
        // We are done with the port before NCCL opens it.
        Some(id) if address.is_none() || launcher.kind == Kind::CommId => {
            let parts = id.rsplit_once(':').and_then(|(host, port)| {
                Some((host.trim_matches(['[', ']']).into(), parse_port(port)?))
            });
            parts.map(Some).with_context(|| format!("NCCL_COMM_ID is `{id}`; expected HOST:PORT"))
        }
        _ => {
            let port = master_port(launcher)?.unwrap_or(DEFAULT_PORT);
            Ok(address.map(|host| (host.into(), port)))
        }
    }
}

fn master_port(launcher: &Launcher) -> Result<Option<u16>> {
    let parse = |port| {
        parse_port(port)
            .with_context(|| format!("MASTER_PORT is `{port}`; expected a port from 1 to 65535"))
    };
    launcher.variable("MASTER_PORT").map(parse).transpose()
}

fn parse_port(text: &str) -> Option<u16> {
    text.trim().parse().ok().filter(|&port| port > 0)
}

fn job_id(launcher: &Launcher) -> JobId {
    // Only what this launcher gives to every rank: mpirun passes its own variables to local ranks alone.
    let names: &[&str] = match launcher.kind {
        Kind::OpenMpi => &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
        Kind::Slurm => &["SLURM_JOB_ID", "SLURM_STEP_ID", "BUSBW_JOB"],
        Kind::Flux => &["FLUX_JOB_ID"],
        Kind::Torchrun => &["TORCHELASTIC_RUN_ID", "MASTER_PORT", "BUSBW_JOB"],
        _ => &["BUSBW_JOB"],
    };
    let name = digest(names.iter().map(|name| launcher.variable(name)).collect::<Vec<_>>());
    let allocation = launcher.variable("SLURM_JOB_ID").filter(|_| !launcher.has("BUSBW_JOB"));
    JobId { name, allocation: allocation.map(digest) }
}

/// A socket has no port to tell jobs apart, so its name takes that, or else the common parent.
fn local_job_id(launcher: &Launcher, job: JobId) -> JobId {
    let port = match launcher.kind {
        Kind::Plain | Kind::CommId => {
            launcher.variable("MASTER_PORT").or(launcher.variable("NCCL_COMM_ID"))
        }
        _ => None,
    };
    let is_named = matches!(launcher.kind, Kind::Slurm | Kind::Flux | Kind::OpenMpi)
        || launcher.has("BUSBW_JOB")
        || port.is_some();
    let parent = if is_named { None } else { launching_process(launcher) };
    let user = rustix::process::getuid().as_raw();
    JobId { name: digest((job.name, port, parent, user)), ..job }
}

/// The nearest ancestor that has no rank itself: wrappers such as `timeout` stand between.
fn launching_process(launcher: &Launcher) -> Option<u32> {
    let assignment = format!("{}={}", launcher.rank_variable, launcher.process);
    let mut unranked =
        ancestors().filter(|it| !it.variables.iter().any(|each| *each == *assignment));
    unranked.next().map(|ancestor| ancestor.pid)
}

#[cfg(test)]
mod tests {
    use super::super::launcher::tests::detect;
    use super::*;

    const MPIRUN: &str = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=7";
    const STEP: &str = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_JOB_ID=7 \
        SLURM_STEP_NODELIST=127.0.0.[3-4]";
    const TORCHRUN: &str = "TORCHELASTIC_RUN_ID=a RANK=0 LOCAL_WORLD_SIZE=2 MASTER_ADDR=h";

    fn meeting(variables: &str) -> Rendezvous {
        rendezvous(&detect(variables).unwrap()).unwrap()
    }

    #[test]
    fn each_launcher_meets_where_its_variables_say() {
        let comm_id = "NCCL_TESTS_COMM_RANK=1 NCCL_TESTS_COMM_NRANKS=2 MASTER_ADDR=h";
        for (variables, expected) in [
            ("RANK=0 WORLD_SIZE=2".into(), "this machine's socket"),
            (format!("{TORCHRUN} WORLD_SIZE=2"), "this machine's socket"),
            (format!("{TORCHRUN} WORLD_SIZE=4 MASTER_PORT=500"), "h, port 501"),
            (format!("{STEP} MASTER_ADDR=h"), "h or 127.0.0.3, port 29500"),
            (format!("{STEP} RANK=0 WORLD_SIZE=16 MASTER_PORT=9"), "127.0.0.3, port 9"),
            (
                format!("{STEP} SLURM_DISTRIBUTION=arbitrary MASTER_PORT=9"),
                "127.0.0.3 or 127.0.0.4, port 9",
            ),
            (format!("{comm_id} NCCL_COMM_ID=[::1]:700"), "::1, port 700"),
        ] {
            assert_eq!(meeting(&variables).endpoint.to_string(), expected, "{variables}");
        }
    }

    #[test]
    fn mpirun_without_its_library_never_guesses_from_slurm() {
        let error = rendezvous(&detect(&format!("{STEP} {MPIRUN}")).unwrap()).unwrap_err();
        assert!(error.to_string().contains("set MASTER_ADDR"), "{error}");
    }

    #[test]
    fn variables_that_only_some_ranks_inherit_do_not_split_a_job() {
        for (job, inherited) in [
            (format!("{MPIRUN} MASTER_ADDR=h"), "SLURM_JOB_ID=7 BUSBW_JOB=x"),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=h".into(), "SLURM_JOB_ID=7"),
            (format!("{TORCHRUN} WORLD_SIZE=4"), "TORCHELASTIC_RESTART_COUNT=1"),
        ] {
            let (remote, local) = (meeting(&job), meeting(&format!("{job} {inherited}")));
            assert!(remote.job.matches(local.job) && remote.endpoint == local.endpoint, "{job}");
        }
    }

    #[test]
    fn steps_and_allocations_are_different_jobs() {
        let plain = "RANK=0 WORLD_SIZE=2 MASTER_ADDR=h SLURM_JOB_ID";
        for job in [&format!("{STEP} SLURM_STEP_ID"), plain] {
            assert!(!meeting(&format!("{job}=1")).job.matches(meeting(&format!("{job}=2")).job));
        }
    }
}
