//! What the report of wrong data says.

use std::process::Command;

use itertools::Itertools;

use crate::launch::{Outcome, job::Job};
use crate::{QUICK, quick};

#[test]
fn each_fault_is_named_with_its_rank_across_processes() {
    for (program, fault, holders, pattern) in [
        ("all_reduce_perf", "flip@2", "rank 2", "a flipped bit (bit "),
        ("sendrecv_perf -d int8", "flip@0", "rank 0", "a flipped bit (bit "),
        ("all_reduce_perf -d half -o max", "drop@1", "ranks 0-2", "the contribution of rank 1 is"),
        ("gather_perf -r 1", "drop@2", "rank 1", "the contribution of rank 2 is missing"),
        ("reduce_scatter_perf -d bfloat16", "stale@1", "rank 1", "the previous check's data"),
        ("broadcast_perf -d double", "stale@2", "rank 2", "the previous check's data"),
        ("alltoall_perf", "swap@2", "rank 2", "another rank's block: the one from rank 1"),
        ("scatter_perf", "swap@1", "rank 1", "another rank's block: the one meant for rank 2"),
        ("all_reduce_perf", "swap@2", "rank 2", "blocks out of order: block 1 of the result"),
        ("all_gather_perf -d f8e4m3", "overrun@1", "rank 1", "a write out of bounds"),
        ("reduce_perf -d int64", "overrun@2", "rank 2", "a write out of bounds"),
    ] {
        let outcome = Job::of(3).run(&format!("{program} {QUICK} --inject {fault}"));
        outcome.exits(3).prints(" FAILED\n").prints(&format!("# Injected faults: {fault}\n"));
        outcome
            .explains(&format!("wrong data in {holders} (host "))
            .explains(&format!("): {pattern}"));
    }
}

#[test]
fn blocks_are_counted_from_the_start_of_a_ranks_own_result() {
    quick("alltoallv_perf", "-g 2 --inject swap@1")
        .explains("block 1 of the result stands where block 0");
}

#[test]
fn the_extent_of_the_damage_is_given_in_elements() {
    let outcome = quick("all_reduce_perf", "-u 3 --inject overrun@0");
    outcome.explains("untouched: from element 1024 to element 1027 of the receive buffer\n");
    let outcome = quick("all_reduce_perf", "-b 4 -e 4 --inject flip@0");
    outcome.explains("1 wrong element of the result: element 0 of the receive buffer\n");
    outcome.explains("    element 0: expected ");
}

#[test]
fn no_pattern_is_named_where_none_fits() {
    let outcome = quick("all_reduce_perf", "-g 4 --inject drop@1 --inject drop@2 --seed 1");
    outcome.exits(3).explains("): no known pattern fits\n");
}

#[test]
fn the_printed_command_repeats_the_failure() {
    let last_report = |outcome: &Outcome| {
        let report = outcome.stderr.rsplit("busbw: ").find(|text| text.contains("to repeat it"));
        report.unwrap().lines().skip(1).map(String::from).collect_vec()
    };
    for (program, flags) in [
        ("reduce_perf", "-g 3 -b 1000 -f 3 -d half -o avg -r 2 -u 1 -c 2 --inject flip@2"),
        ("busbw run broadcast all_gather", "-t 3 --inject stale@1"),
        ("alltoallv_perf", "-g 3 -b 1000 -f 3 --inject drop@0"),
    ] {
        let report = last_report(quick(program, flags).exits(3));
        let (_, command) = report.last().unwrap().split_once("variables: ").unwrap();
        let repeated = Outcome::of(Command::new("sh").args(["-c", command]));
        assert_eq!(last_report(repeated.exits(3)), report);
        assert_eq!(repeated.rows().len(), 1);
    }
}

#[test]
fn a_soak_has_fresh_data_and_lists_every_failure_with_its_time() {
    let outcome = quick("all_reduce_perf", "--duration 30ms --seed 1 --inject flip@0");
    let listed =
        outcome.exits(3).stdout.lines().filter(|line| line.starts_with("#  wrong data in"));
    let listed = listed.filter(|line| line.contains(", at 20")).count();
    assert_eq!(listed, (2 * outcome.rows().len()).min(1000));
    let outcome = quick("all_reduce_perf", "-N 2 --seed 1 --inject flip@0");
    let values = outcome.stderr.lines().filter(|line| line.contains(": expected "));
    assert_eq!(values.unique().count(), 4, "{outcome}");
}

#[test]
#[ignore = "its threads would starve the other tests"]
fn the_report_is_short_at_a_thousand_ranks() {
    let outcome = quick("all_reduce_perf", "-t 1024 -w 0 -b 16K -e 16K --inject drop@700");
    outcome.exits(3).explains("wrong data in ranks 0-1023 (").explains("of rank 700 is missing");
    assert!(outcome.stderr.lines().count() < 20, "{}", outcome.stderr);
}
