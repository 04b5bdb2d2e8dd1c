use std::path::PathBuf;

use anyhow::Result;

use super::check::{Check, announce_lines};
use super::plot::write;
use crate::failure::{Status, usage};
use crate::formats::overlap::refuse_overwrites;
use crate::plot::PlotOptions;
use crate::report;
use crate::scan::evidence::Evidence;
use crate::scan::verdict::Verdict;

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
        let judged = self.judge();
        let page = match &judged {
            Ok((page, ..)) => page,
            // Or the page of an earlier pass would stand for this attempt.
            Err(error) => &report::render_failure(&format!("{error:#}")),
        };
        write(&self.output, page.as_bytes())?;
        let (_, lines, status) = judged?;
        announce_lines(&lines, status)
    }

    /// The page, the verdict in words, and its status.
    fn judge(&self) -> Result<(String, Vec<String>, Status)> {
        let (runs, survey) = match self.check.inputs.read_with_scan() {
            Ok((runs, survey)) => (Ok(runs), survey),
            Err(error) => (Err(error), None),
        };
        let evidence = survey.as_ref().map(Evidence::of);
        let scan = evidence.as_ref().map(|evidence| (evidence, Verdict::of(evidence)));
        if let Some((evidence, verdict)) =
            scan.as_ref().filter(|_| runs.as_ref().is_ok_and(Vec::is_empty))
        {
            let gate = &self.check.gate;
            let has_limits = !gate.min_busbw.is_empty() || !gate.max_latency.is_empty();
            if has_limits
                || !gate.inputs().is_empty()
                || !gate.outputs().is_empty()
                || self.options != PlotOptions::default()
            {
                return Err(usage(
                    "gates and plot flags apply to runs, and this is a scan; drop them, or add a run's file",
                ));
            }
            return Ok((
                report::render_scan(evidence, verdict)?,
                verdict.lines(),
                verdict.status(),
            ));
        }
        let (runs, gated) = self.check.judge(|| runs)?;
        let scan = scan.as_ref().map(|(evidence, verdict)| (*evidence, verdict));
        let page = report::render(&runs, &gated, self.options, scan)?;
        let lines =
            gated.lines().into_iter().chain(scan.into_iter().flat_map(|(_, it)| it.lines()));
        let status = match (gated.status(), scan.map(|(_, verdict)| verdict.status())) {
            (Status::WrongData, _) => Status::WrongData,
            (status, None | Some(Status::Passed)) | (_, Some(status)) => status,
        };
        Ok((page, lines.collect(), status))
    }
}
