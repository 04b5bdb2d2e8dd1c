//! Earlier runs that a run must keep up with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::quantity::Tolerance;
use super::soundness;
use super::tally::{PlacedCase, Tally};
use super::verdict::GateFinding;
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
                baseline.add(&run).map_err(|why| {
                    anyhow::anyhow!(
                        "{} cannot be a baseline: {why}; name a sound run",
                        path.display()
                    )
                })?;
            }
        }
        Ok(baseline)
    }

    fn add(&mut self, run: &Run) -> Result<()> {
        if let Some(flaw) = soundness::flaws(run).first() {
            bail!("{}", flaw.found);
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

    fn rule(&self) -> String {
        format!("at most {} slower than the baseline", self.tolerance)
    }

    pub fn judge(&mut self, setup: &Setup, tally: &Tally) -> Vec<GateFinding> {
        let (rule, known) = (self.rule(), self.by_ranks.keys().join(" or "));
        let Some(reference) = setup.ranks.and_then(|ranks| self.by_ranks.get_mut(&ranks)) else {
            let ranks = setup.ranks.map_or("not stated".into(), |ranks| ranks.to_string());
            let found = format!("the rank count is {ranks}, and the baseline's is {known}");
            return vec![GateFinding::new(Outcome::Missed, rule, found)];
        };
        let rows = tally.rows.iter().filter(|(row, _)| row.moves_data());
        let (shared, extra): (Vec<_>, Vec<_>) =
            rows.partition(|(row, _)| reference.time_us(row).is_some());
        let times = shared.iter().filter_map(|&(row, figures)| {
            Some(Times { row, old_us: reference.time_us(row)?, new_us: figures.time_us.mean() })
        });
        let mut findings = vec![judge_speed(times.collect(), self.tolerance, rule)];
        let mut notes = soundness::differences(&reference.setup, setup);
        if !shared.is_empty() {
            let absent = reference.absent_from(tally);
            reference.awaited.retain(|row| !tally.rows.contains_key(row) && !absent.contains(row));
            findings.extend(missing(absent.iter().map(|row| format!("missing: {row}"))));
            if !extra.is_empty() {
                notes.push(format!("{} beyond it went unjudged", counted(extra.len(), "figure")));
            }
        }
        findings
            .extend(notes.iter().map(|note| GateFinding::new(Outcome::Noted, "baseline", note)));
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

    /// What a run lacks of the sweep that it comes closest to.
    fn absent_from(&self, tally: &Tally) -> BTreeSet<PlacedCase> {
        let is_absent = |row: &&PlacedCase| !tally.rows.contains_key(row);
        let related = self.sweeps.iter().filter(|sweep| !sweep.iter().all(|row| is_absent(&row)));
        let closest = related.min_by_key(|sweep| sweep.iter().filter(is_absent).count());
        closest.into_iter().flatten().filter(is_absent).cloned().collect()
    }
}

fn missing(rows: impl Iterator<Item = String>) -> Option<GateFinding> {
    let rows = rows.collect_vec();
    (!rows.is_empty())
        .then(|| GateFinding::listing(Outcome::Missed, "every case of the baseline", rows))
}

struct Times<'a> {
    row: &'a PlacedCase,
    old_us: f64,
    new_us: Option<f64>,
}

impl Times<'_> {
    /// In speed; without a time, all of it counts as lost.
    fn change(&self) -> f64 {
        self.new_us.map_or(-1.0, |new_us| self.old_us / new_us - 1.0)
    }

    fn describe(&self) -> String {
        let (row, old_us, percent) = (self.row, self.old_us, self.change() * 100.0);
        match self.new_us {
            Some(new_us) => {
                format!("{percent:+.2}%, {new_us:.2} us against {old_us:.2} us ({row})")
            }
            None => format!("no time ({row})"),
        }
    }
}

fn judge_speed(mut times: Vec<Times>, tolerance: Tolerance, rule: String) -> GateFinding {
    times.sort_by(|a, b| a.change().total_cmp(&b.change()));
    let misses = times.iter().filter(|times| !tolerance.allows(times.change()));
    let misses = misses.map(Times::describe).collect_vec();
    match times.first() {
        None => GateFinding::new(Outcome::Missed, rule, "the run and the baseline share no case"),
        Some(worst) if misses.is_empty() => {
            GateFinding::new(Outcome::Passed, rule, format!("at worst {}", worst.describe()))
        }
        Some(_) => GateFinding::listing(Outcome::Missed, rule, misses),
    }
}
