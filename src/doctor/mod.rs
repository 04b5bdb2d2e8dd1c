//! Whether a machine can run a backend, and what to fix.

mod examination;
mod fleet;
mod gpus;
mod libraries;
mod machine;
mod network;
mod probe;
mod settings;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use backend::Vendor;
use control::launch::{Kind, Launcher};
use control::watchdog::{Phase, ProgressTable, Timeouts, Watchdog};
use control::{Leftovers, World};
use records::failure::Status;
use records::text::print;
use system::threads::both;
use system::{environment, host_name};

use self::examination::Examination;
pub use self::probe::Probe;
use crate::job::BackendKind;

/// A rank whose driver hangs joins the others only when its time is up, and a little after.
const TIME_TO_JOIN: Duration = Duration::from_secs(3);

pub struct Request {
    pub backend: BackendKind,
    pub nccl_lib: Option<PathBuf>,
    pub limit: Duration,
    pub is_local: bool,
}

impl Request {
    fn vendor(&self) -> Vendor {
        self.backend.vendor().expect("only GPU backends have a driver and a library to probe")
    }
}

pub fn run(request: &Request) -> Result<Status> {
    let alone = || Launcher::alone(environment());
    // One process examines all the GPUs of its machine.
    let detected =
        if request.is_local { Ok(alone()) } else { Launcher::detect(environment(), u32::MAX) };
    let exam = examine(request, &detected)?;
    let launcher = detected.unwrap_or_else(|_| alone());
    let show_own = || print(&format!("busbw {}\n\n{}", env!("CARGO_PKG_VERSION"), exam.table()));
    if launcher.kind == Kind::Alone {
        show_own()?;
        return conclude(request, &[exam]);
    }
    // Rank 0 speaks before it waits for the others, if it knows by then that it is rank 0.
    let knows_rank = !matches!(launcher.kind, Kind::Opaque(_));
    if knows_rank && launcher.process == 0 {
        show_own()?;
    }
    let limit = request.limit.saturating_add(TIME_TO_JOIN);
    let timeouts = Timeouts { operation: limit, setup: limit };
    let watchdog =
        Watchdog::start(&launcher, ProgressTable::new(1, 1), timeouts, Leftovers::default())?;
    let compare = || {
        let mut world = World::join(&launcher, request.backend.mpi_use(), &watchdog)?;
        watchdog.progress().enter(Phase::Barrier);
        if !knows_rank && world.is_root() {
            show_own()?;
        }
        let status = world.gather_bcast(exam.clone(), |exams| conclude(request, &exams))?;
        world.finalize(|| Ok(status))
    };
    Ok(watchdog.or_fail(compare()))
}

fn examine(request: &Request, launcher: &Result<Launcher>) -> Result<Examination> {
    let ask = |probe: Probe| probe.ask(request).unwrap_or_else(Examination::of_failure);
    let (of_gpus, machine) = both(
        || match request.backend.uses_gpus() {
            true => both(|| ask(Probe::Gpus), || libraries::examine(request)),
            false => Ok(Default::default()),
        },
        || ask(Probe::Machine),
    )?;
    let (gpus, libraries) = of_gpus?;
    let mut exam = Examination { host: host_name(), ..Examination::default() };
    for part in [gpus, libraries, settings::launch(request.backend, launcher), machine] {
        exam.append(part);
    }
    exam.append(settings::variables(request.backend));
    libraries::match_with_driver(&mut exam);
    Ok(exam)
}

/// `exams` holds each process's, in order.
fn conclude(request: &Request, exams: &[Examination]) -> Result<Status> {
    let (text, can_run) = fleet::review(request.backend, exams);
    let subject = if exams.len() == 1 { "This machine" } else { "This job" };
    let verb = if can_run { "can" } else { "cannot" };
    print(&format!("{text}\n{subject} {verb} run --backend {}.\n", request.backend.name()))?;
    Ok(if can_run { Status::Passed } else { Status::CouldNotRun })
}

/// What a small file of the kernel's holds.
fn kernel_says(file: impl AsRef<std::path::Path>) -> Option<String> {
    std::fs::read_to_string(file).ok().map(|text| text.trim().into())
}
