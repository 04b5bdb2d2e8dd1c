//! A run's records, folded so that repeats take no memory.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use verifiable::{DataType, Op};

use crate::record::{Case, Placement, Record};

/// A case in one placement.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PlacedCase {
    pub case: Case,
    pub placement: Placement,
}

impl PlacedCase {
    pub fn of(record: &Record) -> Self {
        Self { case: record.case.clone(), placement: record.placement }
    }

    /// A row of size 0 times a call that does nothing.
    pub fn moves_data(&self) -> bool {
        self.case.size.0 > 0
    }
}

impl fmt::Display for PlacedCase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.case.with_placement(self.placement))
    }
}

/// The repeats of one time or bandwidth. One that is missing or no number spoils them all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    count: u64,
    sum: f64,
    least: f64,
    most: f64,
}

impl Spread {
    fn of(value: Option<f64>) -> Self {
        let value = value.unwrap_or(f64::NAN);
        Self { count: 1, sum: value, least: value, most: value }
    }

    pub fn merged(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            least: self.least.min(other.least),
            most: self.most.max(other.most),
        }
    }

    pub fn count(self) -> u64 {
        self.count
    }

    pub fn mean(self) -> Option<f64> {
        self.sum.is_finite().then(|| self.sum / self.count as f64)
    }

    pub fn least(self) -> Option<f64> {
        self.mean().map(|_| self.least)
    }

    pub fn most(self) -> Option<f64> {
        self.mean().map(|_| self.most)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CaseStats {
    pub time_us: Spread,
    pub busbw_gb_s: Spread,
    /// Missing when no repeat was checked.
    pub wrong: Option<u64>,
}

impl CaseStats {
    pub fn of(record: &Record) -> Self {
        let is_possible = |time: &f64| *time > 0.0 || *time == 0.0 && record.case.size.0 == 0;
        Self {
            time_us: Spread::of(record.time_us.filter(is_possible)),
            busbw_gb_s: Spread::of(Some(record.busbw_gb_s).filter(|busbw| *busbw >= 0.0)),
            wrong: record.wrong,
        }
    }

    pub fn merged(self, other: Self) -> Self {
        Self {
            time_us: self.time_us.merged(other.time_us),
            busbw_gb_s: self.busbw_gb_s.merged(other.busbw_gb_s),
            wrong: self.wrong.into_iter().chain(other.wrong).reduce(u64::saturating_add),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub rows: BTreeMap<PlacedCase, CaseStats>,
    pub has_group_times: bool,
}

impl Tally {
    pub fn of(records: &[Record]) -> Self {
        let mut tally = Self::default();
        tally.extend(records);
        tally
    }

    pub fn mean_time_us(&self, row: &PlacedCase) -> Option<f64> {
        self.rows.get(row)?.time_us.mean()
    }

    pub fn has_checked_data(&self) -> bool {
        self.rows.values().any(|stats| stats.wrong.is_some())
    }

    pub fn extend(&mut self, records: &[Record]) {
        for record in records {
            self.has_group_times |= !record.group_times_us.is_empty();
            let stats = CaseStats::of(record);
            let entry = self.rows.entry(PlacedCase::of(record));
            entry.and_modify(|old| *old = old.merged(stats)).or_insert(stats);
        }
    }
}

/// What a case is apart from its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SweepKey<'a> {
    collective: &'a str,
    datatype: DataType,
    op: Option<Op>,
    root: Option<u32>,
}

impl Case {
    pub fn sweep(&self) -> SweepKey<'_> {
        SweepKey {
            collective: &self.collective,
            datatype: self.datatype,
            op: self.op,
            root: self.root,
        }
    }
}

impl fmt::Display for SweepKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (op, root) = (self.op.map(Op::name), self.root.map(|root| format!("root {root}")));
        let words = [Some(self.collective), Some(self.datatype.name()), op, root.as_deref()];
        f.write_str(&words.into_iter().flatten().join(" "))
    }
}
