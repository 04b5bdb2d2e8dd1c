//! The one thread that may end a job early: for an error, a lost rank, a hang or a signal.
//!
//! Every process has one. That of rank 0 judges, explains and tells the others.

mod hang;
mod monitor;
mod peers;
mod progress;

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
pub use progress::{Heartbeat, Phase, ProgressTable};
use records::failure::{Failure, Status};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use system::threads::CANNOT_START;

use crate::Leftovers;
use crate::connection::Connection;
use crate::launch::Launcher;

/// How long the job may go without progress. `Duration::MAX` is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// While operations run, on top of what queued work is expected to take.
    pub operation: Duration,
    /// In start-up, connection set-up and teardown.
    pub setup: Duration,
}

/// What watchdogs say to each other.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    Failed(Failure),
    Abort(Failure),
    RollCall,
    Present(hang::Answer),
}

/// Finishes the output files of a job that ends early, and gives the failure that it ends with.
type CloseOutput = Box<dyn FnOnce(Failure) -> Failure + Send>;
type NameRanks = Box<dyn Fn(&[u32]) -> Option<String> + Send>;

pub(crate) enum Event {
    Placed { process: u32 },
    Connected { process: u32, host: String, connection: Arc<Connection> },
    Named(NameRanks),
    Opened(CloseOutput),
    Measuring,
    Diverted(Option<Box<dyn Fn() + Send>>),
    Heard { from: u32, notice: Notice },
    Lost { process: u32 },
    Failed(Failure),
    Refused(Failure),
    Signalled(i32),
    Finalized(Status),
}

struct Shared {
    progress: ProgressTable,
    timeouts: Timeouts,
    leftovers: Leftovers,
    signal: AtomicI32,
}

#[derive(Clone)]
pub struct Watchdog {
    events: mpsc::Sender<Event>,
    shared: Arc<Shared>,
}

/// A hang-up stops a run too, unless `nohup` has said that it should not.
fn stopping_signals() -> impl Iterator<Item = i32> {
    // SAFETY: this only reads the signal's action into a plain struct.
    let is_ignored = unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    };
    [SIGINT, SIGTERM].into_iter().chain((!is_ignored).then_some(SIGHUP))
}

impl Watchdog {
    pub fn start(
        launcher: &Launcher,
        progress: ProgressTable,
        timeouts: Timeouts,
        leftovers: Leftovers,
    ) -> Result<Self> {
        let (events, inbox) = mpsc::channel();
        let shared = Arc::new(Shared { progress, timeouts, leftovers, signal: 0.into() });
        let watchdog = Self { events, shared };
        let monitor = monitor::Monitor::new(watchdog.clone(), launcher);
        thread::Builder::new().spawn(move || monitor.run(inbox)).context(CANNOT_START)?;

        let (mut signals, listener) = (Signals::new(stopping_signals())?, watchdog.clone());
        let listen = move || signals.forever().for_each(|it| listener.tell(Event::Signalled(it)));
        thread::Builder::new().spawn(listen).context(CANNOT_START)?;

        let witness = watchdog.clone();
        std::panic::set_hook(Box::new(move |panic| {
            witness.fail(anyhow::anyhow!("a fault in busbw itself; please report it: {panic}"))
        }));
        Ok(watchdog)
    }

    pub(crate) fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// `name` describes rising ranks, if it knows them all.
    pub fn name_ranks_with(&self, name: impl Fn(&[u32]) -> Option<String> + Send + 'static) {
        self.tell(Event::Named(Box::new(name)));
    }

    /// `close` finishes the output files if the job ends early, and may put a graver failure first.
    pub fn on_early_end(&self, close: impl FnOnce(Failure) -> Failure + Send + 'static) {
        self.tell(Event::Opened(Box::new(close)));
    }

    /// From now on, the workers answer a first signal at the end of a row.
    pub fn leave_signals_to_workers(&self) {
        self.tell(Event::Measuring);
    }

    /// While `wait` runs, a stall of this process's ranks calls `on_stall` and does not end the job.
    /// The operation timeout then applies in every phase.
    pub fn diverting_stalls<T>(
        &self,
        on_stall: impl Fn() + Send + 'static,
        wait: impl FnOnce() -> T,
    ) -> T {
        self.tell(Event::Diverted(Some(Box::new(on_stall))));
        let outcome = wait();
        self.tell(Event::Diverted(None));
        outcome
    }

    pub fn progress(&self) -> &ProgressTable {
        &self.shared.progress
    }

    pub fn timeouts(&self) -> Timeouts {
        self.shared.timeouts
    }

    pub fn leftovers(&self) -> &Leftovers {
        &self.shared.leftovers
    }

    /// The signal that asked this process to stop, if one has.
    pub fn signal(&self) -> Option<i32> {
        Some(self.shared.signal.load(Ordering::Relaxed)).filter(|&signal| signal != 0)
    }

    /// Ends the whole job. Nothing is dropped on the way, since dropping may wait for other ranks.
    pub fn fail(&self, failure: impl Into<Failure>) -> ! {
        self.tell(Event::Failed(failure.into()));
        Self::await_the_end()
    }

    pub fn or_fail<T>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| self.fail(error))
    }

    /// As `or_fail`, where the error is the whole job's and not this process's.
    pub fn or_refuse<T>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.tell(Event::Refused(error.into()));
            Self::await_the_end()
        })
    }

    /// Leaves without the libraries' exit handlers, which may block; the kernel frees the devices.
    pub fn exit(&self, status: Status) -> ! {
        self.leftovers().remove();
        signal_hook::low_level::exit(status.code().into())
    }

    pub fn await_the_end() -> ! {
        loop {
            thread::park();
        }
    }
}
