//! The `*_perf` binaries, and `busbw run`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use collectives::Collective;
use itertools::Itertools;
use records::failure::{Failure, Status, exit_code};

use super::earlier_outputs::set_aside_outputs;
use super::inputs::known_collective;
use super::options::{Given, Options};
use crate::bench;
use crate::job::{Selection, Session};

/// The command line of one collective's binary.
pub fn command(collective: &dyn Collective) -> Command {
    let name = format!("{}_perf", collective.name());
    let examples = format!(
        "Examples:\n  \
         {name} -b 8 -e 8G -f 2 -g 8                   eight GPUs of one machine\n  \
         mpirun -np 16 {name} -b 8 -e 8G -f 2          one process for each GPU\n  \
         {name} --backend host -g 4 -b 8 -e 16M -f 2   no GPU at all\n  \
         {name} -g 8 -b 8G -e 8G --min-busbw 400       a performance gate\n\n\
         Exit status: 0 passed, 1 could not run, 2 usage, 3 wrong data, 4 gate missed, 5 timed out, 128 + signal."
    );
    // -V is nccl-tests' CTA count.
    let version =
        Arg::new("version").long("version").action(ArgAction::Version).help("Print version");
    Options::augment_args(Command::new(name).arg(version))
        .version(env!("CARGO_PKG_VERSION"))
        .disable_version_flag(true)
        .about(format!("Times {} over a sweep of sizes, and checks its results", collective.name()))
        .after_help(examples)
}

/// A script that runs a benchmark looks for `Test failure` after any failure, a bad flag included.
pub(super) fn matches_or_exit(command: Command, is_benchmark: bool) -> ArgMatches {
    let words = std::env::args_os().skip(1).collect_vec();
    match words.first().and_then(|first| command.find_subcommand(first)) {
        Some(subcommand) => set_aside_outputs(subcommand, &words[1..]),
        None => set_aside_outputs(&command, &words),
    }
    command.try_get_matches().unwrap_or_else(|error| {
        if error.use_stderr() && is_benchmark {
            Failure::new(Status::Usage, "a mistake in the flags").announce();
        }
        error.exit()
    })
}

pub fn main(collective: &'static dyn Collective) -> ExitCode {
    let matches = matches_or_exit(command(collective), true);
    let options = Options::from_arg_matches(&matches).expect("they are its own flags");
    let config = options.into_config(Selection::Binary(collective), &Given(&matches));
    exit_code(Session::run(config, bench::run))
}

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true)]
pub struct Run {
    /// Which to run [default: all that the rank count allows]
    #[arg(value_name = "COLLECTIVE", value_parser = known_collective)]
    collectives: Vec<String>,

    #[command(flatten)]
    options: Options,
}

impl Run {
    pub fn run(self, given: &Given) -> Result<Status> {
        let named = self
            .collectives
            .iter()
            .unique()
            .filter_map(|name| collectives::by_name(name))
            .collect_vec();
        let selection = if named.is_empty() { Selection::Every } else { Selection::Named(named) };
        Session::run(self.options.into_config(selection, given), bench::run)
    }
}

#[test]
fn the_manual_shows_the_current_help() {
    let help = command(&collectives::AllReduce).term_width(100).render_help().to_string();
    assert!(include_str!("../../docs/options.md").contains(&help), "paste this there:\n{help}");
}
