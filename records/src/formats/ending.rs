//! What a log or JSON file says about how its run ended.

use crate::record::{End, Record};

/// How a launcher says that a process ended. The gravest last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Death {
    /// With a status other than 0, or killed. A run that missed its gate ends like this too.
    Exit,
    Crash,
}

#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// The summary is there, and so are the rows that it sums up.
    pub is_whole: bool,
    /// Something other than a `#wrong` cell says that data was wrong.
    pub reports_wrong_data: bool,
    /// A failure without a reason. nccl-tests prints one after wrong data, too.
    pub reports_failure: bool,
    /// The run missed a gate of its own, which says nothing about the rules that judge it now.
    pub missed_gate: bool,
    pub is_below_min_bw: bool,
    pub death: Option<Death>,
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
            _ if reason.starts_with("gate missed") => self.missed_gate = true,
            _ => return false,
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
            missed_gate: self.missed_gate || next.missed_gate,
            is_below_min_bw: self.is_below_min_bw || next.is_below_min_bw,
            death: self.death.max(next.death),
            stopped: self.stopped.or(next.stopped),
        }
    }

    /// Wrong data comes first, whatever happened afterwards. A failure or an exit status that the
    /// rows or the footer explain is no further fault; any other fails the run.
    pub fn end(self, records: &[Record]) -> End {
        let shows_wrong_data = records.iter().any(|record| record.wrong > Some(0));
        if self.reports_wrong_data && !shows_wrong_data {
            return End::WrongData;
        }
        let is_explained = self.is_whole && (shows_wrong_data || self.is_below_min_bw);
        let is_failure = self.reports_failure || self.reports_wrong_data;
        match (self.stopped, self.death) {
            (Some(end), _) => end,
            _ if is_failure && !is_explained => End::Failed,
            (_, Some(Death::Crash)) => End::RankDied,
            (_, Some(Death::Exit)) if !is_explained && !self.missed_gate => End::RankDied,
            _ if !self.is_whole => End::CutOff,
            _ if self.is_below_min_bw => End::BelowMinBw,
            _ => End::Complete,
        }
    }
}
