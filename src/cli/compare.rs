use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use records::compare::Comparison;
use records::failure::Status;
use records::gate::{Tolerance, unless_wrong_data};
use records::inputs::Inputs;
use records::text::print;
use records::verdict::decide;

use super::check::announce;
use super::inputs::known_collective;

#[derive(clap::Args)]
#[command(override_usage = "busbw compare [OPTIONS] OLD NEW\n       \
                            busbw compare [OPTIONS] --old FILE... --new FILE...")]
pub struct Compare {
    /// Results from before, as a file or a folder; several runs are repeats. - is standard input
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
            let inputs = Inputs { files, collective: self.collective.clone() };
            inputs.read().map_err(|error| inputs.or_wrong_data(error))
        };
        let (old, new) = (read(self.old_file, self.old)?, read(self.new_file, self.new)?);
        let comparison = Comparison::of(&old, &new);
        let written = print(&comparison.to_string());
        if let Some(tolerance) = self.tolerance {
            let verdict = comparison.verdict(tolerance);
            return announce(&verdict.lines(), verdict.outcomes());
        }
        let notes =
            comparison.caveats().iter().map(|it| format!("Note: {}\n", it.sentence())).join("");
        let written = written.and_then(|()| print(&notes));
        let outcome = comparison.outcome_without_gate()?;
        unless_wrong_data([outcome], written).map(|()| decide([outcome]))
    }
}
