//! Scans as users run them. Where speed decides, the stand-in dictates the times.

use crate::launch::job::{self, Job};
use crate::launch::{Outcome, mpirun, run};
use crate::stand_in::{self, StandIn};

const SCAN: &str = "busbw scan --backend host -b 64K -n 3 -w 0";
/// Passes any pair that is not held up on purpose, however busy the machine.
const ANY_SPEED: &str = "--min-busbw 0.00001";

fn scan(flags: &str) -> Outcome {
    run(&format!("{SCAN} {flags}"))
}

/// Each finding up to its colon, without hosts and devices, in order of the text.
fn findings(outcome: &Outcome) -> Vec<String> {
    let lines = outcome.stdout.lines().filter(|line| line.starts_with(' '));
    let subjects = lines.map(|line| line.split_once(". ").unwrap().1.split(':').next().unwrap());
    let plain = |subject: &str| {
        let outside: String = subject.split(['(', ')']).step_by(2).collect();
        outside.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let mut found: Vec<_> = subjects.map(plain).collect();
    found.sort();
    found
}

#[test]
fn a_healthy_fleet_passes_and_says_what_it_covered() {
    let seven = scan(&format!("-g 7 {ANY_SPEED}"));
    seven.exits(0).prints("Scan passed: 7 ranks, 21 of 21 pairs tested, 7 rounds");
    let sampled = scan(&format!("-g 32 {ANY_SPEED}"));
    sampled
        .exits(0)
        .prints("112 of 496 pairs tested, 7 rounds")
        .prints("--all-pairs tests them all");
}

#[test]
fn corrupting_units_and_links_are_told_apart() {
    for ranks in [7, 32] {
        let with =
            |faults: &str| findings(scan(&format!("-g {ranks} {ANY_SPEED} {faults}")).exits(3));
        assert_eq!(with("--inject flip@3"), ["WRONG rank 3"]);
        assert_eq!(with("--inject flip@0 --inject flip@5"), ["WRONG rank 0", "WRONG rank 5"]);
        assert_eq!(with("--inject flip@3-5"), ["WRONG the link between rank 3 and rank 5"]);
    }
}

/// Five processes, whose iterations take these times whatever the machine is doing.
fn scan_with_times(times_us: [u32; 5], flags: &str) -> Outcome {
    let line = |us| format!("STAND_IN_GPUS=5 STAND_IN_EVENT_US={us} busbw scan -b 1M -n 2 {flags}");
    job::finish(StandIn::nccl().start_each(&times_us.map(line)))
}

#[test]
fn a_slow_unit_stands_out_from_the_fleet_or_falls_below_a_limit() {
    for flags in ["", "--min-busbw 8"] {
        scan_with_times([100; 5], flags).exits(0).prints("Scan passed: 5 ranks");
        let outcome = scan_with_times([100, 100, 100, 200, 100], flags);
        assert_eq!(findings(outcome.exits(4)), ["SLOW rank 3"]);
    }
}

/// A sleep gives the pair a least time, which no load can lower.
#[test]
fn a_planted_delay_slows_its_pair() {
    scan("-g 2 -n 1 --min-busbw 0.0004 --inject slow@0-1:200ms").exits(4).prints("SLOW");
}

#[test]
fn a_hang_blames_the_rank_that_did_not_arrive_and_the_scan_goes_on() {
    let flags = format!("{ANY_SPEED} -T 5 --inject hang@1 --inject flip@4");
    let threads = scan(&format!("-g 7 {flags}"));
    assert_eq!(findings(threads.exits(3)), ["HUNG rank 1", "WRONG rank 4"]);
    let flags = format!("{SCAN} -g 2 {ANY_SPEED} -T 5 --inject hang@2");
    let processes = Job::of(3).run(&flags);
    assert_eq!(findings(processes.exits(5).prints("Round 5")), ["HUNG rank 2"]);
}

#[test]
fn two_units_are_never_told_apart_and_pass_only_against_a_limit() {
    scan("-g 2").exits(4).prints("Scan can't tell").prints("give --min-busbw");
    scan(&format!("-g 2 {ANY_SPEED}")).exits(0);
    let wrong = scan("-g 2 --inject flip@1");
    wrong.exits(3).prints("no third to show which is at fault");
    assert!(!wrong.stdout.contains("Hosts to exclude"), "{wrong}");
}

#[test]
fn a_node_is_tested_alone() {
    let outcome = scan(&format!("-g 3 --unit node {ANY_SPEED} --inject flip@1"));
    outcome.exits(3).prints("WRONG node ").prints("alone").explains("a flipped bit");
}

#[test]
fn a_planted_fault_that_no_test_reaches_is_an_error() {
    scan(&format!("-g 10 {ANY_SPEED} --inject flip@1-3")).exits(2).explains("add --all-pairs");
    scan(&format!("-g 10 {ANY_SPEED} --inject flip@1-3 --all-pairs")).exits(3).prints("45 of 45");
}

#[test]
fn what_a_scan_cannot_honour_is_refused() {
    for (flags, cause) in [
        ("-f 2", "cannot honour -f"),
        ("-a 1", "cannot honour -a"),
        ("--max-latency 1ms", "cannot honour --max-latency"),
        ("-e 1M", "one size"),
        ("-d all", "one type"),
        ("-c 0", "must check"),
        ("alltoall -o max", "reduces nothing"),
        ("--min-busbw 4@1M", "plain number"),
        ("-b 8", "nothing to send"),
        ("-g 1", "at least two ranks"),
        ("--inject flip@4", "names no rank"),
        ("broadcast", "possible values"),
    ] {
        scan(&format!("-g 4 {flags}")).exits(2).explains(cause).prints("Test failure");
    }
    run(&format!("NCCL_TESTS_SPLIT=%2 {SCAN} -g 4")).exits(2).explains("NCCL_TESTS_SPLIT");
}

fn scan_of_gpus(variables: &str, flags: &str) -> Outcome {
    stand_in::run(&format!("{variables} busbw scan -b 4K -n 2 {ANY_SPEED} {flags}"))
}

#[test]
fn a_corrupting_gpu_is_found_and_streams_are_freed() {
    let outcome = scan_of_gpus("", "-g 4 --inject flip@2");
    assert_eq!(findings(outcome.exits(3)), ["WRONG rank 2"]);
    assert!(stand_in::called(&outcome, "hipStreamDestroy"), "{outcome}");
}

#[test]
fn a_hang_among_ranks_that_share_a_gpu_ends_the_scan() {
    let one_gpu = "STAND_IN_GPUS=1 STAND_IN_VERSION=23000";
    scan_of_gpus(one_gpu, "-g 4 --share-device").exits(0).prints("6 of 6 pairs");
    let hung = scan_of_gpus(one_gpu, "-g 6 --share-device --inject hang@3 -T 5");
    assert_eq!(findings(hung.exits(5).prints("did not finish (timed out)")), ["HUNG rank 3"]);
}

#[test]
fn a_librarys_error_is_a_finding() {
    let outcome = scan_of_gpus("STAND_IN_FAULT=async", "-g 2 -T 8");
    assert_eq!(findings(outcome.exits(1)), ["ERROR one or both of rank 0 and rank 1"]);
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_are_stuck_inside_mpi_are_left_behind() {
    let flags = format!("{SCAN} --backend mpi {ANY_SPEED} -T 5 --inject hang@0");
    let outcome = Outcome::of(&mut mpirun(5, &flags));
    assert_eq!(findings(outcome.exits(5).prints("did not finish\nRound 3")), ["HUNG rank 0"]);
}
