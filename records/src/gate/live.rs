//! Judging a benchmark while it runs, with the engine that judges files.

use anyhow::Result;

use super::tally::Tally;
use super::{Gate, GateSpec, GateVerdict};
use crate::failure::{Failure, Status};
use crate::record::{End, Record, Setup};
use crate::text::counted;
use crate::verdict::{Outcome, decide};

/// What the footer of a table, or of a whole run, says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub records: u64,
    pub failed_checks: u64,
    busbw_sum: f64,
    /// Whether the average meets `NCCL_TESTS_MIN_BW`, if that is set.
    pub is_fast_enough: Option<bool>,
}

impl Totals {
    pub fn average_busbw(&self) -> f64 {
        self.busbw_sum / self.records.max(1) as f64
    }

    pub fn is_data_right(&self) -> bool {
        self.failed_checks == 0
    }
}

pub struct LiveVerdict {
    pub totals: Totals,
    pub end: End,
    /// Missing if the run passed.
    pub failure: Option<Failure>,
    /// What to say of a pass. Empty after a failure, and where no gate was asked for.
    pub pass_lines: Vec<String>,
}

pub struct LiveJudge {
    gate: Gate,
    setup: Setup,
    tally: Tally,
    table: Totals,
    run: Totals,
    /// Why the run was refused before it began.
    foregone: Option<GateVerdict>,
}

impl LiveJudge {
    /// `collective` is the run's, if it has only one.
    pub fn prepare(spec: &GateSpec, collective: Option<&str>, setup: Setup) -> Result<Self> {
        let gate = Gate::prepare(spec, collective)?;
        let (tally, table, run, foregone) = Default::default();
        Ok(Self { gate, setup, tally, table, run, foregone })
    }

    /// Fails if the gate would miss even with the best results that the planned rows could have.
    pub fn require_attainable(
        &mut self,
        best: impl Iterator<Item = Record>,
    ) -> Result<(), Failure> {
        /// A longer plan is only judged by its results, rather than held in memory twice.
        const MOST_RECORDS: usize = 200_000;
        if !self.gate.engine.asks_anything() {
            return Ok(());
        }
        let best: Vec<_> = best.take(MOST_RECORDS).collect();
        let mut engine = self.gate.engine.clone();
        // Faults are injected to see what the run makes of them.
        let setup = Setup { injected: String::new(), ..self.setup.clone() };
        engine.judge_run("", &setup, &Tally::of(&best), End::Complete);
        let verdict = engine.conclude();
        if verdict.passed() || best.len() == MOST_RECORDS {
            return Ok(());
        }
        let misses = verdict.findings().iter().filter(|finding| finding.fails());
        let verdict = self.foregone.insert(GateVerdict::new(misses.cloned().collect(), true));
        let mut lines = verdict.lines();
        lines[0] = "Gate missed: this run could not pass, so nothing was measured".into();
        Err(Failure::new(Status::GateMissed, lines.join("\n")))
    }

    /// `shown_busbw` is the table's, which averages split groups. `failed_checks` counts the threads
    /// that found wrong data.
    pub fn observe(&mut self, record: &Record, shown_busbw: f64, failed_checks: u64) {
        self.tally.extend(std::slice::from_ref(record));
        for totals in [&mut self.table, &mut self.run] {
            totals.records += 1;
            totals.failed_checks += failed_checks;
            totals.busbw_sum += shown_busbw;
        }
    }

    /// Sums up the records since the last call, which are this collective's.
    pub fn end_table(&mut self, collective: &str) -> Totals {
        let is_fast_enough = self.gate.engine.meets_min_bw(collective, &self.setup, &self.tally);
        if self.run.is_fast_enough != Some(false) {
            self.run.is_fast_enough = is_fast_enough;
        }
        Totals { is_fast_enough, ..std::mem::take(&mut self.table) }
    }

    /// Gives the verdict, and whether the gate's JUnit and Markdown files could be written.
    pub fn end_run(self, cut_short: Option<Failure>) -> (LiveVerdict, Result<()>) {
        let Gate { mut engine, pages } = self.gate;
        let end = match &cut_short {
            Some(failure) => failure.end(),
            None if self.run.is_fast_enough == Some(false) => End::BelowMinBw,
            None => End::Complete,
        };
        // The rule for NCCL_TESTS_MIN_BW is among the engine's, and need not miss twice.
        let judged_end = if cut_short.is_some() { end } else { End::Complete };
        engine.judge_run("", &self.setup, &self.tally, judged_end);
        let gated = self.foregone.unwrap_or_else(|| engine.conclude());
        let pages_written = pages.write(&gated);

        let stop = cut_short.as_ref().map(|failure| Outcome::CutShort(failure.status));
        let status = decide(gated.outcomes().chain(stop));
        let failure = match status {
            Status::Passed => None,
            Status::WrongData => {
                let checks = counted(self.run.failed_checks as usize, "check");
                let then = cut_short.map(|it| format!(", and then: {}", it.headline()));
                Some(Failure::new(status, format!("{checks} failed{}", then.unwrap_or_default())))
            }
            _ => cut_short.or_else(|| Some(Failure::new(status, gated.lines().join("\n")))),
        };
        let is_announced = failure.is_none() && gated.has_rules();
        let pass_lines = if is_announced { gated.lines() } else { Vec::new() };
        (LiveVerdict { totals: self.run, end, failure, pass_lines }, pages_written)
    }
}
