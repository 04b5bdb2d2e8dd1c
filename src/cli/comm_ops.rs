//! `comm_ops_perf`. Its letters are those of nccl-tests' program of that name, not a benchmark's.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, CommandFactory, FromArgMatches, Parser};
use records::failure::exit_code;

use super::benchmark::matches_or_exit;
use super::options::values::{count, one_of};
use super::options::{Given, Options};
use crate::comm_ops::{self, Request, Resize, Test};
use crate::job::{Config, Selection, Session, refuse_if};

const TESTS: &[(&str, Test, &str)] = &[
    ("init", Test::Init, "ncclCommInitRankScalable"),
    ("split", Test::Split, "ncclCommSplit"),
    ("shrink", Test::Shrink, "ncclCommShrink"),
    ("grow", Test::Grow, "ncclCommGrow"),
];

/// The benchmark's flags that it takes too.
const SHARED: [&str; 7] =
    ["--backend", "--nccl-lib", "--share-device", "--local", "-T", "--setup-timeout", "--inject"];

/// Times the making and ending of communicators, with one rank in each process
#[derive(Parser)]
#[command(name = "comm_ops_perf", version, args_override_self = true, infer_long_args = true)]
#[command(after_help = "Example:\n  mpirun -np 16 comm_ops_perf split --sweep-comms fixed")]
struct CommOps {
    /// Which call to time
    #[arg(value_parser = one_of(TESTS))]
    test: Test,
    /// End each communicator with ncclCommAbort
    #[arg(short, long)]
    abort: bool,
    /// Show the times of the driver and of the job's own exchanges too
    #[arg(short = 'A', long)]
    all_timers: bool,
    /// From one communicator size to the next: factor-N, step-N or fixed
    #[arg(short, long, value_name = "RULE", default_value = "factor-2")]
    sweep_comms: Resize,
    /// The first communicator size; 0 is all ranks
    #[arg(short = 'b', long, value_name = "RANKS", default_value = "0", value_parser = count(0..=u32::MAX))]
    sweep_begin: u32,
    /// The last communicator size
    #[arg(short = 'e', long, value_name = "RANKS", default_value = "1", value_parser = count(0..=u32::MAX))]
    sweep_end: u32,
    /// Gather the times, which is a barrier, after this many calls
    #[arg(short = 'F', long, value_name = "N", default_value = "1", value_parser = count(1..=1 << 20))]
    flush_interval: u32,
    /// Timed iterations at each size
    #[arg(short, long, value_name = "N", default_value = "2", value_parser = count(1..=u32::MAX))]
    iterations: u32,
    /// Untimed iterations before them
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = count(0..=u32::MAX))]
    warmup: u32,
    /// Timed all_reduce calls on each new communicator
    #[arg(short = 'W', long, value_name = "N", default_value = "2", value_parser = count(0..=u32::MAX))]
    work_iterations: u32,
    /// How much smaller the smaller communicator is: factor-N or step-N
    #[arg(short, long, value_name = "RULE", default_value = "factor-2")]
    resize: Resize,
    /// Give ncclCommInitRankScalable a root for each N ranks; 0 gives it one
    #[arg(short = 'R', long, value_name = "N", default_value = "0", value_parser = count(0..=u32::MAX))]
    root_every: u32,
    /// Let derived communicators share their parent's resources
    #[arg(short = 'S', long)]
    share: bool,
    /// Print each call's time as it is gathered
    #[arg(short, long)]
    verbose: bool,
}

pub fn command() -> clap::Command {
    let is_shared = |flag: &&Arg| SHARED.contains(&&*Given::name(flag));
    CommOps::command().args(Given::flags().get_arguments().filter(is_shared))
}

pub fn main() -> ExitCode {
    let matches = matches_or_exit(command(), true);
    let flags = CommOps::from_arg_matches(&matches).expect("they are its own flags");
    let request = Request {
        test: flags.test,
        aborts: flags.abort,
        shows_all_timers: flags.all_timers,
        sweep: (flags.sweep_begin, flags.sweep_comms, flags.sweep_end),
        flush_interval: flags.flush_interval as usize,
        iterations: flags.iterations,
        warmup: flags.warmup,
        work_iterations: flags.work_iterations,
        resize: flags.resize,
        root_every: flags.root_every,
        is_verbose: flags.verbose,
    };
    let config = config(&request, flags.share, &Given(&matches));
    exit_code(Session::run(config, |session, world| comm_ops::run(&request, session, world)))
}

/// That of the small all_reduce which each new communicator runs.
fn config(request: &Request, shares_resources: bool, given: &Given) -> Result<Config> {
    refuse_if!(
        request.resize == Resize::Fixed,
        "-r must make a communicator smaller; give factor-N or step-N"
    );
    refuse_if!(
        request.test == Test::Split && shares_resources && request.aborts,
        "aborting a split communicator would end the parent that it shares with; drop -a or -S"
    );
    let mut words = Vec::from(["-b4K", "-e4K", "-dint32"].map(String::from));
    for name in SHARED.into_iter().filter(|name| given.has(name)) {
        let values = given.values(name).into_iter();
        words.extend(
            values.map(
                |value| {
                    if value == "true" { name.into() } else { format!("{name}={value}") }
                },
            ),
        );
    }
    let matches = Given::flags().clone().no_binary_name(true).try_get_matches_from(words)?;
    let selection = Selection::Binary(&collectives::AllReduce);
    let mut config =
        Options::from_arg_matches(&matches)?.into_config(selection, &Given(&matches))?;
    config.layout.has_one_communicator = false;
    config.comm.shares_resources = shares_resources;
    config.fingerprint.add("the test", format!("{request:?}"));
    Ok(config)
}
