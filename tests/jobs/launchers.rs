//! Real jobs under Open MPI and MPICH, with whichever build this is.
//!
//! `BUSBW_OPEN_MPI` and `BUSBW_MPICH` name the launchers. Run these with `--ignored launchers::`.

use std::process::Command;

use rustix::process::Signal;

use crate::columns::{COLLECTIVES, SWEEP, has_rows_of};
use crate::launch::job::{Process, eventually, signal};
use crate::launch::{Outcome, mpiexec, mpirun};
use crate::meeting::pids;
use crate::{QUICK, side_by_side};

type Launcher = fn(u32, &str) -> Command;

const LAUNCHERS: [Launcher; 2] = [mpirun, mpiexec];

fn run(launcher: Launcher, processes: u32, line: &str) -> Outcome {
    Process::start(&mut launcher(processes, line)).finish()
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn every_launcher_makes_one_job() {
    for launcher in LAUNCHERS {
        has_rows_of(&run(launcher, 4, &format!("busbw run --backend host {SWEEP}")), &COLLECTIVES);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn jobs_that_start_together_never_mix() {
    for launcher in LAUNCHERS {
        side_by_side(["1024", "2048"], |size| {
            let outcome = run(launcher, 2, &format!("all_reduce_perf {QUICK} -b {size} -e {size}"));
            assert_eq!((pids(outcome.passes(1)).len(), outcome.rows()[0][0]), (2, size));
        });
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn the_status_and_the_rank_at_fault_come_through_the_launcher() {
    let cases = [
        ("--inject flip@1", 3, "wrong data in rank 1 ("),
        ("--min-busbw 1e9", 4, "Gate missed"),
        ("--inject hang@1 -T 8", 5, "no progress for 8 s: rank 1 ("),
    ];
    side_by_side(itertools::iproduct!(LAUNCHERS, cases), |(launcher, (flags, code, words))| {
        let outcome = run(launcher, 2, &format!("all_reduce_perf {QUICK} {flags}"));
        outcome.prints("Test failure").explains(words).exits(code);
    });
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_killed_or_stopped_rank_leaves_no_process() {
    let cases = itertools::iproduct!(LAUNCHERS, [Signal::KILL, Signal::STOP], [0, 1]);
    side_by_side(cases, |(launcher, fault, rank)| {
        let job = Process::start(&mut launcher(2, &format!("all_reduce_perf {QUICK} -N 0 -T 8")));
        let pids = pids(&job.await_rows(1));
        signal(pids[rank], fault);
        let outcome = job.finish();
        assert_ne!(outcome.code, Some(0), "{outcome}");
        if fault == Signal::STOP {
            outcome.explains(&format!("no answer from rank {rank} (")).exits(5);
        }
        for pid in pids {
            let state = || std::fs::read_to_string(format!("/proc/{pid}/stat")).ok();
            eventually("the rank's end", || {
                state().is_none_or(|it| it.contains(") Z")).then_some(())
            });
        }
    });
}

#[cfg(feature = "mpi")]
mod linked {
    use super::*;

    /// The launcher of the linked MPI, and the other one.
    fn own_and_foreign() -> (Launcher, Launcher) {
        let outcome = crate::launch::run("RANK=0 WORLD_SIZE=2 all_reduce_perf --backend mpi");
        let is_mpich = outcome.exits(1).stderr.contains("linked to MPICH");
        if is_mpich { (mpiexec, mpirun) } else { (mpirun, mpiexec) }
    }

    #[test]
    #[ignore = "needs Open MPI and MPICH"]
    fn every_collective_passes_on_the_mpi_backend() {
        let outcome = run(own_and_foreign().0, 4, &format!("busbw run --backend mpi -w 0 {SWEEP}"));
        has_rows_of(&outcome, &COLLECTIVES);
    }

    #[test]
    #[ignore = "needs Open MPI and MPICH"]
    fn every_type_and_op_passes_on_the_mpi_backend() {
        let line = format!("all_reduce_perf {QUICK} --backend mpi -w 0 -d all -o all");
        run(own_and_foreign().0, 4, &line).passes(72);
    }

    #[test]
    #[ignore = "needs Open MPI and MPICH"]
    fn groups_and_faults_work_on_the_mpi_backend() {
        let line = format!(
            "NCCL_TESTS_SPLIT=%2 reduce_scatter_perf {QUICK} --backend mpi --inject drop@3"
        );
        let outcome = run(own_and_foreign().0, 4, &line);
        outcome.exits(3).explains("ranks 1, 3 (").explains("the contribution of rank 3 is missing");
    }

    #[test]
    #[ignore = "needs Open MPI and MPICH"]
    fn the_mpi_backend_refuses_a_foreign_launcher() {
        let outcome = run(own_and_foreign().1, 2, "all_reduce_perf --backend mpi");
        assert!(outcome.exits(1).explains("does not join the 2 processes").rows().is_empty());
    }

    #[test]
    #[ignore = "needs Open MPI and MPICH"]
    fn the_watchdog_covers_mpis_start_up() {
        let mut job = own_and_foreign().0(1, &format!("all_reduce_perf {QUICK} -T 2"));
        let outcome = Process::start(job.args([":", "-np", "1", "sleep", "60"])).finish();
        outcome.prints("Test failure: timed out").explains("waits in MPI's start-up");
    }
}
