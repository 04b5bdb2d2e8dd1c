//! Earlier runs that a run must keep up with, for `--baseline` and `busbw compare` alike.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::quantity::Tolerance;
use super::repeats::Repeats;
use super::tally::{PlacedCase, Tally};
use super::validity;
use super::verdict::GateFinding;
use crate::formats;
use crate::record::{Run, Setup};
use crate::setup::Weight;
use crate::text::counted;
use crate::verdict::Outcome;

/// The names of findings other than the speed's.
pub const SAME_SETUP: &str = "the baseline's set-up and method";
const EVERY_CASE: &str = "every case of the baseline";
pub const DIFFERENCE: &str = "differs from the baseline";
const NOTE: &str = "baseline";

#[derive(Clone)]
pub struct Baseline {
    tolerance: Tolerance,
    references: Vec<Reference>,
}

#[derive(Clone)]
struct Reference {
    repeats: Repeats,
    /// The rows of each run. A judged run must repeat one of these in full.
    sweeps: BTreeSet<BTreeSet<PlacedCase>>,
    /// The rows that no judged run has answered for yet.
    awaited: BTreeSet<PlacedCase>,
}

fn rows_of(run: &Run) -> BTreeSet<PlacedCase> {
    run.records.iter().map(PlacedCase::of).filter(PlacedCase::moves_data).collect()
}

fn require_fit(run: &Run) -> Result<()> {
    if let Some(defect) = validity::defects(run).first() {
        bail!("{}", defect.found);
    }
    ensure!(run.setup.ranks.is_some(), "it does not state its rank count");
    let tally = Tally::of(&run.records);
    let rows = rows_of(run);
    ensure!(!rows.is_empty(), "all its rows have size 0");
    rows.iter().try_for_each(|row| {
        tally.mean_time_us(row).map(drop).with_context(|| format!("it has no time for {row}"))
    })
}

impl Baseline {
    pub fn read(paths: &[PathBuf], tolerance: Tolerance, collective: Option<&str>) -> Result<Self> {
        let files = paths.iter().map(|path| formats::read_runs(path, collective));
        let runs: Vec<_> = files.flatten_ok().try_collect().context("--baseline")?;
        for run in &runs {
            if let Err(why) = require_fit(run) {
                bail!("{} cannot be a baseline: {why}; name a healthy run", run.source);
            }
        }
        Ok(Self::of(&runs, tolerance))
    }

    pub fn of(runs: &[Run], tolerance: Tolerance) -> Self {
        let reference = |repeats: Repeats| {
            let sweeps: BTreeSet<_> = repeats.runs.iter().map(|&run| rows_of(&runs[run])).collect();
            Reference { awaited: sweeps.iter().flatten().cloned().collect(), sweeps, repeats }
        };
        Self { tolerance, references: Repeats::group(runs).into_iter().map(reference).collect() }
    }

    pub fn with_tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance, ..self }
    }

    pub fn judge(&mut self, setup: &Setup, tally: &Tally) -> Vec<GateFinding> {
        let closest = Repeats::closest(self.references.iter().map(|it| &it.repeats), setup, tally);
        if closest.is_empty() {
            let found = "the run and the baseline share no case";
            return vec![GateFinding::new(Outcome::Missed, EVERY_CASE, found)];
        }
        let judge = |place: usize| self.references[place].judge(self.tolerance, setup, tally);
        closest.into_iter().flat_map(judge).collect()
    }

    /// The cases that none of the judged runs had.
    pub fn unanswered(&self) -> Option<GateFinding> {
        missing(self.references.iter().flat_map(|Reference { repeats, awaited, .. }| {
            let comma = if repeats.name.is_empty() { "" } else { ", " };
            awaited.iter().map(move |row| format!("missing: {row}{comma}{}", repeats.name))
        }))
    }
}

