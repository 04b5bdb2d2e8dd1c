//! The flags that set gates, for a live run and for saved results alike.

use std::path::PathBuf;

use records::gate::{GateSpec, Rule, Tolerance};

const HEADING: &str = "Gates (a miss exits 4)";

#[derive(clap::Args, Clone, Debug, Default)]
pub struct GateOptions {
    /// Least busbw in GB/s: 400@8G at a size, 400@1G..8G over a range, 150 for the average. May repeat
    #[arg(long, help_heading = HEADING, value_name = "GB/S[@SIZES]", value_parser = Rule::min_busbw)]
    pub min_busbw: Vec<Rule>,

    /// Longest time: 30us@8 at a size, 50us@8..64K over a range, 2ms for the average. May repeat
    #[arg(long, help_heading = HEADING, value_name = "TIME[@SIZES]", value_parser = Rule::max_latency)]
    pub max_latency: Vec<Rule>,

    /// A log, CSV or JSON file, or a folder of them, to keep up with, case by case. May repeat
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    pub baseline: Vec<PathBuf>,

    /// How much of the baseline's speed a case may lose [default: 5%]
    #[arg(long, help_heading = HEADING, value_name = "PERCENT", requires = "baseline")]
    pub tolerance: Option<Tolerance>,

    /// A TOML file of rules by collective, type, size, rank count and device. May repeat
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    pub gate: Vec<PathBuf>,

    /// Write the verdict as JUnit XML
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    pub junit: Option<PathBuf>,

    /// Write the verdict as Markdown
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
}

impl GateOptions {
    pub fn spec(&self) -> GateSpec {
        GateSpec {
            rules: [&self.min_busbw[..], &self.max_latency].concat(),
            rule_files: self.gate.clone(),
            baselines: self.baseline.clone(),
            tolerance: self.tolerance.unwrap_or_default(),
            junit: self.junit.clone(),
            markdown: self.markdown.clone(),
        }
    }
}
