//! However a job ends, the library's files in `/dev/shm` go with it.

use std::path::PathBuf;

use rustix::process::Signal;

use crate::launch::Outcome;
use crate::launch::job::{Process, eventually};
use crate::stand_in::{StandIn, called};

const LINE: &str = "STAND_IN_FAULT=leave-shm all_reduce_perf -b 4K -e 4K -n 2";
const ENDLESS: &str =
    "STAND_IN_FAULT=leave-shm STAND_IN_DELAY_US=5000 all_reduce_perf -b 4K -e 4K -n 2 -N 0";

/// The files that a job made. They are removed when it is dropped, so a failed test leaves none.
struct Files(Vec<PathBuf>);

impl Files {
    #[track_caller]
    fn of(outcomes: &[Outcome], ranks: usize) -> Self {
        let lines = outcomes.iter().flat_map(|outcome| outcome.stderr.lines());
        let paths = lines.filter_map(|line| Some(line.split_once("stand-in: created ")?.1.into()));
        let files = Self(paths.collect());
        assert_eq!(files.0.len(), ranks, "{}", outcomes[0]);
        files
    }

    fn remaining(&self) -> Vec<&PathBuf> {
        self.0.iter().filter(|path| path.exists()).collect()
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| _ = std::fs::remove_file(path));
    }
}

fn finish(processes: Vec<Process>) -> Vec<Outcome> {
    processes.into_iter().map(Process::finish).collect()
}

#[track_caller]
fn leaves_nothing(processes: Vec<Process>, ranks: usize, code: i32) -> Vec<Outcome> {
    let outcomes = finish(processes);
    let files = Files::of(&outcomes, ranks);
    outcomes.iter().for_each(|outcome| _ = outcome.exits(code));
    assert!(files.remaining().is_empty(), "{:?} remain after {}", files.remaining(), outcomes[0]);
    outcomes
}

#[test]
fn a_job_of_several_processes_that_passes_destroys_its_communicators() {
    for outcome in leaves_nothing(StandIn::nccl().start(2, LINE), 2, 0) {
        assert!(called(&outcome, "ncclCommDestroy"), "{outcome}");
    }
}

#[test]
fn a_process_destroys_all_its_communicators_before_it_frees_a_buffer() {
    let line = "STAND_IN_FAULT=shared-buffers all_reduce_perf -g 2 -b 4K -e 4K -n 2";
    assert!(called(StandIn::nccl().run_job(2, line).passes(1), "ncclCommDestroy"));
}

#[test]
fn wrong_data_leaves_nothing() {
    leaves_nothing(StandIn::nccl().start(2, &format!("{LINE} --inject flip@1")), 2, 3);
}

#[test]
fn a_timeout_leaves_nothing() {
    leaves_nothing(StandIn::nccl().start(2, &format!("{LINE} --inject hang@1 -T 2")), 2, 5);
}

#[test]
fn sigterm_leaves_nothing() {
    let stand_in = StandIn::nccl();
    for (processes, flags) in [(2, ""), (1, "-g 2")] {
        let job = stand_in.start(processes, &format!("{ENDLESS} {flags}"));
        job[0].await_rows(1);
        job.iter().for_each(|process| process.signal(Signal::TERM));
        leaves_nothing(job, 2, 128 + Signal::TERM.as_raw());
    }
}

#[test]
fn a_rank_that_is_killed_leaves_nothing() {
    let stand_in = StandIn::nccl();
    let job = stand_in.start(2, ENDLESS);
    job[0].await_rows(1);
    job[1].signal(Signal::KILL);
    let outcomes = finish(job);
    let files = Files::of(&outcomes, 2);
    outcomes[0].exits(1);
    // A killed process cannot tidy up before it ends.
    eventually("the files to go", || files.remaining().is_empty().then_some(()));
}
