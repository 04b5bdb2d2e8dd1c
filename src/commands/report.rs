use std::path::PathBuf;

use anyhow::Result;

use super::check::{Check, announce};
use super::plot::write;
use crate::failure::{Status, usage};
use crate::formats::overlap::refuse_overwrites;
use crate::plot::PlotOptions;
use crate::report;

#[derive(clap::Args)]
pub struct Report {
    /// The page to write, ending in .html
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    options: PlotOptions,

    #[command(flatten)]
    check: Check,
}

impl Report {
    pub fn run(self) -> Result<Status> {
        // Also keeps `-o *.log` from costing the first log.
        let suffix = self.output.extension().unwrap_or_default().to_ascii_lowercase();
        if suffix != "html" && suffix != "htm" {
            return Err(usage(format!("-o {} must end in .html", self.output.display())));
        }
        let Check { inputs, gate } = &self.check;
        refuse_overwrites(
            inputs.paths().iter().map(PathBuf::as_path).chain(gate.inputs()),
            gate.outputs().into_iter().chain([self.output.as_path()]),
        )?;
        let judged = self.check.judge();
        let page = match &judged {
            Ok((runs, verdict)) => report::render(runs, verdict, self.options)?,
            // Or the page of an earlier pass would stand for this attempt.
            Err(error) => report::render_failure(&format!("{error:#}")),
        };
        write(&self.output, page.as_bytes())?;
        announce(&judged?.1)
    }
}
