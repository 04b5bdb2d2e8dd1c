//! Ranks that hang, die, stop or lag.

use records::record::End;
use rustix::process::Signal;

use crate::files::Files;
use crate::launch::job::{Job, finish};
use crate::{QUICK, side_by_side};

/// Start-up does not count against it, so only a rank that gets no processor for as long looks hung.
const LIMIT: &str = "-T 4";

#[test]
fn a_hung_rank_is_named_wherever_it_lives() {
    let cases = [
        (3, "all_reduce_perf", 0, "ranks 1-2"),
        (3, "alltoall_perf -d int8", 2, "ranks 0-1"),
        (2, "hypercube_perf -t 2", 3, "ranks 0-2"),
        (2, "reduce_perf -g 2 -d half", 2, "ranks 0-1, 3"),
        (1, "gather_perf -g 4", 0, "ranks 1-3"),
        (1, "all_gather_perf -g 4", 2, "ranks 0-1, 3"),
    ];
    side_by_side(cases, |(processes, program, rank, others)| {
        let files = Files::new();
        let line = format!("{program} {QUICK} {LIMIT} --inject hang@{rank} {}", files.flags());
        let outcome = Job::of(processes).run(&line);
        outcome.exits(5).explains(&format!("no progress for 4 s: rank {rank} (host "));
        outcome.explains(") did not arrive\n  case: ");
        outcome.explains(&format!("behind, in the timed loop: rank {rank} ("));
        outcome.explains(&format!("waiting, in the timed loop: {others} ("));
        files.agree_with(&outcome, End::TimedOut);
    });
}

#[test]
fn a_rank_that_exits_is_named_and_ends_the_others() {
    for (program, rank) in [("all_reduce_perf", 1), ("scatter_perf -d double", 0)] {
        let mut processes = Job::of(3).start(&format!("{program} {QUICK} --inject exit@{rank}"));
        processes.remove(rank).finish().exits(1);
        let outcome = finish(processes);
        outcome.exits(1).prints("Test failure").explains(&format!("busbw: rank {rank} (host "));
    }
}

/// Whatever they map to share has no name, so it cannot outlive them.
#[cfg(target_os = "linux")]
fn shares_only_nameless_memory(pid: u32) {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let shared: Vec<_> = maps.lines().filter(|line| line.contains(" rw-s ")).collect();
    assert!(!shared.is_empty() && shared.iter().all(|line| line.ends_with("(deleted)")), "{maps}");
}

#[test]
fn a_rank_that_is_killed_or_stopped_is_named_and_ends_the_others() {
    let faults = [(Signal::KILL, 1, ""), (Signal::STOP, 5, "no progress for 4 s: no answer from ")];
    side_by_side(itertools::iproduct!(faults, [0, 2]), |((signal, code, words), rank)| {
        let files = Files::new();
        let line = format!("all_reduce_perf {QUICK} {LIMIT} -N 0 {}", files.flags());
        let mut processes = Job::of(3).start(&line);
        processes[0].await_rows(2);
        let victim = processes.remove(rank);
        #[cfg(target_os = "linux")]
        shares_only_nameless_memory(victim.pid());
        victim.signal(signal);
        let outcome = finish(processes);
        outcome.exits(code).prints("Test failure");
        outcome.explains(&format!("busbw: {words}rank {rank} (host "));
        if rank != 0 {
            files.agree_with(&outcome, if code == 5 { End::TimedOut } else { End::Failed });
        }
    });
}

/// The timed loop outlasts the limit, and no operation comes near it.
#[test]
fn a_long_run_that_makes_progress_is_no_hang() {
    let line = format!(
        "all_reduce_perf {QUICK} {LIMIT} -n 500 -c 0 -w 0 --out_of_place 1 --inject slow@1:10ms"
    );
    Job::of(2).run(&line).exits(0);
}

#[test]
fn a_late_rank_is_seen_though_all_finish_together() {
    side_by_side([(3, "", 0), (3, "", 2), (1, "-g 3", 1)], |(processes, flags, rank)| {
        let line = format!("all_reduce_perf {QUICK} {flags} --per-rank --inject slow@{rank}:50ms");
        let outcome = Job::of(processes).run(&line);
        outcome.passes(1).prints(&format!("# Injected faults: slow@{rank}"));
        // A sleep gives a least lateness, which no load can lower.
        let its_line = outcome.stdout.split_once(&format!("#  rank={rank} ")).unwrap().1;
        let arrival = its_line.split_once("arrival_us=").unwrap().1.split(' ').next().unwrap();
        assert!(arrival.parse::<f64>().unwrap() >= 49_000.0, "{outcome}");
        let is_always_late = its_line.lines().next().unwrap().ends_with("late=100%");
        let is_named = outcome.stderr.contains(&format!("slow to arrive: rank {rank} ("));
        assert_eq!(is_named, is_always_late, "{outcome}");
    });
}
