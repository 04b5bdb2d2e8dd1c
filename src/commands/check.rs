use std::io::Write;

use anyhow::Result;

use crate::failure::Status;
use crate::formats::Inputs;
use crate::formats::overlap::refuse_overwrites;
use crate::gate::{Gate, GateOptions, Verdict};
use crate::record::Run;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    pub(super) inputs: Inputs,

    #[command(flatten)]
    pub(super) gate: GateOptions,
}

impl Check {
    pub fn run(self) -> Result<Status> {
        let (_, verdict) = self.judge(|| self.inputs.read())?;
        announce(&verdict)
    }

    pub(super) fn judge(
        &self,
        read: impl FnOnce() -> Result<Vec<Run>>,
    ) -> Result<(Vec<Run>, Verdict)> {
        refuse_overwrites(self.inputs.paths(), self.gate.outputs())?;
        let mut gate = Gate::prepare_for(&self.gate, self.inputs.collective.as_deref())?;
        match read() {
            Ok(runs) => {
                gate.judge_saved(&runs);
                Ok((runs, gate.conclude()?))
            }
            Err(error) => {
                gate.conclude_without_results(&format!("{error:#}"))?;
                Err(error)
            }
        }
    }
}

pub(super) fn announce(verdict: &Verdict) -> Result<Status> {
    announce_lines(&verdict.lines(), verdict.status())
}

pub(super) fn announce_lines(lines: &[String], status: Status) -> Result<Status> {
    let written = writeln!(std::io::stdout(), "{}", lines.join("\n"));
    // A closed pipe must not hide a miss.
    if status == Status::Passed {
        written?;
    }
    Ok(status)
}
