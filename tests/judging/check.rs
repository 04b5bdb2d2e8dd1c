//! That each flag of `busbw check` reaches the gate. The records crate tests the gate itself.

use records::record::Run;

use crate::desk::{Answer, Desk};
use crate::runs::*;

fn check(runs: &[Run], flags: &str) -> Answer {
    Desk::new().save("new.csv", runs).busbw(&format!("check new.csv {flags}"))
}

#[test]
fn a_healthy_run_passes_and_shows_its_results() {
    check(&[healthy()], "--min-busbw 400@8G --max-latency 30us@8 --min-busbw 400GB/s@1G-8G")
        .is(0, "pass  busbw at least 400 GB/s at 8G: 437.25 GB/s")
        .says("pass  latency at most 30 us at 8B: 20.00 us");
}

#[test]
fn a_limit_that_cannot_be_meant_is_a_usage_error() {
    let busbw = [
        "400@", "@8G", "0", "-5", "nan", "inf", "400Gb/s", "4,5", "1@8X", "1@-1", "1@8G..1G",
        "1@1...8G",
    ];
    for limit in busbw {
        check(&[healthy()], &format!("--min-busbw={limit}")).is(2, "--min-busbw");
    }
    check(&[healthy()], "--max-latency 30m@8").is(2, "such as 30us");
    check(&[healthy()], "--tolerance 5%").is(2, "--baseline");
    check(&[healthy()], "--baseline new.csv --tolerance 0.05").is(2, "such as 5%");
}

#[test]
fn a_later_flag_does_not_replace_an_earlier_one() {
    check(&[healthy()], "--min-busbw 440@8G --min-busbw 1@8G").is(4, "MISS  busbw at least 440");
}

#[test]
fn wrong_data_exits_3() {
    check(&[healthy_but(|run| last(run).wrong = Some(7))], "--max-latency 1us@8")
        .is(3, "WRONG right data")
        .says("MISS  latency");
}

#[test]
fn a_baseline_allows_five_percent_unless_a_tolerance_is_given() {
    let desk =
        Desk::new().save("old.csv", &[healthy()]).save("new.csv", &[at_speed(healthy(), 0.94)]);
    desk.busbw("check new.csv --baseline old.csv").is(4, "at least 95% of the baseline's speed");
    desk.busbw("check new.csv --baseline old.csv --tolerance 7%").is(0, "at least 93% of");
    desk.busbw("check new.csv --baseline absent.csv").is(2, "absent.csv");
}

#[test]
fn the_rule_file_in_the_manual_passes_a_healthy_node_and_no_slow_one() {
    let manual = include_str!("../../docs/gates.md");
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let desk = Desk::new().write("gate.toml", example).save("good.csv", &[healthy()]);
    let desk = desk.save("slow.csv", &[at_speed(healthy(), 0.5)]);
    desk.busbw("check good.csv --gate gate.toml").is(0, "busbw at least 400");
    desk.busbw("check slow.csv --gate gate.toml").is(4, "busbw at least 400");
}
