//! What a log or JSON file says about how its run ended.

use crate::record::{End, Record};

#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// The summary is there, and so are the rows that it sums up.
    pub is_whole: bool,
    /// Something other than a `#wrong` cell says that data was wrong.
    pub reports_wrong_data: bool,
    /// A failure without a reason. nccl-tests prints one after wrong data, too.
    pub reports_failure: bool,
    /// The first reason given for stopping early.
    pub stopped: Option<End>,
}

impl Ending {
    /// Takes in one of busbw's reasons, and tells whether it was one.
    pub fn note_reason(&mut self, reason: &str) -> bool {
        match reason {
            _ if reason.starts_with("interrupted") => self.stop(End::Interrupted),
            _ if reason.starts_with("timed out") => self.stop(End::TimedOut),
            _ if reason.starts_with("could not run") => self.stop(End::Failed),
            _ if reason.starts_with("wrong data") => self.reports_wrong_data = true,
            _ => return reason.starts_with("gate missed"),
        }
        true
    }

    pub fn stop(&mut self, end: End) {
        self.stopped.get_or_insert(end);
    }

    pub fn followed_by(self, next: Self) -> Self {
        Self {
            is_whole: self.is_whole && next.is_whole,
            reports_wrong_data: self.reports_wrong_data || next.reports_wrong_data,
            reports_failure: self.reports_failure || next.reports_failure,
            stopped: self.stopped.or(next.stopped),
        }
    }

    /// A failure that no record shows fails the run, or it would read as a clean one.
    pub fn end(self, records: &[Record]) -> End {
        let is_shown = || self.is_whole && records.iter().any(|record| record.wrong > Some(0));
        match self.stopped {
            Some(end) => end,
            None if (self.reports_wrong_data || self.reports_failure) && !is_shown() => End::Failed,
            None if self.is_whole => End::Complete,
            None => End::CutOff,
        }
    }
}
