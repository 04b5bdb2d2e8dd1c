//! The one thread that may end a job early: for an error, a lost rank, a hang or a signal.
//!
//! Every process has one. That of the first process judges, explains and tells the others.

mod board;
mod hang;
mod monitor;

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use records::failure::{Failure, Status};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::roster::Roster;
use crate::world::{Launcher, Link};
pub use board::{Board, Phase, Pulse};

/// How long the job may go without progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Ten minutes, on top of what a long timed loop is expected to take.
    Default,
    Limit(Duration),
    Endless,
}

impl Patience {
    pub fn limit(self) -> Option<Duration> {
        match self {
            Self::Default => Some(Duration::from_secs(600)),
            Self::Limit(limit) => Some(limit),
            Self::Endless => None,
        }
    }
}

/// What supervisors say to each other.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    Failed(Failure),
    Abort(Failure),
    RollCall,
    Present(hang::Answer),
}

/// Finishes the output files if the job ends early.
type CloseOutput = Box<dyn FnOnce(&Failure) + Send>;

pub enum Event {
    Placed {
        process: u32,
    },
    Linked {
        process: u32,
        host: String,
        link: Arc<Link>,
    },
    /// Who the ranks are: all of them in the first process, and its own in the others.
    Named(Arc<Roster>),
    Opened(CloseOutput),
    /// From now on, the workers answer a first signal at the end of a row.
    Measuring,
    Heard {
        from: u32,
        notice: Notice,
    },
    Lost {
        process: u32,
    },
    /// In this process's own work.
    Failed(Failure),
    /// The processes do not make a job, for a reason that says who is at fault.
    Refused(Failure),
    Signalled(i32),
    Parted,
}

#[derive(Clone)]
pub struct Supervisor {
    events: mpsc::Sender<Event>,
    board: Arc<Board>,
    signal: Arc<AtomicI32>,
    patience: Patience,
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

impl Supervisor {
    pub fn start(launcher: &Launcher, board: Board, patience: Patience) -> Result<Self> {
        let (events, inbox) = mpsc::channel();
        let supervisor = Self { events, board: Arc::new(board), signal: Arc::default(), patience };
        let monitor = monitor::Monitor::new(supervisor.clone(), launcher);
        thread::Builder::new().spawn(move || monitor.run(inbox))?;

        let (mut signals, listener) = (Signals::new(stopping_signals())?, supervisor.clone());
        thread::Builder::new().spawn(move || {
            signals.forever().for_each(|signal| listener.tell(Event::Signalled(signal)))
        })?;

        let witness = supervisor.clone();
        std::panic::set_hook(Box::new(move |panic| {
            witness.fail(Failure::new(
                Status::CouldNotRun,
                format!("a fault in busbw itself; please report it: {panic}"),
            ))
        }));
        Ok(supervisor)
    }

    pub fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    pub fn board(&self) -> &Board {
        &self.board
    }

    pub fn limit(&self) -> Option<Duration> {
        self.patience.limit()
    }

    /// The signal that asked this process to stop, if one has.
    pub fn signal(&self) -> Option<i32> {
        Some(self.signal.load(Ordering::Relaxed)).filter(|&signal| signal != 0)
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

    pub fn await_the_end() -> ! {
        loop {
            thread::park();
        }
    }
}
