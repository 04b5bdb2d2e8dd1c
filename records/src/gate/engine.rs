//! The one engine that turns runs and rules into a verdict, live or from files.

use anyhow::Result;
use itertools::Itertools;

use super::baseline::Baseline;
use super::rule::{Origin, Rule};
use super::rule_file::RuleFile;
use super::tally::Tally;
use super::{GateFinding, GateSpec, GateVerdict, validity};
use crate::record::{End, Setup};
use crate::text::counted;
use crate::verdict::Outcome;

#[derive(Clone, Default)]
pub struct Engine {
    rules: Vec<Rule>,
    /// For each rule, whether some run was in its scope.
    applied: Vec<bool>,
    require_checked_data: bool,
    baseline: Option<Baseline>,
    findings: Vec<GateFinding>,
}

impl Engine {
    /// `collective` stands in where the baseline is an old log that names none.
    pub fn read(spec: &GateSpec, collective: Option<&str>) -> Result<Self> {
        let mut engine = Self { rules: spec.rules.clone(), ..Self::default() };
        for path in &spec.rule_files {
            let file = RuleFile::read(path)?;
            engine.rules.extend(file.rules);
            engine.require_checked_data |= file.require_checked_data;
        }
        engine.applied = vec![false; engine.rules.len()];
        if !spec.baselines.is_empty() {
            engine.baseline = Some(Baseline::read(&spec.baselines, spec.tolerance, collective)?);
        }
        Ok(engine)
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty() || self.baseline.is_some()
    }

    pub fn asks_anything(&self) -> bool {
        self.has_rules() || self.require_checked_data
    }

    /// Whether a collective of a run meets `NCCL_TESTS_MIN_BW`, if that is set.
    pub fn meets_min_bw(&self, collective: &str, setup: &Setup, tally: &Tally) -> Option<bool> {
        let rule = self.rules.iter().find(|rule| rule.origin == Origin::MinBwVariable)?;
        Some(!rule.judge(collective, setup, tally)?.fails())
    }

    pub fn judge_run(&mut self, name: &str, setup: &Setup, tally: &Tally, end: End) {
        let mut findings = Vec::new();
        for collective in tally.rows.keys().map(|row| &row.case.collective).dedup() {
            findings.extend(self.apply_rules(collective, setup, tally));
        }
        findings.push(validity::completeness(tally, end));
        if !tally.rows.is_empty() {
            if end != End::WrongData {
                findings.push(validity::data(tally, self.require_checked_data));
            }
            findings.extend(self.baseline.iter_mut().flat_map(|it| it.judge(setup, tally)));
        }
        if self.has_rules() {
            findings.extend(validity::injected_faults(setup));
            findings.extend(validity::every_group(setup, tally));
        }
        findings.extend(validity::notes(setup, self.has_rules()));
        self.findings.extend(findings.into_iter().map(|finding| finding.of_run(name)));
    }

    fn apply_rules(&mut self, collective: &str, setup: &Setup, tally: &Tally) -> Vec<GateFinding> {
        let (mut findings, mut fitting, mut unfitting) = (Vec::new(), Vec::new(), Vec::new());
        for (rule, applied) in self.rules.iter().zip(&mut self.applied) {
            match rule.judge(collective, setup, tally) {
                Some(finding) => {
                    *applied = true;
                    findings.push(finding);
                    fitting.push(&rule.scope);
                }
                None => unfitting.push(&rule.scope),
            }
        }
        // A node that came up with seven of its eight GPUs must not slip past `ranks = 8`. So a rule
        // for its collective that does not fit is excused only by one that does, and that is as
        // particular about what kept the first from fitting. A broader rule excuses nothing.
        // Nor may a log that names no collective slip past `collective = "all_reduce"`.
        let is_unnamed = collectives::by_name(collective).is_none();
        let is_evaded = unfitting.iter().any(|scope| match scope.covers_collective(collective) {
            true => !fitting.iter().any(|other| other.takes_the_place_of(scope, setup)),
            false => is_unnamed,
        });
        if is_evaded || (findings.is_empty() && !self.rules.is_empty()) {
            let outcome = if is_evaded { Outcome::Missed } else { Outcome::Noted };
            let found = format!("none is for {}", describe(collective, setup, tally));
            findings.push(GateFinding::new(outcome, "a rule for the run", found));
        }
        findings
    }

    pub fn conclude(mut self) -> GateVerdict {
        // A rule that judged no run misses, and so do optional rules if no file's rule judged any.
        let rules = || self.rules.iter().zip(&self.applied);
        let has_file_applied =
            rules().any(|(rule, &applied)| applied && rule.origin == Origin::File);
        for (rule, _) in rules().filter(|(_, applied)| !**applied) {
            if !rule.optional || !has_file_applied {
                self.findings.push(GateFinding::new(Outcome::Missed, rule, "no row matches"));
            }
        }
        self.findings.extend(self.baseline.as_ref().and_then(Baseline::unanswered));
        let has_rules = self.has_rules();
        GateVerdict::new(self.findings, has_rules)
    }
}

fn describe(collective: &str, setup: &Setup, tally: &Tally) -> String {
    let facts = [
        Some(collective.into()),
        Some(tally.rows.keys().map(|row| row.case.datatype.name()).unique().join(" ")),
        setup.ranks.map(|ranks| counted(ranks as usize, "rank")),
        setup.nodes.map(|nodes| counted(nodes as usize, "node")),
        setup.device.clone(),
    ];
    facts.iter().flatten().join(", ")
}
