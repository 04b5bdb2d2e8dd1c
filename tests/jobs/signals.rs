//! Stopping a run from outside.

use records::record::End;
use rustix::process::Signal;

use crate::files::Files;
use crate::launch::job::{Job, Process, eventually, finish};
use crate::{QUICK, side_by_side};

#[test]
fn a_signal_to_any_rank_stops_all_with_a_summary_and_marked_files() {
    for (program, signal, ranks, code) in [
        ("all_reduce_perf -N 0", Signal::INT, 0..3, 130),
        ("alltoall_perf -N 0 -t 2", Signal::TERM, 2..3, 143),
        ("busbw run --duration 8h --max-latency 100s", Signal::TERM, 0..1, 143),
    ] {
        let files = Files::new();
        let processes = Job::of(3).start(&format!("{program} {QUICK} {}", files.flags()));
        processes[0].await_rows(2);
        processes[ranks].iter().for_each(|process| process.signal(signal));
        let outcome = finish(processes);
        outcome.exits(code).prints("# Avg bus bandwidth").prints("# Soak summary");
        files.agree_with(outcome.prints("# Test failure: interrupted"), End::Interrupted);
    }
}

const ENDLESS_ROW: &str = "-n 100000 --inject slow@0:100ms";

/// A job of two processes that is in its first row, and will not finish it.
fn stuck(flags: &str, files: &Files) -> Vec<Process> {
    let processes = Job::of(2).start(&format!("all_reduce_perf {QUICK} {flags} {}", files.flags()));
    eventually("the heading", || processes[0].so_far().stdout.contains("(us)").then_some(()));
    processes
}

#[test]
fn a_row_that_does_not_end_delays_a_signal_only_briefly() {
    let cases = [
        ("-T 0 --inject hang@1", 0, "SIGTERM ended the run, after no progress for 4 s: rank 1 ("),
        ("-T 0 --inject hang@1", 1, "SIGTERM ended the run"),
        (ENDLESS_ROW, 0, "SIGTERM ended the run\n"),
    ];
    side_by_side(cases, |(flags, rank, explanation)| {
        let files = Files::new();
        let processes = stuck(flags, &files);
        processes[rank].signal(Signal::TERM);
        let outcome = finish(processes);
        files.agree_with(outcome.exits(143).explains(explanation), End::Interrupted);
    });
}

/// If only the first counted, the status would be SIGINT's.
#[test]
fn a_second_signal_ends_the_run_without_waiting() {
    let files = Files::new();
    let processes = stuck(ENDLESS_ROW, &files);
    processes[0].signal(Signal::INT);
    // One that follows too closely is taken for a copy of the first.
    eventually("the end", || {
        processes[0].signal(Signal::TERM);
        processes[0].so_far().stdout.contains("Test failure").then_some(())
    });
    let outcome = finish(processes);
    files.agree_with(outcome.exits(143).explains("SIGTERM ended the run\n"), End::Interrupted);
}

#[test]
fn after_sigkill_the_csv_holds_every_finished_row() {
    let files = Files::new();
    let process =
        Job::of(1).start_rank(0, &format!("all_reduce_perf {QUICK} -N 0 {}", files.flags()));
    process.await_rows(3);
    process.signal(Signal::KILL);
    let rows = process.finish().rows().len();
    let kept = files.converted("a.csv");
    assert_eq!(kept.end, End::CutOff);
    assert!((2 * rows..=2 * rows + 2).contains(&kept.records.len()));
}
