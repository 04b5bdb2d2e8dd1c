//! A limit, and the rows that it holds for.

use std::fmt;

use itertools::Itertools;
use verifiable::{DataType, Op};

use super::quantity::Limit;
use super::sizes::Sizes;
use super::tally::{CaseStats, PlacedCase, Spread, Tally};
use super::validity::ONE_RANK;
use super::verdict::GateFinding;
use crate::record::{Case, Placement, Setup, placement_words};
use crate::text::counted;
use crate::verdict::Outcome;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub(super) limit: Limit,
    /// Without sizes, the limit is for the average.
    pub(super) sizes: Option<Sizes>,
    pub(super) scope: Scope,
    /// Whether it is no miss when no run is in its scope.
    pub(super) optional: bool,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Flag,
    File,
    MinBwVariable,
}

/// What is left out holds for everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub collective: Option<&'static str>,
    pub datatype: Option<DataType>,
    pub op: Option<Op>,
    pub placement: Option<Placement>,
    pub ranks: Option<u32>,
    pub nodes: Option<u32>,
    pub device: Option<String>,
}

impl Scope {
    pub fn covers_collective(&self, name: &str) -> bool {
        self.collective.is_none_or(|collective| collective == name)
    }

    fn covers_case(&self, case: &Case) -> bool {
        self.covers_collective(&case.collective)
            && self.datatype.is_none_or(|datatype| datatype == case.datatype)
            && self.op.is_none_or(|op| Some(op) == case.op)
    }

    /// Whether this scope, which fits a run, is as particular as `other` about why that does not.
    pub fn takes_the_place_of(&self, other: &Self, setup: &Setup) -> bool {
        let (own, others) = (self.answers(setup), other.answers(setup));
        let mut unmet = own.iter().zip(others).filter(|(_, other)| other.1 == Some(Some(false)));
        if other.covers_setup(setup) == Ok(false) {
            return unmet.any(|(own, _)| own.1.is_some());
        }
        self.collective.is_some() || self.datatype.is_some() || self.op.is_some()
    }

    /// For each fact of a set-up: nothing if it is not asked for, and else whether it is as asked,
    /// if the run states it.
    fn answers(&self, setup: &Setup) -> [(&'static str, Option<Option<bool>>); 3] {
        let device = |wanted| setup.device.as_ref().map(|device| has_words(device, wanted));
        [
            ("rank count", self.ranks.map(|wanted| setup.ranks.map(|ranks| ranks == wanted))),
            ("node count", self.nodes.map(|wanted| setup.nodes.map(|nodes| nodes == wanted))),
            ("device", self.device.as_deref().map(device)),
        ]
    }

    /// The error names what the run would have to state for an answer.
    fn covers_setup(&self, setup: &Setup) -> Result<bool, &'static str> {
        let answers = self.answers(setup);
        if answers.iter().any(|(_, answer)| *answer == Some(Some(false))) {
            return Ok(false);
        }
        answers
            .iter()
            .find(|(_, answer)| *answer == Some(None))
            .map_or(Ok(true), |(what, _)| Err(what))
    }
}

/// Whole words, so that H20 is not found in H200.
fn has_words(text: &str, wanted: &str) -> bool {
    let spaced = |text: &str| {
        let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        format!(" {} ", words.join(" ").to_lowercase())
    };
    spaced(text).contains(&spaced(wanted))
}

impl Rule {
    pub fn min_busbw(text: &str) -> Result<Self, String> {
        Self::from_flag(text, Limit::min_busbw)
    }

    pub fn max_latency(text: &str) -> Result<Self, String> {
        Self::from_flag(text, Limit::max_latency)
    }

    fn from_flag(text: &str, read: fn(&str) -> Result<Limit, String>) -> Result<Self, String> {
        let (limit, sizes) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        let limit = read(limit)?;
        let sizes = sizes.map(str::parse).transpose()?;
        Ok(Self { limit, sizes, scope: Scope::default(), optional: false, origin: Origin::Flag })
    }

    /// For `NCCL_TESTS_MIN_BW`. As in nccl-tests, 90% of it is enough.
    pub fn of_min_bw_variable(gb_s: f64) -> Self {
        let limit = Limit::MinBusbw { gb_s: gb_s * 9.0 / 10.0 };
        let origin = Origin::MinBwVariable;
        Self { limit, sizes: None, scope: Scope::default(), optional: false, origin }
    }

    /// Judges one collective of a run, unless that is outside the rule's scope.
    pub(super) fn judge(
        &self,
        collective: &str,
        setup: &Setup,
        tally: &Tally,
    ) -> Option<GateFinding> {
        let in_scope = |row: &PlacedCase| {
            &*row.case.collective == collective && self.scope.covers_case(&row.case)
        };
        let mut rows = tally.rows.iter().filter(|(row, _)| in_scope(row)).collect_vec();
        if rows.is_empty() {
            return None;
        }
        rows.retain(|(row, _)| self.scope.placement.is_none_or(|only| only == row.placement));
        match self.scope.covers_setup(setup) {
            Ok(true) => {}
            Ok(false) => return None,
            Err(what) => return Some(self.missed(format!("the run does not state its {what}"))),
        }
        if let Some(why) = self.lack_of_evidence(setup) {
            return Some(self.missed(why));
        }
        Some(match self.sizes {
            _ if rows.is_empty() => self.missed(format!("no row of {collective} matches")),
            None => self.judge_average(collective, &rows),
            Some(sizes) => self.judge_rows(collective, sizes, setup.ranks, &rows),
        })
    }

