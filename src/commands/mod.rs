//! The companion command, `busbw`.

mod check;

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
    /// Judge saved results against limits, rules or a baseline
    Check(check::Check),
}

pub fn main() -> ExitCode {
    crate::failure::exit_code(match Companion::parse().command {
        Command::Check(check) => check.run(),
    })
}
