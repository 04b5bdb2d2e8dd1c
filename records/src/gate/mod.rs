//! Judging runs against limits and baselines, live or from files.

mod baseline;
mod junit;
pub mod live;
mod markdown;
pub mod quantity;
mod rule;
mod rule_file;
mod sizes;
pub(crate) mod slowdown;
mod spec;
pub mod tally;
pub(crate) mod validity;
mod verdict;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;

use self::baseline::Baseline;
pub use self::quantity::Tolerance;
pub use self::rule::Rule;
use self::rule_file::RuleFile;
pub use self::spec::GateSpec;
use self::tally::Tally;
pub use self::verdict::{GateFinding, GateVerdict};
use crate::failure::usage;
use crate::formats::destination::create_keeping_old;
use crate::formats::overlap::refuse_overwrites;
use crate::record::{End, Run, Setup, run_names};
use crate::text::counted;
use crate::verdict::Outcome;

#[derive(Default)]
pub struct Gate {
    rules: Vec<Rule>,
    /// For each rule, whether some run was in its scope.
    applied: Vec<bool>,
    require_checked_data: bool,
    baseline: Option<Baseline>,
    pages: Vec<Page>,
    findings: Vec<GateFinding>,
}

struct Page {
    path: PathBuf,
    file: File,
    render: fn(&GateVerdict) -> String,
}

impl Gate {
    /// Reads the rules and the baseline and creates the outputs, so that no mistake costs a run.
    /// `collective` stands in where the baseline is an old log that names none.
    pub fn prepare(spec: &GateSpec, collective: Option<&str>) -> Result<Self> {
        Self::open(spec, collective).map_err(|error| usage(format!("{error:#}")))
    }

    fn open(spec: &GateSpec, collective: Option<&str>) -> Result<Self> {
        refuse_overwrites(spec.inputs(), spec.outputs())?;
        let mut gate = Self::default();
        // First, so that no page of an earlier pass outlives a mistake in the rules.
        let renderers = [junit::render, markdown::render];
        for (path, render) in [&spec.junit, &spec.markdown].into_iter().zip(renderers) {
            if let Some(path) = path {
                let file = create_keeping_old(path)?;
                gate.pages.push(Page { path: path.clone(), file, render });
            }
        }
        gate.rules.extend(spec.rules.iter().cloned());
        for path in &spec.rule_files {
            let file = RuleFile::read(path)?;
            gate.rules.extend(file.rules);
            gate.require_checked_data |= file.require_checked_data;
        }
        gate.applied = vec![false; gate.rules.len()];
        if !spec.baselines.is_empty() {
            gate.baseline = Some(Baseline::read(&spec.baselines, spec.tolerance, collective)?);
        }
        Ok(gate)
    }

    /// Judges runs from files, each by itself. If they could not be read, the pages say why.
    pub fn judge_saved(mut self, runs: Result<Vec<Run>>) -> Result<(Vec<Run>, GateVerdict)> {
        let runs = match runs {
            Ok(runs) => runs,
            Err(error) => {
                let why = format!("{error:#}");
                self.findings.push(GateFinding::new(Outcome::Missed, "results to judge", why));
                let (_, pages_written) = self.publish();
                return pages_written.and(Err(error));
            }
        };
        for (run, name) in runs.iter().zip(run_names(&runs)) {
            self.judge_run(&name, &run.setup, &Tally::of(&run.records), run.end);
        }
        let (verdict, pages_written) = self.conclude();
        pages_written.map(|()| (runs, verdict))
    }

    fn has_rules(&self) -> bool {
        !self.rules.is_empty() || self.baseline.is_some()
    }

    fn judge_run(&mut self, name: &str, setup: &Setup, tally: &Tally, end: End) {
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
            if setup.shared_device == Some(true) {
                let found = "ranks shared a GPU, so these results do not measure the interconnect";
                findings.push(GateFinding::new(Outcome::Noted, "set-up", found));
            }
        }
        self.findings.extend(findings.into_iter().map(|finding| finding.of_run(name)));
    }

    fn apply_rules(&mut self, collective: &str, setup: &Setup, tally: &Tally) -> Vec<GateFinding> {
        let mut findings = Vec::new();
        for (rule, applied) in self.rules.iter().zip(&mut self.applied) {
            let finding = rule.judge(collective, setup, tally);
            *applied |= finding.is_some();
            findings.extend(finding);
        }
        if findings.is_empty() && !self.rules.is_empty() {
            // A node that came up with seven of its eight GPUs must not slip past `ranks = 8`,
            // nor a log that names no collective past `collective = "all_reduce"`.
            let was_meant = collectives::by_name(collective).is_none()
                || self.rules.iter().any(|rule| rule.scope.covers_collective(collective));
            let facts = [
                Some(collective.into()),
                Some(tally.rows.keys().map(|row| row.case.datatype.name()).unique().join(" ")),
                setup.ranks.map(|ranks| counted(ranks as usize, "rank")),
                setup.nodes.map(|nodes| counted(nodes as usize, "node")),
                setup.device.clone(),
            ];
            let outcome = if was_meant { Outcome::Missed } else { Outcome::Noted };
            let found = format!("none is for {}", facts.iter().flatten().join(", "));
            findings.push(GateFinding::new(outcome, "a rule for the run", found));
        }
        findings
    }

    /// Gives the verdict, and whether the pages that the spec asked for could be written.
    fn conclude(mut self) -> (GateVerdict, Result<()>) {
        // A rule that judged no run misses, and so do optional rules if no rule judged any.
        let nothing_applied = !self.applied.contains(&true);
        let idle = self.rules.iter().zip(&self.applied).filter(|(_, applied)| !**applied);
        for (rule, _) in idle.filter(|(rule, _)| !rule.optional || nothing_applied) {
            self.findings.push(GateFinding::new(Outcome::Missed, rule, "no row matches"));
        }
        self.findings.extend(self.baseline.as_ref().and_then(Baseline::unanswered));
        self.publish()
    }

    fn publish(mut self) -> (GateVerdict, Result<()>) {
        let has_rules = self.has_rules();
        let verdict = GateVerdict::new(self.findings, has_rules);
        let written = self.pages.iter_mut().try_for_each(|Page { path, file, render }| {
            let page = render(&verdict);
            file.write_all(page.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))
        });
        (verdict, written)
    }
}
