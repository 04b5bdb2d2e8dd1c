use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use records::compare::Comparison;
use records::failure::Status;
use records::gate::Tolerance;
use records::gate::verdict::Outcome;
use records::inputs::Inputs;

use super::check::announce;
use super::inputs::known_collective;

#[derive(clap::Args)]
#[command(override_usage = "busbw compare [OPTIONS] OLD NEW\n       \
                            busbw compare [OPTIONS] --old FILE... --new FILE...")]
pub struct Compare {
    /// Results from before; several runs in the file are repeats. - is standard input
    #[arg(value_name = "OLD", required_unless_present_any = ["old", "new"], requires = "new_file")]
    old_file: Option<PathBuf>,

    /// Results from after
    #[arg(value_name = "NEW")]
    new_file: Option<PathBuf>,

    /// Several files of repeats, in place of OLD
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "new", conflicts_with = "old_file")]
    old: Vec<PathBuf>,

    /// Several files of repeats, in place of NEW
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "old", conflicts_with = "old_file")]
    new: Vec<PathBuf>,

    /// Exit 4 if a case loses more than this of its speed, such as 5%
    #[arg(long, value_name = "PERCENT")]
    tolerance: Option<Tolerance>,

    /// The collective of logs that do not name theirs, such as all_reduce
    #[arg(long, value_name = "NAME", value_parser = known_collective)]
    collective: Option<String>,
}

impl Compare {
    pub fn run(self) -> Result<Status> {
        let read = |one: Option<PathBuf>, many: Vec<PathBuf>| {
            let files = one.into_iter().chain(many).collect();
            Inputs { files, collective: self.collective.clone() }.read()
        };
        let (old, new) = (read(self.old_file, self.old)?, read(self.new_file, self.new)?);
        let comparison = Comparison::of(&old, &new);
        let mut out = std::io::stdout();
        let written = out.write_all(comparison.to_string().as_bytes());
        if let Some(tolerance) = self.tolerance {
            let verdict = comparison.verdict(tolerance);
            return announce(&verdict.lines(), verdict.status());
        }
        written?;
        let caveats = comparison.caveats();
        for caveat in &caveats {
            writeln!(out, "Note: {}", caveat.sentence())?;
        }
        if caveats.iter().any(|caveat| caveat.outcome == Outcome::WrongData) {
            return Ok(Status::WrongData);
        }
        ensure!(
            !comparison.sweeps.is_empty(),
            "the two sides share no timed case; run both with the same collective, type and sizes"
        );
        Ok(Status::Passed)
    }
}