    /// Why no result of such a run could show that the rule is met.
    fn lack_of_evidence(&self, setup: &Setup) -> Option<String> {
        if setup.ranks == Some(1) && self.scope.ranks.is_none() {
            return Some(ONE_RANK.into());
        }
        let dropped = setup.dropped_from?;
        let is_concerned = self.sizes.is_none_or(|sizes| sizes.reach(dropped));
        is_concerned.then(|| {
            format!(
                "sizes from {dropped} up were dropped for lack of memory; free some, or lower -e"
            )
        })
    }

    fn judge_average(&self, collective: &str, rows: &[(&PlacedCase, &CaseStats)]) -> GateFinding {
        let all = rows.iter().map(|(_, stats)| self.spread(stats)).reduce(Spread::merged);
        match all.and_then(Spread::mean) {
            Some(mean) => GateFinding::new(
                Outcome::of(self.limit.allows(mean)),
                self,
                format!("{} ({collective})", self.limit.format_value(mean)),
            ),
            None => {
                self.missed(format!("a row of {collective} has no valid {}", self.limit.quantity()))
            }
        }
    }

    fn judge_rows(
        &self,
        collective: &str,
        sizes: Sizes,
        ranks: Option<u32>,
        rows: &[(&PlacedCase, &CaseStats)],
    ) -> GateFinding {
        let shortfall =
            |stats| self.worst(stats).map_or(f64::INFINITY, |it| self.limit.shortfall(it));
        let mut chosen =
            rows.iter().filter(|(row, _)| sizes.select(&row.case, ranks)).collect_vec();
        chosen.sort_by(|a, b| shortfall(b.1).total_cmp(&shortfall(a.1)));
        let cases = rows.iter().map(|(row, _)| &row.case).collect_vec();
        let Some(&worst) = chosen.first() else {
            let swept = cases.iter().map(|case| case.size).filter(|size| size.0 > 0);
            let swept = match swept.minmax().into_option() {
                Some((low, high)) if low == high => format!("only {low}"),
                Some((low, high)) => format!("sizes from {low} to {high}"),
                None => "only size 0".into(),
            };
            return self.missed(format!("no row matches; {collective} has {swept}"));
        };
        let is_miss = |stats| !self.worst(stats).is_some_and(|it| self.limit.allows(it));
        let misses = chosen.iter().filter(|(_, stats)| is_miss(stats));
        let misses = misses.map(|row| self.describe(row));
        if let Some(finding) = GateFinding::listing(Outcome::Missed, self, misses) {
            return finding;
        }
        // Each type, op and root is a sweep of its own, and must hold the sizes by itself.
        let sweeps = cases.chunk_by(|a, b| a.sweep() == b.sweep());
        for sweep in sweeps {
            let name = sweep[0].sweep();
            if let Some(end) = sizes.end_beyond(sweep, ranks) {
                return self.missed(format!("the sweep of {name} does not reach {end}"));
            }
            if !sweep.iter().any(|case| sizes.select(case, ranks)) {
                return self.missed(format!("no row of {name} matches"));
            }
        }
        GateFinding::new(Outcome::Passed, self, self.describe(worst))
    }

    fn spread(&self, stats: &CaseStats) -> Spread {
        match self.limit {
            Limit::MinBusbw { .. } => stats.busbw_gb_s,
            Limit::MaxLatency { .. } => stats.time_us,
        }
    }

    fn worst(&self, stats: &CaseStats) -> Option<f64> {
        match self.limit {
            Limit::MinBusbw { .. } => stats.busbw_gb_s.least(),
            Limit::MaxLatency { .. } => stats.time_us.most(),
        }
    }

    fn describe(&self, (row, stats): &(&PlacedCase, &CaseStats)) -> String {
        match (self.worst(stats), self.spread(stats).count()) {
            (None, _) => format!("no valid {} ({row})", self.limit.quantity()),
            (Some(value), 1) => format!("{} ({row})", self.limit.format_value(value)),
            (Some(value), repeats) => {
                format!("{} ({row}, worst of {repeats})", self.limit.format_value(value))
            }
        }
    }

    fn missed(&self, why: String) -> GateFinding {
        GateFinding::new(Outcome::Missed, self, why)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.sizes {
            Some(sizes) => write!(f, "{} {sizes}", self.limit)?,
            None => write!(f, "average {}", self.limit)?,
        }
        if self.origin == Origin::MinBwVariable {
            write!(f, " (90% of NCCL_TESTS_MIN_BW)")?;
        }
        let scope = &self.scope;
        let parts = [
            scope.collective.map(String::from),
            scope.datatype.map(|datatype| datatype.name().into()),
            scope.op.map(|op| op.name().into()),
            scope.placement.map(placement_words),
            scope.ranks.map(|ranks| counted(ranks as usize, "rank")),
            scope.nodes.map(|nodes| counted(nodes as usize, "node")),
            scope.device.clone(),
        ];
        match parts.iter().flatten().join(", ") {
            parts if parts.is_empty() => Ok(()),
            parts => write!(f, " for {parts}"),
        }
    }
}
