//! A comparison as a gate: the old side is the baseline, and the new side's repeats count as one run.

use anyhow::{Result, ensure};

use super::Comparison;
use super::Significance::{Noise, Unknown};
use crate::gate::baseline::{DIFFERENCE, SAME_SETUP};
use crate::gate::{GateFinding, GateVerdict, Tolerance, validity};
use crate::verdict::Outcome;

impl Comparison {
    /// The estimate decides. Were a loss excused as noise, a noisier run would pass more easily.
    pub fn verdict(&self, tolerance: Tolerance) -> GateVerdict {
        let mut baseline = self.baseline.clone().with_tolerance(tolerance);
        let mut findings = self.defects.clone();
        for new in &self.new {
            let of_groups = validity::every_group(&new.setup, &new.tally);
            let judged = baseline.judge(&new.setup, &new.tally).into_iter().chain(of_groups);
            // The table has begun with the differences.
            let judged = judged.filter(|finding| finding.rule != DIFFERENCE);
            findings.extend(judged.map(|finding| finding.of_run(&new.name)));
        }
        findings.extend(baseline.unanswered());
        let losses = self.rows().filter(|row| !tolerance.allows(row.change.estimate));
        let mut significances = losses.map(|row| row.change.significance()).peekable();
        let is_comparable = findings.iter().all(|finding| finding.rule != SAME_SETUP);
        let has_loss = is_comparable && significances.peek().is_some();
        if has_loss && significances.all(|it| matches!(it, Noise | Unknown)) {
            let found = "more repeats would tell if this is noise";
            findings.push(GateFinding::new(Outcome::Noted, "the loss", found));
        }
        GateVerdict::new(findings, true)
    }

    /// Everything but speed that a reader of the table should know.
    pub fn caveats(&self) -> Vec<GateFinding> {
        let verdict = self.verdict(Tolerance::ANY_LOSS);
        let is_news = |it: &&GateFinding| it.outcome != Outcome::Passed;
        verdict.findings().iter().filter(is_news).cloned().collect()
    }

    /// Without a tolerance only wrong data fails, provided that there was something to compare.
    pub fn outcome_without_gate(&self) -> Result<Outcome> {
        if self.defects.iter().any(|finding| finding.outcome == Outcome::WrongData) {
            return Ok(Outcome::WrongData);
        }
        ensure!(
            !self.sweeps.is_empty(),
            "the two sides share no timed case; run both with the same collective, type and sizes"
        );
        Ok(Outcome::Passed)
    }
}
