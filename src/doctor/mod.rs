//! Whether a machine can run a backend, and what to fix.

mod fleet;
mod gpus;
mod libraries;
mod machine;
mod network;
mod probe;
mod report;
mod settings;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use records::failure::Status;
use records::text::print;
use report::Report;

use crate::backend::gpu::Vendor;
use crate::plan::{BackendKind, spelling};
use crate::supervisor::{Board, Patience, Phase, Supervisor};
use crate::threads::both;
use crate::world::{Environment, Kind, Launcher, World, environment, host_name};
pub use probe::Probe;

/// A rank whose driver hangs joins the others only when its time is up, and a little after.
const TIME_TO_JOIN: Duration = Duration::from_secs(3);

pub struct Request {
    pub backend: BackendKind,
    pub nccl_lib: Option<PathBuf>,
    pub limit: Duration,
}

impl Request {
    fn vendor(&self) -> Vendor {
        self.backend.vendor().expect("only GPU backends have a driver and a library to probe")
    }
}

pub fn run(request: &Request) -> Result<Status> {
    let detected = Launcher::detect(&environment());
    let report = examine(request, &detected);
    let launcher = detected.or_else(|_| Launcher::detect(&Environment::new()))?;
    let show_own = || print(&format!("busbw {}\n\n{}", env!("CARGO_PKG_VERSION"), report.table()));
    if launcher.kind == Kind::Alone {
        show_own()?;
        return conclude(request, &[report]);
    }
    // Rank 0 speaks before it waits for the others, if it knows by then that it is rank 0.
    let knows_rank = !matches!(launcher.kind, Kind::Opaque(_));
    if knows_rank && launcher.process == 0 {
        show_own()?;
    }
    let patience = Patience::Limit(request.limit + TIME_TO_JOIN);
    let supervisor = Supervisor::start(&launcher, Board::new(1, 1), patience)?;
    let confer = || {
        let mut world = World::join(&launcher, request.backend == BackendKind::Mpi, &supervisor)?;
        supervisor.board().enter(Phase::Meeting);
        if !knows_rank && world.is_first() {
            show_own()?;
        }
        let status = world.confer(report.clone(), |reports| conclude(request, &reports))?;
        world.part(|| Ok(status))
    };
    Ok(supervisor.or_fail(confer()))
}

fn examine(request: &Request, launcher: &Result<Launcher>) -> Report {
    let ask = |probe: Probe| probe.ask(request).unwrap_or_else(Report::of_failure);
    let ((gpus, libraries), machine) = both(
        || match request.backend.uses_gpus() {
            true => both(|| ask(Probe::Gpus), || libraries::examine(request)),
            false => Default::default(),
        },
        || ask(Probe::Machine),
    );
    let mut report = Report { host: host_name(), ..Report::default() };
    for part in [gpus, libraries, settings::launch(request.backend, launcher), machine] {
        report.append(part);
    }
    report.append(settings::variables(request.backend));
    libraries::match_with_driver(&mut report);
    report
}

/// `reports` holds each process's, in order.
fn conclude(request: &Request, reports: &[Report]) -> Result<Status> {
    let (text, can_run) = fleet::review(request.backend, reports);
    let subject = if reports.len() == 1 { "This machine" } else { "This job" };
    let verb = if can_run { "can" } else { "cannot" };
    print(&format!("{text}\n{subject} {verb} run --backend {}.\n", spelling(&request.backend)))?;
    Ok(if can_run { Status::Passed } else { Status::CouldNotRun })
}

/// What a small file of the kernel's holds.
fn kernel_says(file: impl AsRef<std::path::Path>) -> Option<String> {
    std::fs::read_to_string(file).ok().map(|text| text.trim().into())
}
