use itertools::Itertools;
use records::record::{End, Run};

use crate::desk::{Answer, Desk};
use crate::runs::*;

fn compare(old: &[Run], new: &[Run], flags: &str) -> Answer {
    let desk = Desk::new().save("old.csv", old).save("new.csv", new);
    let mut answer = desk.busbw(&format!("compare old.csv new.csv {flags}"));
    answer.text = answer.text.split(' ').filter(|word| !word.is_empty()).join(" ");
    answer
}

fn repeats(run: &Run, noise: f64) -> [Run; 5] {
    [-2.0, -1.0, 0.0, 1.0, 2.0].map(|step: f64| at_speed(run.clone(), (step * noise).exp()))
}

#[test]
fn single_runs_give_changes_and_claim_no_certainty() {
    compare(&[healthy()], &[healthy_but(|run| scale_speed(last(run), 0.8))], "")
        .is(0, "8G in place 34379.74 42974.67 437.25 349.80 -20.0%\n")
        .says("62 results: 62 not repeated")
        .says("Worst: -20.0% (all_reduce 8G float sum, in place)");
}

#[test]
fn repeats_tell_a_change_from_noise() {
    let new = healthy_but(|run| {
        scale_speed(last(run), 0.8);
        scale_speed(&mut run.records[0], 1.2);
        scale_speed(&mut run.records[1], 0.98);
    });
    compare(&repeats(&healthy(), 0.01), &repeats(&new, 0.01), "")
        .is(0, "-20.0% -24.5% to -15.2% slower")
        .says("62 results: 1 slower, 1 faster, 60 within noise")
        .says("Repeats: 5 old, 5 new");
}

#[test]
fn a_loss_too_small_for_any_row_shows_in_the_whole_sweep() {
    compare(&repeats(&healthy(), 0.01), &repeats(&at_speed(healthy(), 0.96), 0.01), "")
        .is(0, "62 results: 62 within noise\n1 whole sweep: 1 slower");
}

#[test]
fn cycles_are_repeats_only_where_a_side_has_one_launch() {
    let launch = || cycles(repeats(&healthy(), 0.01));
    compare(&[launch()], &[launch(), launch()], "")
        .is(0, "Repeats: 5 old, 2 new")
        .says("Cycles of one launch");
}

#[test]
fn repeats_may_lie_in_files_of_their_own() {
    let desk = Desk::new().save("a", &[healthy()]).save("b", &[at_speed(healthy(), 0.99)]);
    desk.busbw("compare --old a b --new b a b").is(0, "Repeats: 2 old, 3 new");
    for line in ["compare", "compare a", "compare --old a", "compare a --new b", "compare a b a"] {
        desk.busbw(line).is(2, "Usage");
    }
}

#[test]
fn a_tolerance_makes_a_gate_that_noise_does_not_excuse() {
    let slower = || at_speed(healthy(), 0.9);
    compare(&[healthy()], &[slower()], "--tolerance 10%").is(0, "Gate passed");
    compare(&[healthy()], &[slower()], "--tolerance 5%")
        .is(4, "95% of the baseline's speed: -10.00%");
    compare(&repeats(&healthy(), 0.2), &repeats(&slower(), 0.2), "--tolerance 5%")
        .is(4, "more repeats");
}

#[test]
fn what_spoils_a_comparison_is_a_note_and_fails_the_gate() {
    let spoilt = [
        (healthy_but(|run| run.records.truncate(60)), "missing: all_reduce 8G"),
        (healthy_but(|run| run.end = End::Interrupted), "interrupted"),
        (healthy_but(|run| run.setup.ranks = None), "does not state its rank count"),
        (healthy_but(|run| run.setup.injected = "slow".into()), "--inject slow"),
        (healthy_but(|run| last(run).cpu_time_us = last(run).time_us.take()), "no time"),
        (doubling("all_reduce", 4), "the rank count was 8 and is 4"),
    ];
    for (new, why) in spoilt {
        let new = [new];
        compare(&[healthy()], &new, "").is(0, why);
        compare(&[healthy()], &new, "--tolerance 50%").is(4, why);
    }
    compare(&[healthy_but(|run| run.end = End::CutOff)], &[healthy()], "--tolerance 5%")
        .is(4, "old.csv");
}

