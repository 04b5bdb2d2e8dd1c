//! From a plan to a job whose processes know each other, their library and their devices.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use records::failure::{Failure, Status};
use records::record::Setup;
use serde::{Deserialize, Serialize};
use verifiable::{DataType, Fp8, Op};

use crate::backend::{self, Backend};
use crate::bench::output::{announce_failure, set_old_files_aside};
use crate::plan::{BackendKind, Plan, spelling};
use crate::roster::{Introduction, Roster};
use crate::supervisor::{Board, Event, Phase, Supervisor};
use crate::world::{Launcher, World, host_name};

/// What the first process settles for all.
#[derive(Clone, Serialize, Deserialize)]
pub struct Common {
    pub seed: u64,
    has_fp8: bool,
    fp8_is_fnuz: bool,
}

impl Common {
    /// The 8-bit floats that every device has, if they have the same ones.
    pub fn fp8(&self) -> Option<Fp8> {
        self.has_fp8.then_some(if self.fp8_is_fnuz { Fp8::Fnuz } else { Fp8::Ocp })
    }
}

pub struct Session {
    pub plan: Plan,
    pub supervisor: Supervisor,
    pub backend: Box<dyn Backend>,
    /// The whole job in the first process; in the others, their own ranks.
    pub roster: Arc<Roster>,
    pub common: Common,
}

impl Session {
    /// Runs `job` in a session, and makes any error end every process. Call it before starting threads.
    pub fn run(
        plan: Result<Plan>,
        job: impl FnOnce(&Self, &mut World) -> Result<Status>,
    ) -> Result<Status> {
        let start = || {
            let (plan, launcher) = (plan?, Launcher::detect(&crate::world::environment())?);
            backend::prepare_environment(&plan);
            if launcher.is_surely_first() {
                set_old_files_aside(&plan)?;
            }
            let board = Board::new(plan.options.ranks.threads, plan.options.ranks.per_thread);
            let supervisor = Supervisor::start(&launcher, board, plan.patience())?;
            Ok((plan, launcher, supervisor))
        };
        let (plan, launcher, supervisor) = start()
            .map_err(|error: anyhow::Error| Failure::from(error))
            .inspect_err(announce_failure)?;
        let (session, mut world) = Self::open(plan, &launcher, &supervisor);
        Ok(supervisor.or_fail(job(&session, &mut world)))
    }

    fn open(plan: Plan, launcher: &Launcher, supervisor: &Supervisor) -> (Self, World) {
        // MPI and NCCL set variables as they start, so no other thread may be reading any.
        let needs_mpi = plan.options.ranks.backend == BackendKind::Mpi;
        let mut world = supervisor.or_refuse(World::join(launcher, needs_mpi, supervisor));
        supervisor.board().enter(Phase::FindingDevices);
        let backend = supervisor.or_fail(backend::load(&plan));
        let introduction = Introduction {
            host: gethostname::gethostname().to_string_lossy().into(),
            machine: std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_else(|_| host_name()),
            pid: std::process::id(),
            terms: plan.terms().with("the library", backend.library()),
            first_device: plan.variables.first_device,
            visible: backend.devices().to_vec(),
        };
        supervisor.board().enter(Phase::Meeting);
        let mut whole_job = None;
        let settled = world.confer_singly(introduction, |all| {
            let roster = whole_job.insert(Roster::draw_up(&plan, &all)?);
            let fp8 = roster
                .members
                .iter()
                .map(|member| (member.device.has_fp8, member.device.fp8_is_fnuz))
                .all_equal_value();
            let (has_fp8, fp8_is_fnuz) = fp8.unwrap_or_default();
            let common = Common {
                seed: plan.options.health.seed.unwrap_or(fastrand::u64(..1 << 32)),
                has_fp8,
                fp8_is_fnuz,
            };
            let shares = roster.members.chunks(plan.ranks_per_process() as usize);
            Ok(shares
                .map(|members| (Roster { members: members.to_vec() }, common.clone()))
                .collect())
        });
        let (own, common) = supervisor.or_refuse(settled);
        let roster = Arc::new(whole_job.unwrap_or(own));
        supervisor.tell(Event::Named(roster.clone()));
        (Self { plan, supervisor: supervisor.clone(), backend, roster, common }, world)
    }

    /// This process's ranks.
    pub fn members(&self) -> &[crate::roster::Member] {
        &self.roster.members[..self.plan.ranks_per_process() as usize]
    }

    /// Why the job cannot run this pair, if it cannot.
    pub fn lacks(&self, datatype: DataType, op: Op) -> Option<String> {
        let devices = datatype.is_fp8() && self.common.fp8().is_none();
        let devices = devices.then(|| "fp8 needs GPUs that all have the same 8-bit floats (compute capability 9.0, or gfx942 and later)".into());
        self.backend.lacks(datatype, op).or(devices)
    }

    /// What the first process records with each figure.
    pub fn setup(&self) -> Setup {
        let (members, kind) = (&self.roster.members, self.plan.options.ranks.backend);
        let started = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        Setup {
            run_id: format!("{started}-{:06x}", fastrand::u32(..1 << 24)),
            backend: Some(spelling(&kind)),
            ranks: Some(
                members.iter().filter(|member| member.group == members[0].group).count() as u32
            ),
            groups: Some(members.iter().map(|member| member.group).unique().count() as u32),
            nodes: Some(members.iter().map(|member| &member.host).unique().count() as u32),
            device: Some(members.iter().map(|member| &member.device.model).unique().join(" + ")),
            library_version: Some(self.backend.library().to_string()),
            shared_device: Some(
                kind.uses_gpus() && members.iter().any(|member| member.sharers > 1),
            ),
            injected: self.plan.injected(),
            first_host: Some(members[0].host.clone()),
        }
    }
}
