//! Earlier runs that a run must keep up with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::quantity::Tolerance;
use super::tally::{PlacedCase, Tally};
use super::verdict::GateFinding;
use super::{slowdown, validity};
use crate::formats;
use crate::record::{Run, Setup};
use crate::text::counted;
use crate::verdict::Outcome;

pub struct Baseline {
    tolerance: Tolerance,
    by_ranks: BTreeMap<u32, Reference>,
}

/// The baseline's runs of one rank count.
struct Reference {
    setup: Setup,
    tally: Tally,
    /// The rows of each run. A judged run must repeat one of these in full.
    sweeps: BTreeSet<BTreeSet<PlacedCase>>,
    /// The rows that no judged run has answered for yet.
    awaited: BTreeSet<PlacedCase>,
}

impl Baseline {
    pub fn read(paths: &[PathBuf], tolerance: Tolerance, collective: Option<&str>) -> Result<Self> {
        let mut baseline = Self { tolerance, by_ranks: BTreeMap::new() };
        for path in paths {
            for run in formats::read_runs(path, collective).context("--baseline")? {
                if let Err(why) = baseline.add(&run) {
                    bail!("{} cannot be a baseline: {why}; name a healthy run", run.source);
                }
            }
        }
        Ok(baseline)
    }

    fn add(&mut self, run: &Run) -> Result<()> {
        if let Some(defect) = validity::defects(run).first() {
            bail!("{}", defect.found);
        }
        let ranks = run.setup.ranks.context("it does not state its rank count")?;
        let reference = self.by_ranks.entry(ranks).or_insert_with(|| Reference {
            setup: run.setup.clone(),
            tally: Tally::default(),
            sweeps: BTreeSet::new(),
            awaited: BTreeSet::new(),
        });
        reference.tally.extend(&run.records);
        let sweep: BTreeSet<_> =
            run.records.iter().map(PlacedCase::of).filter(PlacedCase::moves_data).collect();
        ensure!(!sweep.is_empty(), "all its rows have size 0");
        if let Some(row) = sweep.iter().find(|row| reference.time_us(row).is_none()) {
            bail!("it has no time for {row}");
        }
        reference.awaited.extend(sweep.iter().cloned());
        reference.sweeps.insert(sweep);
        Ok(())
    }

    pub fn judge(&mut self, setup: &Setup, tally: &Tally) -> Vec<GateFinding> {
        let rule = format!("at most {} slower than the baseline", self.tolerance);
        let missed = |found| GateFinding::new(Outcome::Missed, &rule, found);
        let Some(reference) = setup.ranks.and_then(|ranks| self.by_ranks.get_mut(&ranks)) else {
            let ranks = setup.ranks.map_or("not stated".into(), |ranks| ranks.to_string());
            let known = self.by_ranks.keys().join(" or ");
            return vec![missed(format!(
                "the rank count is {ranks}, and the baseline's is {known}"
            ))];
        };
        let mut notes = validity::differences(&reference.setup, setup);
        let mut findings = Vec::new();
        if let Some(speed) = reference.judge_speed(&rule, self.tolerance, tally) {
            findings.push(speed);
            let absent = reference.absent_from(tally);
            reference.awaited.retain(|row| !tally.rows.contains_key(row) && !absent.contains(row));
            findings.extend(missing(absent.iter().map(|row| format!("missing: {row}"))));
            let is_extra = |row: &&PlacedCase| row.moves_data() && reference.time_us(row).is_none();
            if let extra @ 1.. = tally.rows.keys().filter(is_extra).count() {
                notes.push(format!("{} beyond it went unjudged", counted(extra, "result")));
            }
        } else {
            findings.push(missed("the run and the baseline share no case".into()));
        }
        findings.extend(notes.iter().map(|it| GateFinding::new(Outcome::Noted, "baseline", it)));
        findings
    }

    /// The cases that none of the judged runs had.
    pub fn unanswered(&self) -> Option<GateFinding> {
        missing(self.by_ranks.iter().flat_map(|(&ranks, reference)| {
            let ranks = counted(ranks as usize, "rank");
            reference.awaited.iter().map(move |row| format!("missing: {row}, {ranks}"))
        }))
    }
}

impl Reference {
    fn time_us(&self, row: &PlacedCase) -> Option<f64> {
        self.tally.rows.get(row)?.time_us.mean()
    }

    fn judge_speed(&self, rule: &str, tolerance: Tolerance, tally: &Tally) -> Option<GateFinding> {
        let rows = tally.rows.iter().filter(|(row, _)| row.moves_data());
        let changes = rows.filter_map(|(row, stats)| {
            let (old_us, new_us) = (self.time_us(row)?, stats.time_us.mean());
            // Without a time, all of the speed counts as lost.
            Some((new_us.map_or(-1.0, |new_us| old_us / new_us - 1.0), (row, old_us, new_us)))
        });
        slowdown::judge(rule, tolerance, changes, |change, (row, old_us, new_us)| {
            let Some(new_us) = new_us else { return format!("no time ({row})") };
            format!("{:+.2}%, {new_us:.2} us against {old_us:.2} us ({row})", change * 100.0)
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
    GateFinding::listing(Outcome::Missed, "every case of the baseline", rows)
}
