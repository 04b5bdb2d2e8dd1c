//! What a gate found.

use std::fmt::Display;

use itertools::Itertools;

use crate::failure::Status;
use crate::text::{counted, printable};
use crate::verdict::{Outcome, decide};

/// One rule, held against one run.
#[derive(Clone, Debug, PartialEq)]
pub struct GateFinding {
    pub outcome: Outcome,
    /// Empty for a live run, and for what concerns all runs.
    pub run: String,
    /// With its limit.
    pub rule: String,
    /// The deciding result, or why there is none.
    pub found: String,
    /// The other rows that fail, worst first.
    pub others: Vec<String>,
}

impl GateFinding {
    pub fn new(outcome: Outcome, rule: impl Display, found: impl Display) -> Self {
        let rule = printable(&rule.to_string());
        let found = printable(&found.to_string());
        Self { outcome, run: String::new(), rule, found, others: Vec::new() }
    }

    /// `rows` are the worst first. Nothing, if there are none.
    pub fn listing(
        outcome: Outcome,
        rule: impl Display,
        mut rows: impl Iterator<Item = String>,
    ) -> Option<Self> {
        let first = Self::new(outcome, rule, rows.next()?);
        Some(Self { others: rows.map(|row| printable(&row)).collect(), ..first })
    }

    pub fn of_run(self, run: &str) -> Self {
        Self { run: printable(run), ..self }
    }

    pub fn fails(&self) -> bool {
        self.outcome.fails()
    }

    /// The deciding result, and how many more fail.
    pub fn summary(&self) -> String {
        match self.others.len() {
            0 => self.found.clone(),
            more => format!("{}, and {more} more", self.found),
        }
    }

    pub fn sentence(&self) -> String {
        let run = if self.run.is_empty() { String::new() } else { format!("{}: ", self.run) };
        format!("{run}{}: {}", self.rule, self.summary())
    }
}

#[derive(Clone, Debug)]
pub struct GateVerdict {
    findings: Vec<GateFinding>,
    has_rules: bool,
}

impl GateVerdict {
    const MOST_LINES: usize = 40;

    pub fn new(mut findings: Vec<GateFinding>, has_rules: bool) -> Self {
        findings.sort_by_key(|finding| finding.outcome);
        Self { findings, has_rules }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.findings.iter().map(|finding| finding.outcome)
    }

    pub fn passed(&self) -> bool {
        decide(self.outcomes()) == Status::Passed
    }

    pub fn has_rules(&self) -> bool {
        self.has_rules
    }

    /// The gravest first.
    pub fn findings(&self) -> &[GateFinding] {
        &self.findings
    }

    pub fn has_several_runs(&self) -> bool {
        !self.findings.iter().map(|finding| &finding.run).filter(|run| !run.is_empty()).all_equal()
    }

    pub fn headline(&self) -> String {
        let judged = self.findings.iter().filter(|finding| finding.outcome != Outcome::Noted);
        let checks = counted(judged.count(), "check");
        let failed = self.findings.iter().filter(|finding| finding.fails()).count();
        match decide(self.outcomes()) {
            Status::Passed if self.has_rules => format!("Gate passed: {checks}"),
            Status::Passed => format!("Passed {checks}; no limit for speed was set"),
            Status::WrongData => format!("Wrong data: {failed} of {checks} failed"),
            _ => format!("Gate missed: {failed} of {checks} failed"),
        }
    }

    /// The headline, then the gravest findings under the names of their runs.
    pub fn lines(&self) -> Vec<String> {
        let (shown, rest) = self.findings.split_at(self.findings.len().min(Self::MOST_LINES));
        let mut lines = vec![self.headline()];
        let runs = shown.iter().map(|finding| &finding.run).unique();
        for run in runs {
            let indent = if run.is_empty() { "" } else { "  " };
            if !run.is_empty() {
                lines.push(format!("{run}:"));
            }
            for it in shown.iter().filter(|finding| finding.run == *run) {
                lines.push(format!(
                    "{indent}{:5} {}: {}",
                    it.outcome.word(),
                    it.rule,
                    it.summary()
                ));
            }
        }
        if !rest.is_empty() {
            let counts = rest.iter().map(|finding| finding.outcome.word()).dedup_with_count();
            let counts = counts.map(|(count, word)| format!("{count} {word}")).join(", ");
            lines.push(format!("and more: {counts}"));
        }
        lines
    }
}
