//! Judging a benchmark while it runs.

use anyhow::Result;

use super::tally::Tally;
use super::{Gate, GateSpec};
use crate::failure::{Failure, Status};
use crate::record::{End, Record, Setup};
use crate::text::counted;
use crate::verdict::{Outcome, decide};

/// As in nccl-tests, an average may be this much of `NCCL_TESTS_MIN_BW` and still pass.
const SHARE_OF_MIN_BW: f64 = 0.9;

/// What the footer of a table, or of a whole run, says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub records: u64,
    pub failed_checks: u64,
    busbw_sum: f64,
    min_bw: Option<f64>,
}

impl Totals {
    pub fn average_busbw(&self) -> f64 {
        self.busbw_sum / self.records.max(1) as f64
    }

    pub fn is_data_right(&self) -> bool {
        self.failed_checks == 0
    }

    /// Whether the average meets `NCCL_TESTS_MIN_BW`, if that is set.
    pub fn is_fast_enough(&self) -> Option<bool> {
        self.min_bw.map(|least| self.average_busbw() >= SHARE_OF_MIN_BW * least)
    }
}

pub struct LiveVerdict {
    pub totals: Totals,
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
    /// How the last table to miss `NCCL_TESTS_MIN_BW` missed it.
    low_average: Option<String>,
}

impl LiveJudge {
    /// `collective` is the run's, if it has only one. `min_bw` is `NCCL_TESTS_MIN_BW`.
    pub fn prepare(
        spec: &GateSpec,
        collective: Option<&str>,
        setup: Setup,
        min_bw: Option<f64>,
    ) -> Result<Self> {
        let totals = Totals { min_bw, ..Totals::default() };
        let gate = Gate::prepare(spec, collective)?;
        Ok(Self {
            gate,
            setup,
            tally: Tally::default(),
            table: totals,
            run: totals,
            low_average: None,
        })
    }

    /// `failed_checks` counts the threads that found wrong data.
    pub fn observe(&mut self, record: &Record, failed_checks: u64) {
        self.tally.extend(std::slice::from_ref(record));
        for totals in [&mut self.table, &mut self.run] {
            totals.records += 1;
            totals.failed_checks += failed_checks;
            totals.busbw_sum += record.busbw_gb_s;
        }
    }

    /// Judges the records since the last call, which are one collective's.
    pub fn end_table(&mut self) -> Totals {
        let table = self.table;
        self.table = Totals { min_bw: table.min_bw, ..Totals::default() };
        if let (Some(false), Some(least)) = (table.is_fast_enough(), table.min_bw) {
            self.low_average = Some(format!(
                "the average of {:.2} GB/s is under 90% of NCCL_TESTS_MIN_BW={least}",
                table.average_busbw()
            ));
        }
        table
    }

    /// Gives the verdict, and whether the gate's JUnit and Markdown files could be written.
    pub fn end_run(mut self, cut_short: Option<Failure>) -> (LiveVerdict, Result<()>) {
        let end = cut_short.as_ref().map_or(End::Complete, |failure| failure.status.end());
        self.gate.judge_run("", &self.setup, &self.tally, end);
        let (gated, pages_written) = self.gate.conclude();

        let mut outcomes: Vec<_> = gated.outcomes().collect();
        outcomes.extend(cut_short.as_ref().map(|failure| Outcome::CutShort(failure.status)));
        if !self.run.is_data_right() {
            outcomes.push(Outcome::WrongData);
        }
        if self.low_average.is_some() {
            outcomes.push(Outcome::Missed);
        }

        let mut pass_lines = Vec::new();
        let failure = match decide(outcomes) {
            _ if cut_short.is_some() => cut_short,
            Status::Passed => {
                if gated.has_rules() {
                    pass_lines = gated.lines();
                }
                None
            }
            status @ Status::WrongData => {
                let checks = counted(self.run.failed_checks as usize, "check");
                Some(Failure::new(status, format!("{checks} failed")))
            }
            status => {
                let mut lines = if gated.passed() { Vec::new() } else { gated.lines() };
                lines.extend(self.low_average);
                Some(Failure::new(status, lines.join("\n")))
            }
        };
        (LiveVerdict { totals: self.run, failure, pass_lines }, pages_written)
    }
}
