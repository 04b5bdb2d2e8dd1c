//! What changed between two sets of runs, and what is only noise.

mod change;
mod judgement;
mod table;

use std::collections::BTreeMap;

use itertools::Itertools;
use statrs::statistics::Statistics;

pub use self::change::{Change, Significance};
use crate::gate::tally::{CaseStats, PlacedCase};
use crate::gate::{GateFinding, validity};
use crate::record::Run;

/// The chance that noise alone is called a change anywhere in a comparison. Half is shared out
/// among the rows and half among the sweeps.
const RISK: f64 = 0.05;

pub struct Comparison {
    pub sweeps: Vec<SweepChange>,
    /// Rows that the old side has and the new side lacks, or that have no time.
    lacking: Vec<String>,
    only_new: usize,
    /// What makes the two sides unfit to compare, and notes.
    findings: Vec<GateFinding>,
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
    log_times: Vec<f64>,
    busbw_gb_s: f64,
    /// Whether the repeats are cycles of one launch, which vary less than launches do.
    is_one_launch: bool,
}

impl Side {
    /// Each launch counts once; a lone launch counts once for each cycle.
    fn of(launches: &[Vec<CaseStats>]) -> Option<Self> {
        let merged = |cycles: &Vec<CaseStats>| cycles.iter().copied().reduce(CaseStats::merged);
        let repeats = match launches {
            [cycles] => cycles.clone(),
            _ => launches.iter().filter_map(merged).collect(),
        };
        let log_times = repeats.iter().map(|stats| Some(stats.time_us.mean()?.ln()));
        Some(Self {
            log_times: log_times.collect::<Option<_>>()?,
            busbw_gb_s: merged(&repeats)?.busbw_gb_s.mean()?,
            is_one_launch: launches.len() == 1,
        })
    }

    fn time_us(&self) -> f64 {
        (&self.log_times).mean().exp()
    }
}

/// The rank count is part of it only where a side has several.
type Key = (Option<u32>, PlacedCase);

fn launches_by_row(runs: &[Run], by_ranks: bool) -> BTreeMap<Key, Vec<Vec<CaseStats>>> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for run in runs {
        let cycles =
            run.records.iter().map(|record| (PlacedCase::of(record), CaseStats::of(record)));
        for (row, cycles) in cycles.filter(|(row, _)| row.moves_data()).into_group_map() {
            let ranks = if by_ranks { run.setup.ranks } else { None };
            rows.entry((ranks, row)).or_default().push(cycles);
        }
    }
    rows
}

impl Comparison {
    pub fn of(old_runs: &[Run], new_runs: &[Run]) -> Self {
        let mixes_ranks = |runs: &[Run]| !runs.iter().map(|run| run.setup.ranks).all_equal();
        let by_ranks = mixes_ranks(old_runs) || mixes_ranks(new_runs);
        let mut new_rows = launches_by_row(new_runs, by_ranks);
        let mut shared = Vec::new();
        let mut lacking = Vec::new();
        for (key, old) in launches_by_row(old_runs, by_ranks) {
            let sides = new_rows.remove(&key).map(|new| Side::of(&old).zip(Side::of(&new)));
            let (ranks, row) = key;
            match sides {
                Some(Some((old, new))) => shared.push((ranks, row, old, new)),
                Some(None) => lacking.push(format!("no time: {row}{}", at_ranks(ranks))),
                None => lacking.push(format!("missing: {row}{}", at_ranks(ranks))),
            }
        }
        let row_risk = RISK / 2.0 / shared.len() as f64;
        let mut sweeps = Vec::<(String, Vec<RowChange>)>::new();
        for (ranks, row, old, new) in shared {
            let name = format!("{}{}", row.case.sweep(), at_ranks(ranks));
            let change = Change::between(&old.log_times, &new.log_times, row_risk);
            let row = RowChange { row, old, new, change };
            match sweeps.last_mut() {
                Some((last, rows)) if *last == name => rows.push(row),
                _ => sweeps.push((name, vec![row])),
            }
        }
        let sweep_risk = RISK / 2.0 / sweeps.len() as f64;
        let sweeps = sweeps.into_iter().map(|(name, rows)| {
            let (old, new) = (over_rows(&rows, |row| &row.old), over_rows(&rows, |row| &row.new));
            SweepChange { name, overall: Change::between(&old, &new, sweep_risk), rows }
        });
        let mut findings = judgement::setup_findings(old_runs, new_runs);
        findings.extend([old_runs, new_runs].into_iter().flat_map(validity::named_defects));
        Self { sweeps: sweeps.collect(), lacking, only_new: new_rows.len(), findings }
    }

    pub fn rows(&self) -> impl Iterator<Item = &RowChange> + Clone {
        self.sweeps.iter().flat_map(|sweep| &sweep.rows)
    }
}

/// One mean for each repeat, since the rows of a launch rise and fall together.
fn over_rows(rows: &[RowChange], side: fn(&RowChange) -> &Side) -> Vec<f64> {
    let repeats = rows.iter().map(|row| side(row).log_times.len()).min().unwrap_or(0);
    (0..repeats).map(|repeat| rows.iter().map(|row| side(row).log_times[repeat]).mean()).collect()
}

fn at_ranks(ranks: Option<u32>) -> String {
    ranks.map_or_else(String::new, |ranks| format!(", {ranks} ranks"))
}
