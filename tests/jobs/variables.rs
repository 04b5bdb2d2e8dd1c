//! The `NCCL_TESTS_*` variables.

use itertools::Itertools;

use crate::columns::column;
use crate::launch::{Outcome, job::Job};
use crate::{QUICK, quick};

#[test]
fn split_groups_are_communicators_of_their_own() {
    for (split, groups) in [
        ("SPLIT=MOD2", "0 1 0 1"),
        ("SPLIT=/2", "0 0 1 1"),
        ("SPLIT=|0b1", "1 1 3 3"),
        ("SPLIT_MASK=0x2", "0 0 2 2"),
    ] {
        let outcome = Job::of(4).run(&format!("NCCL_TESTS_{split} all_gather_perf {QUICK}"));
        let ranks = outcome.stdout.lines().filter(|line| line.starts_with("#  Rank"));
        assert_eq!(ranks.map(|line| line.split_whitespace().nth(4).unwrap()).join(" "), groups);
        assert_eq!(column(outcome.passes(1), 1), ["512"]);
    }
}

#[test]
fn a_fault_in_one_group_is_named_by_the_ranks_of_the_job() {
    let line = format!("NCCL_TESTS_SPLIT=%2 all_reduce_perf {QUICK} --inject drop@3");
    let outcome = Job::of(4).run(&line);
    outcome.exits(3).explains("wrong data in ranks 1, 3 (").explains("of rank 3 is missing");
}

#[test]
fn groups_may_differ_in_size() {
    Job::of(3).run(&format!("NCCL_TESTS_SPLIT=%2 busbw run {QUICK} -r all")).passes(11);
}

#[test]
fn the_least_average_is_a_gate() {
    let with = |least| quick(&format!("NCCL_TESTS_MIN_BW={least} broadcast_perf"), "-g 2");
    with("1e9").exits(4).prints(" FAILED\n#\n").explains("90% of NCCL_TESTS_MIN_BW");
    for least in ["1e-9", "0"] {
        with(least).passes(1).prints(" OK\n#\n");
    }
}

#[test]
fn an_unreadable_variable_is_named_and_an_empty_one_is_unset() {
    for (name, value) in [
        ("SPLIT", "XOR1"),
        ("SPLIT", "MOD0"),
        ("SPLIT_MASK", "0xg"),
        ("MIN_BW", "fast"),
        ("DEVICE", "a"),
        ("ALLTOALLV_SPREAD", "1.5"),
        ("ALLTOALLV_MATRIX_SCALE", "-1"),
        ("ALLTOALLV_MATRIX_FILE", "/dev/null/none"),
    ] {
        let name = format!("NCCL_TESTS_{name}");
        quick(&format!("{name}={value} alltoallv_perf"), "").exits(2).explains(&name);
        quick(&format!("{name}= alltoallv_perf"), "").passes(1);
    }
}

#[test]
fn no_spread_gives_every_peer_the_same() {
    let outcome = quick("NCCL_TESTS_ALLTOALLV_SPREAD=0 alltoallv_perf", "-g 4");
    assert_eq!(column(outcome.passes(1), 0), ["4096"]);
}

fn with_matrix(text: &str, flags: &str) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let variables = format!(
        "NCCL_TESTS_ALLTOALLV_MATRIX_FILE={} NCCL_TESTS_ALLTOALLV_MATRIX_SCALE=2 \
         NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY=1",
        file.path().display()
    );
    quick(&format!("{variables} alltoallv_perf -g 2"), flags)
}

#[test]
fn a_matrix_gives_the_bytes_from_row_to_column() {
    for text in [
        "0 100\n32 8\n",
        "\u{feff}0\t100\r\n32\t8\r\n\r\n",
        "# bytes\n0 1e2 999\n32.0 8 999\n999 999 999",
    ] {
        let outcome = with_matrix(text, "");
        assert_eq!(outcome.passes(1).rows()[0][..2], ["208", "0"]);
        outcome.prints("rank=0 send_bytes=192 recv_bytes=64 ");
        outcome.prints("rank=1 send_bytes=80 recv_bytes=208 ");
    }
}

#[test]
fn a_matrix_that_does_not_fit_says_why() {
    for (text, flags, explanation) in [
        ("", "", "holds no numbers"),
        ("16", "", "2 ranks need one each"),
        ("1 2\n3\n", "", "line 2 has 1 numbers"),
        ("1 2\n", "", "must be square"),
        ("1 2\n3 -4\n", "", "line 2: `-4`"),
        ("0 4096\n0 0\n", "", "needs buffers of 8192 bytes"),
        ("1 2\n3 4\n", "-b 8", "-b and -e must be equal"),
    ] {
        with_matrix(text, flags).exits(2).explains(explanation);
    }
}
