//! A comparison as a gate.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Comparison, RowChange, Significance};
use crate::gate::verdict::GateFinding;
use crate::gate::{GateVerdict, Tolerance, soundness};
use crate::record::Run;
use crate::text::counted;
use crate::verdict::Outcome;

impl Comparison {
    /// Everything but speed that a reader of the table should know.
    pub fn caveats(&self) -> Vec<GateFinding> {
        let mut findings = self.findings.clone();
        if !self.lacking.is_empty() {
            let rule = "every case of the old side";
            findings.push(GateFinding::listing(Outcome::Missed, rule, self.lacking.clone()));
        }
        if self.only_new > 0 {
            let found = format!("{} only there", counted(self.only_new, "figure"));
            findings.push(GateFinding::new(Outcome::Noted, "new side", found));
        }
        findings
    }

    /// Without a tolerance only wrong data fails, provided that there was something to compare.
    pub fn outcome_without_gate(&self) -> Result<Outcome> {
        if self.findings.iter().any(|finding| finding.outcome == Outcome::WrongData) {
            return Ok(Outcome::WrongData);
        }
        ensure!(
            !self.sweeps.is_empty(),
            "the two sides share no timed case; run both with the same collective, type and sizes"
        );
        Ok(Outcome::Passed)
    }

    /// The estimate decides. Were a loss excused as noise, a noisier run would pass more easily.
    pub fn verdict(&self, tolerance: Tolerance) -> GateVerdict {
        let rule = format!("at most {tolerance} slower");
        let rows = self.rows().sorted_by(|a, b| a.change.estimate.total_cmp(&b.change.estimate));
        let rows = rows.collect_vec();
        let misses = rows.iter().filter(|row| !tolerance.allows(row.change.estimate));
        let misses = misses.map(|row| describe(row)).collect_vec();
        let speed = match rows.first() {
            None => GateFinding::new(Outcome::Missed, rule, "the two sides share no case"),
            Some(worst) if misses.is_empty() => GateFinding::new(
                Outcome::Passed,
                rule,
                format!("at worst {:+.2}% ({})", worst.change.estimate * 100.0, worst.row),
            ),
            Some(_) => GateFinding::listing(Outcome::Missed, rule, misses),
        };
        GateVerdict::new([speed].into_iter().chain(self.caveats()).collect(), true)
    }
}

fn describe(row: &RowChange) -> String {
    let doubt = match row.change.reading() {
        Significance::Noise | Significance::Unknown => "; more repeats would tell if this is noise",
        Significance::Slower | Significance::Faster => "",
    };
    format!("{:+.2}% ({}{doubt})", row.change.estimate * 100.0, row.row)
}

pub(super) fn setup_findings(old: &[Run], new: &[Run]) -> Vec<GateFinding> {
    let ranks = |runs: &[Run]| runs.iter().map(|run| run.setup.ranks).collect::<BTreeSet<_>>();
    let spell = |ranks: &BTreeSet<Option<u32>>| {
        ranks
            .iter()
            .map(|ranks| ranks.map_or("not stated".into(), |it| it.to_string()))
            .join(" or ")
    };
    let (old_ranks, new_ranks) = (ranks(old), ranks(new));
    let mut findings = Vec::new();
    if old_ranks != new_ranks || old_ranks.contains(&None) {
        let found = format!("it was {} and is {}", spell(&old_ranks), spell(&new_ranks));
        findings.push(GateFinding::new(Outcome::Missed, "the same rank count", found));
    }
    let alike =
        |run: &Run| old.iter().find(|old| old.setup.ranks == run.setup.ranks).or(old.first());
    let notes =
        new.iter().filter_map(|run| Some(soundness::differences(&alike(run)?.setup, &run.setup)));
    findings.extend(
        notes.flatten().unique().map(|note| GateFinding::new(Outcome::Noted, "set-up", note)),
    );
    findings
}