#[test]
fn wrong_data_fails_with_or_without_a_tolerance() {
    for flags in ["", "--tolerance 5%"] {
        compare(&[healthy()], &[healthy_but(|run| last(run).wrong = Some(2))], flags)
            .is(3, "2 wrong");
    }
}

#[test]
fn sides_with_nothing_in_common_do_not_pass() {
    compare(&[healthy()], &[doubling("reduce", 8)], "").is(1, "share no timed case");
    compare(&[healthy()], &[doubling("reduce", 8)], "--tolerance 5%").is(4, "share no case");
}

#[test]
fn runs_of_unlike_rank_counts_are_not_repeats() {
    let wide = |speed| at_speed(doubling("all_reduce", 16), speed);
    compare(&[healthy(), wide(0.5)], &[wide(0.25), healthy()], "")
        .is(0, "all_reduce float sum, 16 ranks")
        .says("124 not repeated")
        .says("Worst: -50.0%");
}

#[test]
fn a_comparison_begins_with_what_differs_and_only_another_method_fails() {
    let tree = healthy_but(|run| run.setup.settings = Some("NCCL_ALGO=Tree".into()));
    let answer = compare(&[healthy()], &[tree], "--tolerance 5%");
    let start = "The sides differ:\n NCCL_ALGO was unset and is Tree\n";
    assert!(answer.is(0, "Gate passed").text.starts_with(start), "{}", answer.text);
    let grouped = [healthy_but(|run| run.setup.method = Some("n=20 m=16 z=0".into()))];
    compare(&[healthy()], &grouped, "").is(0, "The sides differ:\n -m was 1 and is 16\n");
    compare(&[healthy()], &grouped, "--tolerance 5%").is(4, "method: -m was 1 and is 16");
}

#[test]
fn runs_with_other_settings_are_no_repeats() {
    let with = |algorithm: &str, speed| {
        let mut run = at_speed(healthy(), speed);
        run.setup.settings = Some(format!("NCCL_ALGO={algorithm}"));
        run
    };
    let old = [with("Ring", 1.0), with("Tree", 0.5)];
    compare(&old, &old, "--tolerance 1%").is(0, "sum, NCCL_ALGO=Tree").says("not repeated");
    compare(&old, &[with("Ring", 0.5), with("Tree", 1.0)], "--tolerance 5%").is(4, "-50.00%");
}

#[test]
fn compare_and_a_baseline_agree_on_the_same_files() {
    let spiky = cycles([1.0, 1.0, 0.5].map(|speed| at_speed(healthy(), speed)));
    let desk = Desk::new().save("old.csv", &[healthy()]).save("new.csv", &[spiky]);
    for (tolerance, code) in [(24, 4), (25, 0)] {
        for command in ["compare old.csv new.csv", "check new.csv --baseline old.csv"] {
            desk.busbw(&format!("{command} --tolerance {tolerance}%")).is(code, "-25.00%");
        }
    }
}

#[test]
fn a_time_that_improved_stands_beside_a_bandwidth_that_rose() {
    let at = |speeds: [f64; 2]| speeds.map(|speed| at_speed(sweep("all_reduce", 2, [G]), speed));
    let text = compare(&at([0.5, 1.9]), &at([1.0, 1.0]), "").text;
    let row = text.lines().find(|line| line.contains("in place")).unwrap().split_whitespace();
    let numbers: Vec<f64> = row.filter_map(|word| word.parse().ok()).collect();
    assert!(numbers[1] < numbers[0] && numbers[3] > numbers[2], "{text}");
}