impl Reference {
    fn judge(&mut self, tolerance: Tolerance, setup: &Setup, tally: &Tally) -> Vec<GateFinding> {
        let absent = self.absent_from(tally);
        self.awaited.retain(|row| !tally.rows.contains_key(row) && !absent.contains(row));
        let mut findings = self.judge_setup(setup, tally);
        // A speed that means something else must not be shown as a pass.
        if !findings.iter().any(GateFinding::fails) {
            findings.push(self.judge_speed(tolerance, tally));
        }
        findings.extend(missing(absent.iter().map(|row| format!("missing: {row}"))));
        let is_extra =
            |row: &&PlacedCase| row.moves_data() && !self.repeats.tally.rows.contains_key(row);
        if let extra @ 1.. = tally.rows.keys().filter(is_extra).count() {
            let found = format!("{} beyond it went unjudged", counted(extra, "result"));
            findings.push(GateFinding::new(Outcome::Noted, NOTE, found));
        }
        findings
    }

    fn judge_setup(&self, setup: &Setup, tally: &Tally) -> Vec<GateFinding> {
        let Repeats { setup: old, tally: old_tally, .. } = &self.repeats;
        let mut findings = Vec::new();
        let mut conflicts = Vec::new();
        for difference in setup.differences_from(old) {
            match difference.weight {
                Weight::Incomparable => conflicts.push(difference.sentence),
                _ => {
                    findings.push(GateFinding::new(Outcome::Noted, DIFFERENCE, difference.sentence))
                }
            }
        }
        for (side, setup) in [("baseline", old), ("run", setup)] {
            if setup.ranks.is_none() {
                conflicts.push(format!("the {side} does not state its rank count"));
            }
            if setup.method.is_none() {
                let found =
                    format!("the {side} does not record its method, which may have differed");
                findings.push(GateFinding::new(Outcome::Noted, NOTE, found));
            }
        }
        if setup.ranks == Some(1) {
            conflicts.push(validity::ONE_RANK.into());
        }
        if old_tally.has_checked_data() && !tally.has_checked_data() {
            conflicts.push("the baseline's data was checked, and the run's was not".into());
        }
        if !conflicts.is_empty() {
            findings.push(GateFinding::new(Outcome::Missed, SAME_SETUP, conflicts.join("; ")));
        }
        findings
    }

    fn judge_speed(&self, tolerance: Tolerance, tally: &Tally) -> GateFinding {
        let old = &self.repeats.tally;
        let shared = tally.rows.keys().filter(|row| row.moves_data() && old.rows.contains_key(row));
        let changes = shared.map(|row| {
            let times = old.mean_time_us(row).zip(tally.mean_time_us(row));
            // Without a time, all of the speed counts as lost.
            (times.map_or(-1.0, |(old_us, new_us)| old_us / new_us - 1.0), row, times)
        });
        let worst_first = changes.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        let describe = |(change, row, times): &(f64, &PlacedCase, Option<(f64, f64)>)| match times {
            Some((old_us, new_us)) => {
                format!("{:+.2}%, {new_us:.2} us against {old_us:.2} us ({row})", change * 100.0)
            }
            None => format!("no time ({row})"),
        };
        let rule = format!("at least {} of the baseline's speed", tolerance.share_kept());
        let misses = worst_first.iter().filter(|(change, ..)| !tolerance.allows(*change));
        GateFinding::listing(Outcome::Missed, &rule, misses.map(describe)).unwrap_or_else(|| {
            let found = format!("at worst {}", describe(&worst_first[0]));
            GateFinding::new(Outcome::Passed, &rule, found)
        })
    }

    /// What a run lacks of the sweep that it comes closest to.
    fn absent_from(&self, tally: &Tally) -> BTreeSet<PlacedCase> {
        let is_absent = |row: &&PlacedCase| !tally.rows.contains_key(row);
        let related = self.sweeps.iter().filter(|sweep| !sweep.iter().all(|row| is_absent(&row)));
        let closest = related.min_by_key(|sweep| sweep.iter().filter(is_absent).count());
        closest.into_iter().flatten().filter(is_absent).cloned().collect()
    }
}

fn missing(rows: impl Iterator<Item = String>) -> Option<GateFinding> {
    GateFinding::listing(Outcome::Missed, EVERY_CASE, rows)
}
