//! A comparison as a gate.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Comparison;
use super::Significance::{Noise, Unknown};
use crate::gate::{GateFinding, GateVerdict, Tolerance, slowdown, validity};
use crate::record::Run;
use crate::text::counted;
use crate::verdict::Outcome;

impl Comparison {
    /// Everything but speed that a reader of the table should know.
    pub fn caveats(&self) -> Vec<GateFinding> {
        let mut findings = self.findings.clone();
        let lacking = self.lacking.iter().cloned();
        findings.extend(GateFinding::listing(
            Outcome::Missed,
            "every case of the old side",
            lacking,
        ));
        if self.only_new > 0 {
            let found = format!("{} only there", counted(self.only_new, "result"));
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
        let changes = self.rows().map(|row| (row.change.estimate, row));
        let speed = slowdown::judge(&rule, tolerance, changes, |estimate, row| {
            let is_unsure = matches!(row.change.significance(), Noise | Unknown);
            let may_be_noise = is_unsure && !tolerance.allows(estimate);
            let doubt =
                if may_be_noise { "; more repeats would tell if this is noise" } else { "" };
            format!("{:+.2}% ({}{doubt})", estimate * 100.0, row.row)
        });
        let unrelated = || GateFinding::new(Outcome::Missed, &rule, "the two sides share no case");
        GateVerdict::new([vec![speed.unwrap_or_else(unrelated)], self.caveats()].concat(), true)
    }
}

pub(super) fn setup_findings(old: &[Run], new: &[Run]) -> Vec<GateFinding> {
    let ranks = |runs: &[Run]| runs.iter().map(|run| run.setup.ranks).collect::<BTreeSet<_>>();
    let count = |ranks: &Option<u32>| ranks.map_or("not stated".into(), |it| it.to_string());
    let list = |ranks: &BTreeSet<_>| ranks.iter().map(count).join(" or ");
    let (old_ranks, new_ranks) = (ranks(old), ranks(new));
    let mut findings = Vec::new();
    if old_ranks != new_ranks || old_ranks.contains(&None) {
        let found = format!("it was {} and is {}", list(&old_ranks), list(&new_ranks));
        findings.push(GateFinding::new(Outcome::Missed, "the same rank count", found));
    }
    let alike =
        |run: &Run| old.iter().find(|old| old.setup.ranks == run.setup.ranks).or(old.first());
    let notes =
        new.iter().filter_map(|run| Some(validity::differences(&alike(run)?.setup, &run.setup)));
    findings.extend(
        notes.flatten().unique().map(|note| GateFinding::new(Outcome::Noted, "set-up", note)),
    );
    findings
}
