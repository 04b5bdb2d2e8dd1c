//! The one place where findings become an exit status.
//!
//! Gates, comparisons, scans and live runs each say what they found as [`Outcome`]s, and
//! [`decide`] weighs them. Printers show the result and decide nothing.

use crate::failure::Status;

/// What one check found. The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    WrongData,
    /// An error, a timeout or a signal ended a live run.
    CutShort(Status),
    /// A test of a scan hung.
    Hung,
    /// A test of a scan ended in an error.
    Error,
    /// A limit was missed, or it cannot be shown that it was met.
    Missed,
    /// Neither a pass nor a miss, but worth knowing.
    Noted,
    Passed,
}

impl Outcome {
    pub fn of(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Missed }
    }

    pub fn fails(self) -> bool {
        self < Self::Noted
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::WrongData => "WRONG",
            Self::Hung => "HUNG",
            Self::CutShort(_) | Self::Error => "ERROR",
            Self::Missed => "MISS",
            Self::Noted => "note",
            Self::Passed => "pass",
        }
    }
}

/// The gravest outcome decides. With no outcome at all nothing was checked, which is no pass.
pub fn decide(outcomes: impl IntoIterator<Item = Outcome>) -> Status {
    match outcomes.into_iter().min() {
        Some(Outcome::CutShort(status)) => status,
        Some(Outcome::WrongData) => Status::WrongData,
        Some(Outcome::Hung) => Status::TimedOut,
        Some(Outcome::Error) => Status::CouldNotRun,
        Some(Outcome::Missed) | None => Status::GateMissed,
        Some(Outcome::Noted | Outcome::Passed) => Status::Passed,
    }
}
