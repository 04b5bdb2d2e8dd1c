//! The companion command, `busbw`.

mod check;
mod compare;
mod convert;
mod plot;
mod report;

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
    /// Show what changed between two sets of results, and what is noise
    Compare(compare::Compare),
    /// Draw bus bandwidth and latency against size
    Plot(plot::Plot),
    /// Write one HTML page with the verdict, the set-up, plots and tables
    Report(report::Report),
    Convert(convert::Convert),
}

pub fn main() -> ExitCode {
    crate::failure::exit_code(match Companion::parse().command {
        Command::Check(check) => check.run(),
        Command::Compare(compare) => compare.run(),
        Command::Plot(plot) => plot.run(),
        Command::Report(report) => report.run(),
        Command::Convert(convert) => convert.run(),
    })
}
