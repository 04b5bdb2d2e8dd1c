//! The flags that name saved results.

use std::path::PathBuf;

use itertools::Itertools;
use records::formats::STANDARD_INPUT;
use records::inputs::Inputs;

#[derive(clap::Args)]
pub struct InputOptions {
    /// Results as CSV, JSON or a text log, or a folder of them; - is standard input
    #[arg(value_name = "FILE", default_value = STANDARD_INPUT)]
    files: Vec<PathBuf>,

    /// The collective of logs that do not name theirs, such as all_reduce
    #[arg(long, value_name = "NAME", value_parser = known_collective)]
    collective: Option<String>,
}

impl From<InputOptions> for Inputs {
    fn from(InputOptions { files, collective }: InputOptions) -> Self {
        Self { files, collective }
    }
}

pub fn known_collective(name: &str) -> Result<String, String> {
    let names = || collectives::ALL.iter().map(|collective| collective.name()).join(", ");
    let found = collectives::by_name(name).map(|collective| collective.name().to_owned());
    found.ok_or_else(|| format!("expected one of {}", names()))
}
