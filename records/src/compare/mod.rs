//! What changed between two sets of runs, and what is only noise.

mod change;
mod judgement;
mod table;

use std::collections::BTreeMap;

use itertools::Itertools;
use statrs::statistics::Statistics;

pub use self::change::{Change, Significance};
use crate::gate::baseline::Baseline;
use crate::gate::repeats::Repeats;
use crate::gate::tally::{CaseStats, PlacedCase};
use crate::gate::{GateFinding, Tolerance, validity};
use crate::record::Run;

/// The chance that noise alone is called a change anywhere in a comparison. Half is shared out
/// among the rows and half among the sweeps.
const RISK: f64 = 0.05;

pub struct Comparison {
    /// Between the set-ups, methods and settings of the two sides.
    differences: Vec<String>,
    pub sweeps: Vec<SweepChange>,
    baseline: Baseline,
    new: Vec<Repeats>,
    /// What makes a run of either side unfit to compare.
    defects: Vec<GateFinding>,
}

/// The rows of one collective, type, op and root.
pub struct SweepChange {
    pub name: String,
    pub rows: Vec<RowChange>,
    /// Of the geometric mean over the rows.
    pub overall: Change,
}

pub struct RowChange {
    pub row: PlacedCase,
    pub old: Side,
    pub new: Side,
    pub change: Change,
}

pub struct Side {
    /// The mean, as a baseline takes it.
    time_us: f64,
    /// What a rank's link carries in one operation, in kB. The busbw that is shown follows from
    /// this and the time, so that the two never move the same way.
    bus_kb: f64,
    log_times: Vec<f64>,
    /// Whether the repeats are cycles of one launch, which vary less than launches do.
    is_one_launch: bool,
}

impl Side {
    /// Each launch counts as one repeat; a lone launch counts once for each cycle.
    fn of(launches: &[Vec<CaseStats>]) -> Option<Self> {
        let merged = |cycles: &Vec<CaseStats>| cycles.iter().copied().reduce(CaseStats::merged);
        let repeats = match launches {
            [cycles] => cycles.clone(),
            _ => launches.iter().filter_map(merged).collect(),
        };
        let log_times = repeats.iter().map(|stats| Some(stats.time_us.mean()?.ln()));
        let one_cycle = launches[0][0];
        Some(Self {
            time_us: merged(&repeats)?.time_us.mean()?,
            bus_kb: one_cycle.busbw_gb_s.mean()? * one_cycle.time_us.mean()?,
            log_times: log_times.collect::<Option<_>>()?,
            is_one_launch: launches.len() == 1,
        })
    }

    fn busbw_gb_s(&self) -> f64 {
        self.bus_kb / self.time_us
    }
}

/// The rows that have a time.
fn sides(repeats: &Repeats, runs: &[Run]) -> BTreeMap<PlacedCase, Side> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for &run in &repeats.runs {
        let cycles = runs[run].records.iter().map(|it| (PlacedCase::of(it), CaseStats::of(it)));
        for (row, cycles) in cycles.filter(|(row, _)| row.moves_data()).into_group_map() {
            rows.entry(row).or_default().push(cycles);
        }
    }
    rows.into_iter().filter_map(|(row, launches)| Some((row, Side::of(&launches)?))).collect()
}

/// What follows a sweep's name where a side has several kinds of run.
fn variant(old: &Repeats, new: &Repeats) -> String {
    match (&*old.name, &*new.name) {
        ("", "") => String::new(),
        (old, new) if old.is_empty() || old == new => format!(", {new}"),
        (old, "") => format!(", against {old}"),
        (old, new) => format!(", {new} against {old}"),
    }
}

impl Comparison {
    pub fn of(old_runs: &[Run], new_runs: &[Run]) -> Self {
        let (olds, news) = (Repeats::group(old_runs), Repeats::group(new_runs));
        let mut differences = Vec::new();
        let mut shared = Vec::new();
        for new in &news {
            for place in Repeats::closest(olds.iter(), &new.setup, &new.tally) {
                let old = &olds[place];
                differences.extend(new.setup.differences_from(&old.setup));
                let mut new_sides = sides(new, new_runs);
                for (row, old_side) in sides(old, old_runs) {
                    let Some(mut new_side) = new_sides.remove(&row) else { continue };
                    // Only the rounding of a log's digits could make them differ.
                    if old.setup.ranks == new.setup.ranks {
                        new_side.bus_kb = old_side.bus_kb;
                    }
                    let name = format!("{}{}", row.case.sweep(), variant(old, new));
                    shared.push((name, row, old_side, new_side));
                }
            }
        }
        Self {
            differences: differences.into_iter().map(|it| it.sentence).unique().collect(),
            sweeps: sweep_changes(shared),
            baseline: Baseline::of(old_runs, Tolerance::default()),
            new: news,
            defects: [old_runs, new_runs].into_iter().flat_map(validity::named_defects).collect(),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &RowChange> + Clone {
        self.sweeps.iter().flat_map(|sweep| &sweep.rows)
    }
}

/// Each row comes with the name of its sweep, and its old and new sides.
fn sweep_changes(shared: Vec<(String, PlacedCase, Side, Side)>) -> Vec<SweepChange> {
    let row_risk = RISK / 2.0 / shared.len() as f64;
    let mut sweeps = Vec::<(String, Vec<RowChange>)>::new();
    for (name, row, old, new) in shared {
        let gain = (old.time_us / new.time_us).ln();
        let change = Change::between(gain, &old.log_times, &new.log_times, row_risk);
        let row = RowChange { row, old, new, change };
        match sweeps.last_mut() {
            Some((last, rows)) if *last == name => rows.push(row),
            _ => sweeps.push((name, vec![row])),
        }
    }
    let sweep_risk = RISK / 2.0 / sweeps.len() as f64;
    let sweep = |(name, rows): (String, Vec<RowChange>)| {
        let gain = rows.iter().map(|row| row.change.estimate.ln_1p()).mean();
        let (old, new) = (over_rows(&rows, |row| &row.old), over_rows(&rows, |row| &row.new));
        SweepChange { name, overall: Change::between(gain, &old, &new, sweep_risk), rows }
    };
    sweeps.into_iter().map(sweep).collect()
}

/// One mean for each repeat, since the rows of a launch rise and fall together.
fn over_rows(rows: &[RowChange], side: fn(&RowChange) -> &Side) -> Vec<f64> {
    let repeats = rows.iter().map(|row| side(row).log_times.len()).min().unwrap_or(0);
    (0..repeats).map(|repeat| rows.iter().map(|row| side(row).log_times[repeat]).mean()).collect()
}
