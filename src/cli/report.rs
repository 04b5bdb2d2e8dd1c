use std::path::PathBuf;

use anyhow::Result;
use records::failure::{Status, usage};
use records::formats::overlap::{has_suffix, refuse_overwrites};
use records::gate::{Gate, GateSpec, unless_wrong_data};
use records::inputs::Inputs;
use records::scan::evidence::Evidence;
use records::scan::verdict::ScanVerdict;
use records::verdict::Outcome;

use super::check::announce;
use super::gate::GateOptions;
use super::inputs::InputOptions;
use super::plot::{PlotOptions, write};
use crate::render::report;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The page to write, ending in .html
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    options: PlotOptions,

    #[command(flatten)]
    inputs: InputOptions,

    #[command(flatten)]
    gate: GateOptions,
}

impl ReportArgs {
    pub fn run(self) -> Result<Status> {
        // Also keeps `-o *.log` from costing the first log.
        if !has_suffix(&self.output, &["html", "htm"]) {
            return Err(usage(format!("-o {} must end in .html", self.output.display())));
        }
        let inputs = Inputs::from(self.inputs);
        let gate = self.gate.spec();
        refuse_overwrites(
            inputs.paths().into_iter().chain(gate.inputs()),
            gate.outputs().into_iter().chain([self.output.as_path()]),
        )?;
        inputs.refuse_as_pages(&gate)?;
        let judged = judge(&inputs, &gate, &self.options);
        let page = match &judged {
            Ok((page, ..)) => page,
            // Or the page of an earlier pass would stand for this attempt.
            Err(error) => &report::render_failure(&format!("{error:#}")),
        };
        let written = write(&self.output, page.as_bytes());
        let (_, lines, outcomes) = judged?;
        unless_wrong_data(outcomes.iter().copied(), written)?;
        announce(&lines, outcomes)
    }
}

/// The page, the verdict in words, and its outcomes.
fn judge(
    inputs: &Inputs,
    gate: &GateSpec,
    options: &PlotOptions,
) -> Result<(String, Vec<String>, Vec<Outcome>)> {
    let (runs, results) = match inputs.read_with_scan() {
        Ok((runs, results)) => (Ok(runs), results),
        Err(error) => (Err(inputs.or_wrong_data(error)), None),
    };
    let evidence = results.as_ref().map(Evidence::of);
    let scan = evidence.as_ref().map(|evidence| (evidence, ScanVerdict::of(evidence)));
    let scan = scan.as_ref().map(|(evidence, verdict)| (*evidence, verdict));
    let mut lines = Vec::new();
    let mut outcomes = Vec::new();
    let page = if let (Some((evidence, verdict)), Ok([])) = (scan, runs.as_deref()) {
        if !gate.is_empty() || *options != PlotOptions::default() {
            return Err(usage(
                "gates and plot flags apply to runs, and this is a scan; drop them, or add a run's file",
            ));
        }
        report::render_scan(evidence, verdict)?
    } else {
        let (runs, gated) = Gate::prepare(gate, inputs.collective.as_deref())?.judge_saved(runs)?;
        lines.extend(gated.lines());
        outcomes.extend(gated.outcomes());
        report::render(&runs, &gated, options.spec(), scan)?
    };
    if let Some((_, verdict)) = scan {
        lines.extend(verdict.lines());
        outcomes.extend(verdict.outcomes());
    }
    Ok((page, lines, outcomes))
}
