use records::gate::{Rule, Tolerance};
use records::record::{End, Run};
use verifiable::DataType;

use crate::desk::{Answer, Desk};
use crate::flags::{self, check};
use crate::runs::*;

fn live(run: &Run, flags: &str) -> Answer {
    flags::live(run, &Desk::new().spec(flags))
}

#[test]
fn a_miss_shows_the_rule_the_limit_and_the_result() {
    check(&[healthy()], "--min-busbw 440@8G").is(4, "MISS  busbw at least 440 GB/s at 8G: 437.25");
    check(&[healthy()], "--max-latency 0.015ms@8")
        .is(4, "MISS  latency at most 15 us at 8B: 20.00");
}

#[test]
fn a_result_at_its_limit_passes_and_one_just_short_does_not_look_like_it() {
    let with = |busbw| [healthy_but(|run| last(run).busbw_gb_s = busbw)];
    check(&with(400.0), "--min-busbw 400@8G").is(0, "400.00 GB/s");
    check(&with(399.9996), "--min-busbw 400@8G").is(4, "399.9996 GB/s");
}

#[test]
fn either_placement_can_miss() {
    for (index, placement) in [(60, "out of place"), (61, "in place")] {
        let run = healthy_but(|run| scale_speed(&mut run.records[index], 0.5));
        check(&[run], "--min-busbw 400@8G")
            .is(4, &format!("218.62 GB/s (all_reduce 8G float sum, {placement})"));
    }
}

#[test]
fn every_size_of_a_range_must_hold() {
    let run = [healthy_but(|run| scale_speed(&mut run.records[57], 0.5))];
    check(&run, "--min-busbw 400@1G..8G").is(4, "all_reduce 2G");
    check(&run, "--min-busbw 400@4G..").is(0, "from 4G up");
    check(&run, "--max-latency 21@..64K").is(0, "up to 64K: 20.26 us");
}

#[test]
fn the_worst_repeat_is_judged() {
    let run = cycles([healthy(), at_speed(healthy(), 0.9), healthy()]);
    check(&[run], "--min-busbw 400@8G").is(4, "393.52 GB/s").says("worst of 3");
}

#[test]
fn the_average_is_over_every_row_of_one_collective() {
    let with = |collective, rates: [f64; 4]| {
        let mut run = sweep(collective, 8, [8, G]);
        run.records.iter_mut().zip(rates).for_each(|(record, it)| record.busbw_gb_s = it);
        run
    };
    let (slow, fast) = (with("all_gather", [0.0, 0.0, 100.0, 300.0]), with("reduce", [400.0; 4]));
    check(&[cycles([slow, fast])], "--min-busbw 101")
        .is(4, "MISS  average busbw at least 101 GB/s: 100.00 GB/s (all_gather)")
        .says("pass  average busbw at least 101 GB/s: 400.00 GB/s (reduce)");
}

#[test]
fn a_size_finds_the_row_that_was_rounded_down_from_it_and_no_other() {
    for collective in collectives::ALL {
        for ranks in [2, 3, 4, 7, 8, 24, 1000] {
            if collective.refuses(ranks).is_some() {
                continue;
            }
            for size in [256 << 10, 1_000_003, 8 * G] {
                let (name, rule) = (collective.name(), format!("--max-latency 1s@{size}"));
                live(&sweep(name, ranks, [size]), &rule).is(0, "Gate passed");
                let beside = [size / 2, size - 16 * u64::from(ranks), size + 16 * u64::from(ranks)];
                live(&sweep(name, ranks, beside), &rule).is(4, "no row matches");
            }
        }
    }
}

#[test]
fn a_size_copied_from_the_table_finds_its_row() {
    check(&[sweep("alltoallv", 4, [256 << 10])], "--max-latency 1s@262128").is(0, "262128B");
}

#[test]
fn a_size_finds_its_row_in_a_log_that_rounds_to_elements_and_states_no_rank_count() {
    let mut run = sweep("all_gather", 3, [8 * G]);
    run.setup.ranks = None;
    for record in &mut run.records {
        record.case.count = 8 * G / 4 / 3;
        record.case.size.0 = record.case.count * 4 * 3;
    }
    check(&[run], "--min-busbw 100@8G").is(0, "8589934584B");
}

#[test]
fn a_row_rounded_down_to_nothing_is_no_evidence() {
    let run = [doubling("all_gather", 8)];
    check(&run, "--max-latency 30us@8")
        .is(4, "no row matches; all_gather has sizes from 128B to 8G");
    check(&run, "--max-latency 30us@8..1K").is(0, "all_gather 1K");
}

#[test]
fn a_sweep_that_stops_short_of_a_rule_misses_it() {
    let run = [sweep("all_reduce", 8, [G, 2 * G])];
    check(&run, "--min-busbw 400@8G").is(4, "no row matches");
    check(&run, "--min-busbw 400@1G..8G").is(4, "does not reach 8G");
    check(&run, "--min-busbw 400@512M..2G").is(4, "does not reach 512M");
}

#[test]
fn one_type_does_not_cover_for_another() {
    let half = |sizes| of_type(sweep("all_reduce", 8, sizes), DataType::Half);
    check(&[cycles([healthy(), half([M, G])])], "--min-busbw 1@8G")
        .is(4, "half sum does not reach");
    check(&[cycles([healthy(), half([M, G])])], "--min-busbw 1@8M")
        .is(4, "no row of all_reduce half");
}

#[test]
fn one_run_does_not_cover_for_another() {
    let short = sweep("all_reduce", 8, [G]);
    check(&[healthy(), short], "--min-busbw 400@8G").is(4, "new.csv run 2:\n  MISS");
    check(&[at_speed(healthy(), 0.5), healthy()], "--min-busbw 100").is(4, "run 1:\n  MISS");
}

