use records::compare::Comparison;
use records::gate::Tolerance;
use records::record::{End, Run, Setup};
use verifiable::DataType;

use crate::desk::{Answer, Desk};
use crate::runs::*;

fn against(old: &[Run], new: &[Run], flags: &str) -> Answer {
    let desk = Desk::new().save("old.csv", old).save("new.csv", new);
    desk.check(&format!("--baseline old.csv {flags}"))
}

#[test]
fn a_case_may_lose_the_tolerance_and_no_more() {
    let with = |speed| [healthy_but(|run| scale_speed(&mut run.records[0], speed))];
    against(&[healthy()], &with(0.95), "").is(0, "at worst -5.00%");
    against(&[healthy()], &with(0.949), "")
        .is(4, "-5.10%, 21.07 us against 20.00 us (all_reduce 8B");
    against(&[healthy()], &with(0.91), "--tolerance 10%").is(0, "at least 90% of");
    against(&[healthy()], &[at_speed(healthy(), 2.0)], "--tolerance 0%").is(0, "+100.00%");
}

#[test]
fn repeats_count_by_their_mean_time() {
    let repeats = [at_speed(healthy(), 1.0 / 0.8), at_speed(healthy(), 1.0 / 1.2)];
    against(&repeats, &[healthy()], "--tolerance 0.1%").is(0, "0.00%");
    against(&[healthy()], &[cycles(repeats)], "--tolerance 0.1%").is(0, "0.00%");
}

#[test]
fn a_case_that_is_missing_misses_though_another_run_has_it() {
    let short = healthy_but(|run| run.records.truncate(60));
    against(&[healthy()], &[healthy(), short], "").is(4, "missing: all_reduce 8G float sum");
    let both_types = || cycles([healthy(), of_type(healthy(), DataType::Half)]);
    against(&[both_types()], &[both_types(), healthy()], "").is(4, "missing: all_reduce 8B half");
}

#[test]
fn a_collective_that_is_missing_misses() {
    against(&[healthy(), doubling("reduce", 8)], &[healthy()], "").is(4, "missing: reduce 8B");
}

#[test]
fn a_run_that_shares_no_case_misses() {
    against(&[healthy()], &[healthy(), doubling("reduce", 8)], "").is(4, "share no case");
}

#[test]
fn a_file_of_unlike_runs_keeps_up_with_itself() {
    let runs = [
        sweep("all_gather", 8, [8, M]),
        sweep("all_gather", 8, [M, G]),
        at_speed(doubling("all_gather", 16), 0.5),
        of_type(healthy(), DataType::Half),
        healthy(),
    ];
    against(&runs, &runs, "--tolerance 0%").is(0, "Gate passed");
}

#[test]
fn cases_beyond_the_baseline_are_noted() {
    against(&[sweep("all_reduce", 8, [G])], &[healthy()], "").is(0, "60 results beyond it");
}

#[test]
fn another_or_an_unknown_rank_count_misses() {
    against(&[healthy()], &[doubling("all_reduce", 4)], "").is(4, "the rank count was 8 and is 4");
    against(&[healthy()], &[healthy_but(|run| run.setup.ranks = None)], "")
        .is(4, "does not state its rank count");
}

#[test]
fn another_device_is_noted() {
    let new = healthy_but(|run| run.setup.device = Some("B200".into()));
    against(&[healthy()], &[new], "").is(0, "the device was NVIDIA H200 and is B200");
}

fn without_time(run: &mut Run) {
    last(run).cpu_time_us = last(run).time_us.take();
}

#[test]
fn a_case_without_a_time_misses() {
    against(&[healthy()], &[healthy_but(without_time)], "--tolerance 99%").is(4, "no time");
}

#[test]
fn a_flawed_baseline_is_refused() {
    let flawed = [
        (healthy_but(|run| run.end = End::CutOff), "cut off"),
        (healthy_but(|run| last(run).wrong = Some(1)), "1 wrong element"),
        (healthy_but(|run| run.setup.injected = "slow".into()), "--inject"),
        (healthy_but(|run| run.setup.ranks = None), "rank count"),
        (healthy_but(without_time), "no time"),
        (sweep("all_gather", 8, [8]), "size 0"),
    ];
    for (old, why) in flawed {
        against(&[healthy(), old], &[healthy()], "")
            .is(2, "old.csv cannot be a baseline")
            .says(why);
    }
    against(&[healthy()], &[healthy()], "--baseline absent.csv").is(2, "absent.csv");
}

#[test]
fn a_comparison_misses_on_a_flawed_run_however_fast_it_is() {
    let comparison = Comparison::of(&[healthy()], &[healthy_but(|run| run.end = End::CutOff)]);
    assert!(!comparison.verdict(Tolerance::default()).passed());
    assert_eq!(
        comparison.caveats()[0].sentence(),
        "made up: complete run: it is cut off after 31 cases"
    );
}

#[test]
fn another_method_or_set_up_misses_and_other_settings_are_only_stated() {
    let with = |change: fn(&mut Setup)| {
        let stated = |run: &mut Run| {
            let setup = &mut run.setup;
            (setup.backend, setup.groups) = (Some("nccl".into()), Some(1));
            (setup.shared_device, setup.library_version) = (Some(false), Some("NCCL 2.27".into()));
        };
        let mut new = healthy_but(stated);
        change(&mut new.setup);
        against(&[healthy_but(stated)], &[new], "")
    };
    with(|it| it.method = Some("n=20 m=16 z=1".into()))
        .is(4, "-m was 1 and is 16; -z was 0 and is 1");
    with(|it| it.backend = Some("host".into())).is(4, "the backend was nccl and is host");
    with(|it| it.nodes = Some(2)).is(4, "the node count was 1 and is 2");
    with(|it| it.groups = Some(2)).is(4, "the group count was 1 and is 2");
    with(|it| it.shared_device = Some(true)).is(4, "was exclusive and is shared");
    with(|it| it.library_version = Some("NCCL 2.28".into()))
        .is(0, "was NCCL 2.27 and is NCCL 2.28");
    with(|it| it.settings = Some("NCCL_ALGO=Ring".into())).is(0, "NCCL_ALGO was unset and is Ring");
}

#[test]
fn an_unchecked_run_does_not_answer_for_a_checked_baseline() {
    let unchecked = [healthy_but(|run| run.records.iter_mut().for_each(|it| it.wrong = None))];
    against(&[healthy()], &unchecked, "").is(4, "the run's was not");
    against(&unchecked, &[healthy()], "").is(0, "Gate passed");
}

#[test]
fn a_baseline_without_a_method_gets_a_note() {
    let old = healthy_but(|run| run.setup.method = None);
    against(&[old], &[healthy()], "").is(0, "the baseline does not record its method");
}

#[test]
fn a_run_without_a_method_hides_no_other_runs_method() {
    let with =
        |method: Option<&str>| healthy_but(|run| run.setup.method = method.map(String::from));
    for old in [[with(None), with(Some("z=1"))], [with(Some("z=1")), with(None)]] {
        against(&old, &[with(Some("z=0"))], "").is(4, "MISS");
        against(&old, &[with(Some("z=1"))], "").is(0, "Gate passed");
    }
}

#[test]
fn one_rank_keeps_up_with_no_baseline() {
    let alone = [doubling("broadcast", 1)];
    against(&alone, &alone, "").is(4, "a communicator of one rank");
}

#[test]
fn a_hidden_setting_is_said_to_be_unknown() {
    let run = [healthy_but(|run| run.setup.settings = Some("NCCL_X=(hidden)".into()))];
    against(&run, &run, "").is(0, "NCCL_X may differ");
}
