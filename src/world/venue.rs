//! Where the processes of one job meet.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::launcher::{Environment, Kind, Launcher};

/// The ports that may be tried when the usual one is another program's.
const SPARE_PORTS: u16 = 8;
const DEFAULT_PORT: u16 = 29500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Venue {
    /// The same in all of a job's processes, and different in any other job.
    pub job: u64,
    pub door: Door,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Door {
    /// A Unix socket named after the job.
    Local,
    /// The first process listens at one of the ports, and is reached by one of the names.
    Network { hosts: Vec<String>, ports: Vec<u16> },
}

impl fmt::Display for Door {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local => f.write_str("this machine's socket"),
            Self::Network { hosts, ports } => {
                write!(f, "{}, port {}", hosts.join(" or "), ports[0])
            }
        }
    }
}

impl Venue {
    pub fn from_variables(launcher: &Launcher, env: &Environment) -> Result<Self> {
        let get = |name: &str| env.get(name).map(String::as_str);
        let launchers_id: &[&str] = match launcher.kind {
            Kind::Slurm => &["SLURM_JOB_ID", "SLURM_STEP_ID"],
            Kind::OpenMpi => &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
            Kind::Torchrun => &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"],
            _ => &[],
        };
        let id: Vec<_> = launchers_id
            .iter()
            .chain(&["BUSBW_JOB", "MASTER_PORT"])
            .map(|&name| get(name))
            .collect();
        let is_wide_step = get("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes != "1");
        let step_node =
            get("SLURM_STEP_NODELIST").filter(|_| launcher.kind == Kind::Slurm || is_wide_step);
        let first_node = step_node.or(get("SLURM_JOB_NODELIST")).map(first_host);
        let master = get("MASTER_ADDR").map(String::from);
        let one_machine = launcher.one_machine.or(is_wide_step.then_some(false));
        let (hosts, at_master) = match (one_machine, master, first_node) {
            (Some(false), None, None) => bail!(
                "{} started this job across several machines, and nothing says where its processes should meet; \
                 set MASTER_ADDR to the host of rank 0, or build busbw with `--features mpi` against this MPI",
                launcher.name()
            ),
            (Some(true), ..) | (None, None, _) => {
                let is_named = get("BUSBW_JOB").is_some()
                    || launcher.kind == Kind::Slurm
                    || (launcher.kind == Kind::Plain && get("MASTER_PORT").is_some())
                    || get("PMIX_NAMESPACE").is_some();
                let parent =
                    (!is_named).then(|| launching_process(launcher.rank_variable)).transpose()?;
                let job = digest((id, parent, rustix::process::getuid().as_raw()));
                return Ok(Self { job, door: Door::Local });
            }
            // A batch script may export MASTER_ADDR once, and then start steps on other nodes.
            (_, Some(master), Some(node)) if launcher.kind == Kind::Slurm && node != master => {
                (vec![master, node], true)
            }
            (_, Some(master), _) => (vec![master], true),
            (_, None, Some(node)) => (vec![node], false),
        };
        // Jobs inside one Slurm allocation, or on a shared node, differ by their nodes or its id.
        let allocation = get("SLURM_JOB_ID");
        let job = digest((id, allocation));
        let given = get("MASTER_PORT").map(|port| {
            let number = port.trim().parse::<u16>().ok().filter(|&port| port > 0);
            number.with_context(|| {
                format!("MASTER_PORT is `{port}`; expected a port from 1 to 65535")
            })
        });
        let usual = if at_master && allocation.is_none() {
            DEFAULT_PORT
        } else {
            20_000 + (job % 9_000) as u16
        };
        let port = given.transpose()?.unwrap_or(usual);
        let ports = match launcher.kind {
            // torchrun's own agent holds the port.
            Kind::Torchrun => (1..=SPARE_PORTS).map(|spare| port.wrapping_add(spare)).collect(),
            Kind::Slurm | Kind::OpenMpi => {
                (0..SPARE_PORTS).map(|spare| port.wrapping_add(spare)).collect()
            }
            // Only the port tells these jobs apart, so a second job must not move to another.
            _ => vec![port],
        };
        Ok(Self { job, door: Door::Network { hosts, ports } })
    }
}

/// The same in every process of one build.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// The first host of a Slurm list such as `gpu[07-09,12]-ib,login`.
fn first_host(list: &str) -> String {
    let (mut host, mut rest) = (String::new(), list);
    while let Some((plain, bracketed)) =
        rest.split_once('[').filter(|(plain, _)| !plain.contains(','))
    {
        let (numbers, after) = bracketed.split_once(']').unwrap_or((bracketed, ""));
        host.extend([plain, numbers.split([',', '-']).next().unwrap_or_default()]);
        rest = after;
    }
    host + rest.split(',').next().unwrap_or_default()
}

/// The nearest ancestor that has no rank itself: wrappers such as `timeout` stand between.
fn launching_process(rank_variable: &str) -> Result<u32> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
    let assignment =
        format!("{rank_variable}={}", std::env::var(rank_variable).unwrap_or_default());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    let (mut system, mut ancestor) =
        (System::new()?, Pid::from_u32(std::os::unix::process::parent_id()));
    loop {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[ancestor]), false, wanted);
        let wrapper = system
            .process(ancestor)
            .filter(|process| process.environ().iter().any(|each| *each == *assignment));
        match wrapper.and_then(sysinfo::Process::parent) {
            Some(parent) => ancestor = parent,
            None => return Ok(ancestor.as_u32()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::launcher::environment_of;
    use super::*;

    fn venue(variables: &str) -> Result<Venue> {
        let env = environment_of(variables);
        Venue::from_variables(&Launcher::detect(&env)?, &env)
    }

    #[test]
    fn slurms_first_node_is_found() {
        for (list, first) in [
            ("a", "a"),
            ("a,b[1-2]", "a"),
            ("gpu[07-09,12]-ib,x", "gpu07-ib"),
            ("r[1,3]n[4-5]", "r1n4"),
        ] {
            assert_eq!(first_host(list), first);
        }
    }

    #[test]
    fn one_machine_stays_off_the_network() {
        let torchrun =
            "TORCHELASTIC_RUN_ID=a RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=far";
        for variables in ["RANK=0 WORLD_SIZE=2", torchrun] {
            assert_eq!(venue(variables).unwrap().door, Door::Local);
        }
    }

    #[test]
    fn several_machines_need_an_address() {
        let mpirun = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2";
        assert!(venue(mpirun).unwrap_err().to_string().contains("set MASTER_ADDR"));
        let door = venue(&format!("{mpirun} SLURM_JOB_NODELIST=n[3-4]")).unwrap().door;
        assert!(matches!(door, Door::Network { hosts, .. } if hosts == ["n3"]));
    }

    #[test]
    fn a_step_of_several_nodes_meets_at_its_first() {
        let step = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=n[3-4]";
        for (more, expected) in
            [("MASTER_ADDR=n1", &["n1", "n3"][..]), ("RANK=0 WORLD_SIZE=16", &["n3"])]
        {
            let door = venue(&format!("{step} {more}")).unwrap().door;
            assert!(matches!(door, Door::Network { hosts, .. } if hosts == expected), "{more}");
        }
    }

    #[test]
    fn torchruns_own_port_is_left_alone() {
        let door = venue(
            "TORCHELASTIC_RUN_ID=a RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 MASTER_ADDR=h MASTER_PORT=500",
        );
        assert!(matches!(door.unwrap().door, Door::Network { ports, .. } if ports[0] == 501));
    }

    #[test]
    fn steps_of_one_slurm_job_differ() {
        let step = |id| {
            venue(&format!(
                "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID={id}"
            ))
        };
        assert_ne!(step(0).unwrap().job, step(1).unwrap().job);
    }
}
