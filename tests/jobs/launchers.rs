//! Real jobs under Open MPI and MPICH.
//!
//! `BUSBW_OPEN_MPI` and `BUSBW_MPICH` name the launchers. Run these with `--ignored launchers::`.

use std::process::Command;

use rustix::process::Signal;

use crate::columns::{COLLECTIVES, SWEEP, has_rows_of};
use crate::launch::job::{Process, eventually, signal};
use crate::launch::{Outcome, binaries, mpiexec, mpirun};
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

/// Each rank runs `script` in a shell, with `all_reduce_perf` on its path.
fn run_script(launcher: Launcher, script: &str) -> Outcome {
    let path = format!("{}:{}", binaries().display(), std::env::var("PATH").unwrap());
    Process::start(launcher(2, "/bin/sh -ec").arg(script).env("PATH", path)).finish()
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn one_launch_runs_benchmarks_in_sequence_and_leaves_mpi_to_the_one_that_needs_it() {
    let host = format!("all_reduce_perf {QUICK}");
    for launcher in LAUNCHERS {
        run_script(launcher, &format!("{host}; {host}; {host} --backend mpi; {host}")).passes(4);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_second_start_of_mpich_in_one_launch_is_refused() {
    let mpi = format!("all_reduce_perf {QUICK} --backend mpi");
    let outcome = run_script(mpiexec, &format!("{mpi}; {mpi}"));
    assert_eq!(outcome.exits(1).explains("an mpiexec of its own").rows().len(), 1, "{outcome}");
}

/// That MPI is used up afterwards shows that the first benchmark started it.
#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_timed_barrier_is_mpis_even_on_one_machine() {
    let host = format!("all_reduce_perf {QUICK}");
    let outcome = run_script(mpiexec, &format!("{host} -z 1; {host} --backend mpi"));
    assert_eq!(outcome.exits(1).explains("an mpiexec of its own").rows().len(), 1, "{outcome}");
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_scan_that_has_ended_does_not_report_the_launchers_signal() {
    side_by_side(0..4, |_| {
        let outcome = run(mpirun, 4, "busbw scan --backend host -b 4K -n 1 --inject flip@1");
        assert!(!outcome.exits(3).stderr.contains("SIGTERM"), "{outcome}");
    });
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn every_collective_passes_on_the_mpi_backend() {
    for (launcher, library) in LAUNCHERS.into_iter().zip(["library=OpenMPI-", "library=MPICH-"]) {
        let outcome = run(launcher, 4, &format!("busbw run --backend mpi -w 0 {SWEEP}"));
        has_rows_of(outcome.prints(library), &COLLECTIVES);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn every_type_and_op_passes_on_the_mpi_backend() {
    let line = format!("all_reduce_perf {QUICK} --backend mpi -w 0 -d all -o all");
    for launcher in LAUNCHERS {
        run(launcher, 4, &line).passes(72);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn groups_and_faults_work_on_the_mpi_backend() {
    let line =
        format!("NCCL_TESTS_SPLIT=%2 reduce_scatter_perf {QUICK} --backend mpi --inject drop@3");
    for launcher in LAUNCHERS {
        let outcome = run(launcher, 4, &line);
        outcome.exits(3).explains("ranks 1, 3 (").explains("the contribution of rank 3 is missing");
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn the_mpi_backend_refuses_the_library_of_another_launcher() {
    for (launcher, library) in LAUNCHERS.into_iter().zip(["libmpich.so.12", "libmpi.so.40"]) {
        let line = format!("BUSBW_MPI={library} all_reduce_perf --backend mpi");
        let outcome = run(launcher, 2, &line);
        assert!(outcome.exits(1).explains("does not join the processes of").rows().is_empty());
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_library_that_is_missing_or_turned_off_is_explained() {
    for (variable, words) in [
        ("BUSBW_MPI=none", "--backend mpi found no MPI library"),
        ("BUSBW_MPI=libnothing.so", "cannot use BUSBW_MPI=libnothing.so"),
    ] {
        let line = format!("{variable} all_reduce_perf --backend mpi");
        run(mpirun, 2, &line).exits(1).explains(words);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn the_watchdog_covers_mpis_start_up() {
    // On one machine, only a library that is needed or named is started.
    let cases = [("", "--backend mpi"), ("BUSBW_MPI=libmpi.so.40", "")];
    let cases = cases.map(|case| (mpirun as Launcher, case));
    let cases = cases.into_iter().chain([(mpiexec as Launcher, ("", "--backend mpi"))]);
    side_by_side(cases, |(launcher, (variable, flags))| {
        let line = format!("{variable} all_reduce_perf {QUICK} {flags} --setup-timeout 2");
        let outcome =
            Process::start(launcher(1, &line).args([":", "-np", "1", "sleep", "60"])).finish();
        outcome.prints("Test failure: timed out").explains("waits in MPI's start-up");
    });
}
