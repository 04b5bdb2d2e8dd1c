//! The companion command, `busbw`.

mod convert;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs, checks, compares and plots benchmarks of collective operations.
#[derive(Parser)]
#[command(name = "busbw", version)]
pub struct Companion {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Convert(convert::Convert),
}

pub fn main() -> ExitCode {
    crate::failure::exit_code(match Companion::parse().command {
        Command::Convert(convert) => convert.run(),
    })
}
