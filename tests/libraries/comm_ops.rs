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