#[test]
fn a_run_that_did_not_finish_misses_even_with_no_rules() {
    for end in End::ALL.into_iter().filter(|end| !matches!(end, End::Complete | End::WrongData)) {
        for flags in ["", "--min-busbw 400@8G"] {
            check(&[healthy_but(|run| run.end = end)], flags).is(4, "MISS  complete run");
        }
    }
}

#[test]
fn wrong_data_comes_before_a_miss() {
    let run = [cycles([healthy_but(|run| last(run).wrong = Some(7)), healthy()])];
    check(&run, "").is(3, "WRONG right data: 7 wrong elements (all_reduce 8G");
    check(&run, "--min-busbw 999@8G").is(3, "Wrong data: 2 of 3 checks failed").says("MISS");
}

#[test]
fn unchecked_data_passes_with_a_note() {
    let run = healthy_but(|run| run.records.iter_mut().for_each(|record| record.wrong = None));
    check(&[run], "--min-busbw 400@8G").is(0, "note  right data: the data was not checked");
}

#[test]
fn a_result_that_is_absent_or_impossible_misses_among_good_repeats() {
    let among_good = |bad| cycles([healthy(), bad, healthy()]);
    for busbw in [f64::NAN, f64::INFINITY, -1.0] {
        let run = among_good(healthy_but(|run| last(run).busbw_gb_s = busbw));
        live(&run, "--min-busbw 400@8G").is(4, "no valid busbw");
        live(&run, "--min-busbw 1").is(4, "no valid busbw");
    }
    for time in [None, Some(f64::NAN), Some(0.0), Some(-1.0)] {
        let run = among_good(healthy_but(|run| last(run).time_us = time));
        live(&run, "--max-latency 1s@8G").is(4, "no valid time");
        live(&run, "--max-latency 1s").is(4, "no valid time");
    }
}

#[test]
fn a_run_with_injected_faults_passes_no_rule() {
    let run = [healthy_but(|run| run.setup.injected = "slow".into())];
    check(&run, "--min-busbw 1@8G").is(4, "it ran with --inject slow");
    check(&run, "").is(0, "no limit for speed");
}

#[test]
fn the_lines_are_bounded_and_keep_the_misses() {
    let mut runs = vec![sweep("all_reduce", 8, [G]); 200];
    runs.push(at_speed(runs[0].clone(), 0.5));
    let answer = check(&runs, "--min-busbw 400@1G");
    answer.is(4, "run 201:\n  MISS").says("and more: 563 pass");
    assert!(answer.text.lines().count() < 90);
}

#[test]
fn the_lines_of_a_pass_hold_nothing_that_health_checks_look_for() {
    let desk = Desk::new().save("old.csv", &[sweep("all_reduce", 8, [G])]);
    let run = healthy_but(|run| {
        run.setup.shared_device = Some(true);
        run.setup.groups = Some(2);
        run.setup.settings = Some("NCCL_ALGO=Ring".into());
        run.setup.method = None;
    });
    let spec = desk.spec("--min-busbw 1 --max-latency 1s@.. --baseline old.csv");
    let text = flags::live(&run, &spec).is(0, "do not measure the interconnect").text.clone();
    for word in ["bandwidth", "FAILED", "out-of-place", "Test failure", "Rank ", " on "] {
        assert!(!text.contains(word), "`{word}` in {text}");
    }
}

#[test]
fn a_size_stands_for_a_row_only_within_one_element() {
    let run = [sweep("all_reduce", 8, [1024])];
    check(&run, "--max-latency 1s@1027").is(0, "all_reduce 1K");
    check(&run, "--max-latency 1s@1028").is(4, "no row matches; all_reduce has only 1K");
}

#[test]
fn a_row_of_size_0_may_take_no_time_and_stands_for_no_size() {
    let mut run = sweep("all_reduce", 8, [0, 0]);
    for record in &mut run.records {
        record.case.count = 1;
        record.time_us = Some(0.0);
    }
    live(&run, "--max-latency 1s").is(0, "0.00 us");
    live(&run, "--max-latency 1s@..").is(4, "has only size 0");
}

#[test]
fn a_range_may_have_a_dash_and_a_miss_counts_its_other_rows() {
    check(&[healthy()], "--min-busbw 440@4G-8G").is(4, "from 4G to 8G").says("and 3 more");
}

#[test]
fn a_range_or_a_tolerance_that_cannot_be_meant_is_refused() {
    assert!(Rule::min_busbw("1@8G..1G").unwrap_err().contains("runs backwards"));
    assert!(Rule::min_busbw("1@1...8G").unwrap_err().contains("two dots"));
    assert!(["100%", "-1%", "NaN%"].iter().all(|text| text.parse::<Tolerance>().is_err()));
}

#[test]
fn a_page_never_replaces_the_baseline() {
    let desk = Desk::new().save("new.csv", &[healthy()]).save("old.csv", &[healthy()]);
    desk.check("--baseline old.csv --junit old.csv").is(2, "would overwrite the input");
}

#[test]
fn any_flag_makes_a_gate_that_a_scan_must_refuse() {
    let desk = Desk::new();
    assert!(desk.spec("").is_empty());
    for flag in ["--min-busbw 1", "--gate a", "--baseline a", "--junit a", "--markdown a"] {
        assert!(!desk.spec(flag).is_empty(), "{flag}");
    }
}

#[test]
fn markdown_names_the_runs_only_if_there_are_several() {
    for (runs, header) in [(1, "| Result | Rule |"), (2, "| Result | Run | Rule |")] {
        let desk = Desk::new().save("new.csv", &vec![healthy(); runs]);
        desk.check("--markdown m.md").is(0, "Passed");
        assert!(desk.read("m.md").contains(header), "{runs}");
    }
}
