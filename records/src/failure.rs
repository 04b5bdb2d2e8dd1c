//! How a command ends when it does not pass.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGPIPE;

use crate::record::End;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    Passed,
    CouldNotRun,
    Usage,
    WrongData,
    GateMissed,
    TimedOut,
    Signal(i32),
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::CouldNotRun => 1,
            Self::Usage => 2,
            Self::WrongData => 3,
            Self::GateMissed => 4,
            Self::TimedOut => 5,
            Self::Signal(signal) => 128 + signal as u8,
        }
    }
}

/// An error with its exit status. Any other error means [`Status::CouldNotRun`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: Status,
    /// Its first line stands alone as a summary.
    pub message: String,
}

impl Failure {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// How a run ends that this cuts short.
    pub fn end(&self) -> End {
        match self.status {
            Status::TimedOut => End::TimedOut,
            Status::Signal(_) => End::Interrupted,
            _ => End::Failed,
        }
    }

    /// Whoever closed the pipe had seen enough.
    pub fn is_worth_telling(&self) -> bool {
        self.status != Status::Signal(SIGPIPE)
    }

    /// The words by which readers of a log or JSON file know how a run ended.
    pub fn kind(&self) -> &'static str {
        match self.status {
            Status::WrongData => "wrong data",
            Status::GateMissed => "gate missed",
            Status::TimedOut => "timed out",
            Status::Signal(_) => "interrupted",
            _ => "could not run",
        }
    }

    pub fn explain(&self) {
        if self.is_worth_telling() {
            explain(&self.message);
        }
    }

    /// Health checks look for these words on standard output.
    pub fn announce(&self) {
        let _ =
            crate::text::print(&format!("# Test failure: {}; see standard error\n", self.kind()));
    }

    /// Says how a job that ran to its end failed, if it did, and gives its status.
    pub fn report(failure: Option<Self>) -> Status {
        failure
            .inspect(Self::explain)
            .inspect(Self::announce)
            .map_or(Status::Passed, |it| it.status)
    }
}

/// A mistake in the flags or variables.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Failure::new(Status::Usage, message).into()
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let io_error = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        let status = match error.downcast_ref::<Self>() {
            Some(failure) => failure.status,
            None if io_error == Some(ErrorKind::BrokenPipe) => Status::Signal(SIGPIPE),
            None => Status::CouldNotRun,
        };
        Self::new(status, format!("{error:#}"))
    }
}

/// Writes to standard error in one piece, so that ranks do not interleave, and never panics.
pub fn explain(message: &str) {
    let _ = std::io::stderr().write_all(format!("busbw: {}\n", message.trim_end()).as_bytes());
}

/// Turns a command's outcome into the process's, explaining an error.
pub fn exit_code(outcome: anyhow::Result<Status>) -> ExitCode {
    let status = outcome.map_err(Failure::from).unwrap_or_else(|failure| {
        failure.explain();
        failure.status
    });
    ExitCode::from(status.code())
}
