//! `comm_ops_perf`, which times the making of communicators.

use crate::stand_in::{StandIn, called};

/// The first is the start of three functions' names.
const OPERATIONS: [(&str, &str); 4] = [
    ("init", "ncclCommInitRank"),
    ("split", "ncclCommSplit"),
    ("shrink", "ncclCommShrink"),
    ("grow", "ncclCommGrow"),
];

#[test]
fn each_operation_calls_its_function_and_is_summarised() {
    let stand_in = StandIn::nccl();
    for (operation, function) in OPERATIONS {
        let outcome = stand_in.run_job(4, &format!("comm_ops_perf {operation}"));
        outcome.exits(0).explains(&format!("stand-in: {function}"));
        let is_summary = |line: &str| {
            line.starts_with("SUMMARY: Comm size ")
                && line.contains(function)
                && line.contains(": Max ")
        };
        assert!(outcome.stdout.lines().any(is_summary), "{outcome}");
    }
}

#[test]
fn the_summary_has_the_columns_of_nccl_tests() {
    let outcome = StandIn::nccl().run_job(4, "comm_ops_perf split");
    outcome.exits(0).prints("SUMMARY: Comm size    4,                   NCCL ncclCommSplit: Max ");
}

#[test]
fn communicators_are_aborted_only_when_asked() {
    let stand_in = StandIn::nccl();
    for (operation, _) in OPERATIONS {
        for (flag, aborts) in [("", false), ("-a", true)] {
            let outcome = stand_in.run_job(4, &format!("comm_ops_perf {operation} {flag}"));
            assert_eq!(called(outcome.exits(0), "ncclCommAbort"), aborts, "{outcome}");
        }
    }
}

#[test]
fn ranks_outside_the_communicator_are_not_blamed_for_its_hang() {
    let line = "comm_ops_perf init -b 2 -s fixed --inject hang@1 -T 3 --setup-timeout 60";
    StandIn::nccl().run_job(4, line).exits(5).explains("no progress for 3 s: rank 1 (");
}

#[test]
fn a_planted_fault_fails_the_run_whether_or_not_it_acts() {
    let stand_in = StandIn::nccl();
    for (flags, code, words) in [
        ("", 3, "wrong data in rank 2 ("),
        ("-b 2", 2, "flip@2 never acted"),
        ("-W 0", 2, "flip@2 never acted"),
    ] {
        let line = format!("comm_ops_perf init --inject flip@2 {flags}");
        stand_in.run_job(3, &line).exits(code).explains(words);
    }
}
