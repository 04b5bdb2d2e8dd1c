//! `busbw check`.

use anyhow::Result;
use records::failure::Status;
use records::gate::Gate;
use records::inputs::Inputs;
use records::text::print;
use records::verdict::{Outcome, decide};

use super::gate::GateOptions;
use super::inputs::InputOptions;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    inputs: InputOptions,

    #[command(flatten)]
    gate: GateOptions,
}

impl Check {
    pub fn run(self) -> Result<Status> {
        let inputs = Inputs::from(self.inputs);
        let spec = self.gate.spec();
        inputs.refuse_as_pages(&spec)?;
        let gate = Gate::prepare(&spec, inputs.collective.as_deref())?;
        let (_, verdict) =
            gate.judge_saved(inputs.read().map_err(|it| inputs.or_wrong_data(it)))?;
        announce(&verdict.lines(), verdict.outcomes())
    }
}

pub(super) fn announce(
    lines: &[String],
    outcomes: impl IntoIterator<Item = Outcome>,
) -> Result<Status> {
    let status = decide(outcomes);
    let written = print(&(lines.join("\n") + "\n"));
    // A closed pipe must not hide a miss.
    if status == Status::Passed {
        written?;
    }
    Ok(status)
}
