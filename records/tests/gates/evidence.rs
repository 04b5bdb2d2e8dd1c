//! Runs that could not show that a rule is met, however fast they were.

use records::units::Bytes;

use crate::desk::{Answer, Desk};
use crate::flags::check;
use crate::runs::*;

/// Each rule is its keys, parted by commas.
fn with_rules(run: records::record::Run, rules: &[&str], flags: &str) -> Answer {
    let rule = |keys: &&str| {
        format!("[[rule]]\nmin_busbw = 1\noptional = true\n{}\n", keys.replace(',', "\n"))
    };
    let file: String = rules.iter().map(rule).collect();
    Desk::new()
        .save("new.csv", &[run])
        .write("g.toml", &file)
        .check(&format!("--gate g.toml {flags}"))
}

#[test]
fn a_broader_rule_does_not_excuse_a_run_that_no_particular_rule_fits() {
    let seven = || doubling("all_reduce", 7);
    let eight = "collective = 'all_reduce', ranks = 8";
    for broader in ["", "collective = 'all_reduce'", "device = 'H200'", "nodes = 1"] {
        with_rules(seven(), &[eight, broader], "").is(4, "none is for all_reduce, float, 7 ranks");
        with_rules(healthy(), &[eight, broader], "").is(0, "Gate passed");
    }
    with_rules(seven(), &[eight], "--max-latency 10s").is(4, "none is for");
    with_rules(healthy(), &["device = 'H100'", "ranks = 8"], "").is(4, "none is for");
    with_rules(healthy(), &["type = 'half'"], "--min-busbw 1").is(4, "none is for");
}

#[test]
fn one_file_serves_several_kinds_of_run() {
    let rules = ["ranks = 8, device = 'H100'", "ranks = 7", "collective = 'reduce', nodes = 4"];
    with_rules(doubling("all_reduce", 7), &rules, "").is(0, "Gate passed");
    with_rules(healthy(), &["type = 'half'", "collective = 'all_reduce'"], "").is(0, "Gate passed");
}

#[test]
fn one_rank_passes_only_a_rule_for_one_rank() {
    let alone = || doubling("broadcast", 1);
    for flags in ["--min-busbw 1", "--max-latency 1s@8"] {
        check(&[alone()], flags).is(4, "a communicator of one rank");
    }
    with_rules(alone(), &["ranks = 1"], "").is(0, "no data crosses a link");
}

#[test]
fn a_rule_over_dropped_sizes_misses() {
    let run = [healthy_but(|run| run.setup.dropped_from = Some(Bytes(16 * G)))];
    for flags in ["--min-busbw 1", "--min-busbw 1@1M..", "--max-latency 1s@8..16G"] {
        check(&run, flags).is(4, "sizes from 16G up were dropped");
    }
    check(&run, "--min-busbw 1@1M..8G").is(0, "note  set-up: sizes from 16G up");
}

#[test]
fn a_miss_of_a_small_limit_shows_its_digits() {
    let run = [at_speed(sweep("all_reduce", 2, [1024]), 0.05)];
    check(&run, "--min-busbw 0.004").is(4, ": 0.0026 GB/s");
}
