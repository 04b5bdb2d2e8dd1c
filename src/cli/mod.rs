//! The companion command, `busbw`.

pub mod benchmark;
mod check;
pub mod comm_ops;
mod compare;
mod convert;
mod doctor;
mod earlier_outputs;
mod gate;
mod inputs;
pub(crate) mod options;
mod plot;
mod report;
mod scan;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Runs, checks, compares and plots benchmarks of collective operations.
#[derive(Parser)]
#[command(name = "busbw", version)]
pub struct Companion {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run several collectives in one launch, with one communicator
    Run(Box<benchmark::Run>),
    /// Say whether this machine can run, and what to fix
    Doctor(doctor::Doctor),
    /// Find the slow or corrupting node, rank or link
    Scan(Box<scan::Scan>),
    /// Judge saved results against limits, rules or a baseline
    Check(check::Check),
    /// Show what changed between two sets of results, and what is noise
    Compare(compare::Compare),
    /// Draw bus bandwidth and latency against size
    Plot(plot::Plot),
    /// Write one HTML page with the verdict, the set-up, plots and tables
    Report(report::ReportArgs),
    Convert(convert::Convert),
}

pub fn main() -> ExitCode {
    let is_benchmark =
        std::env::args_os().nth(1).is_some_and(|word| word == "run" || word == "scan");
    let matches = benchmark::matches_or_exit(Companion::command(), is_benchmark);
    let companion = Companion::from_arg_matches(&matches).expect("they are its own flags");
    let given = options::Given(matches.subcommand().expect("one is required").1);
    records::failure::exit_code(match companion.command {
        Command::Run(run) => run.run(&given),
        Command::Doctor(doctor) => doctor.run(),
        Command::Scan(scan) => scan.run(&given),
        Command::Check(check) => check.run(),
        Command::Compare(compare) => compare.run(),
        Command::Plot(plot) => plot.run(),
        Command::Report(report) => report.run(),
        Command::Convert(convert) => convert.run(),
    })
}
