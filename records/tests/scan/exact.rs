//! Who is blamed, on fleets without noise whose every test does as it is told.

use records::record::End;
use records::scan::blame::Culprit::{self, Either, Link, Unit, Unknown};
use records::scan::results::Fault::{self, Error, Hung, Slow, WrongData};
use records::scan::results::{Halt, Pair, PairMeasurement, Purpose, Round, ScanResults, Test};
use records::scan::schedule::run_rounds;
use records::verdict::decide;

use self::Does::{Corrupts, Halts, Reaches};
use crate::fleet::{nodes, ranks};
use crate::noisy::verdict;

#[derive(Clone, Copy)]
enum Does {
    Reaches(f64),
    Corrupts,
    /// With the unit that did not arrive.
    Halts(Fault, Option<u32>),
}

const GOOD: Does = Reaches(400.0);
const HALF: Does = Reaches(200.0);

fn test(round: u32, pair: Pair, purpose: Purpose, does: Does) -> Test {
    let measured = |busbw_gb_s, wrong| {
        Some(PairMeasurement { busbw_gb_s, time_us: 100.0, median_us: 100.0, wrong })
    };
    let (measured, halt) = match does {
        Reaches(busbw) => (measured(busbw, 0), None),
        Corrupts => (measured(400.0, 1), None),
        Halts(fault, late) => (None, Some(Box::new(Halt { fault, late, detail: "why".into() }))),
    };
    Test { round, pair, purpose, measured, halt }
}

fn scan_by_round(
    mut fleet: ScanResults,
    all_pairs: bool,
    does: impl Fn(u32, Pair) -> Does,
) -> ScanResults {
    let play = |results: &mut ScanResults, tests: Round| {
        let round = results.rounds() + 1;
        let tests = tests.into_iter().map(|(pair, why)| test(round, pair, why, does(round, pair)));
        results.tests.extend(tests);
        Ok::<_, ()>(true)
    };
    run_rounds(&mut fleet, all_pairs, play).unwrap();
    fleet
}

/// A unit twice stands for every pair that it is in. The first fault that fits a pair counts.
fn scan(fleet: ScanResults, faults: &[(u32, u32, Does)]) -> ScanResults {
    scan_by_round(fleet, true, |_, pair| {
        let fits = |&&(a, b, _): &&(u32, u32, Does)| {
            pair == Pair(a, b) || a == b && pair.units().any(|unit| unit == a)
        };
        faults.iter().find(fits).map_or(GOOD, |fault| fault.2)
    })
}

fn with_limit(fleet: ScanResults, least: f64) -> ScanResults {
    ScanResults { min_busbw: Some(least), ..fleet }
}

fn without_retests(mut results: ScanResults) -> ScanResults {
    results.tests.retain(|test| test.purpose == Purpose::Screen);
    results
}

fn retests(results: &ScanResults) -> usize {
    results.tests.iter().filter(|test| test.purpose == Purpose::Retest).count()
}

/// Gives the verdict's text.
#[track_caller]
fn expect(results: &ScanResults, code: u8, blamed: &[(Fault, Culprit)], words: &[&str]) -> String {
    let verdict = verdict(results);
    let text = verdict.lines().join("\n") + "\n";
    let found: Vec<_> = verdict.findings.iter().map(|it| (it.fault, it.culprit)).collect();
    assert_eq!((decide(verdict.outcomes()).code(), &found[..]), (code, blamed), "{text}");
    assert_eq!(verdict.failure().map_or(0, |failure| failure.status.code()), code);
    words.iter().for_each(|words| assert!(text.contains(words), "no `{words}` in:\n{text}"));
    text
}

#[test]
fn a_healthy_fleet_passes_and_says_what_it_was_held_to() {
    assert_eq!(
        expect(&scan(ranks(1, 8), &[]), 0, &[], &[]),
        "Scan passed: 8 ranks, 28 of 28 pairs tested, 7 rounds\n\
         Note: pairs inside a node: median 400 GB/s, spread 0.0%, slow below 360 GB/s (90% of the median)\n\
         Note: a fleet that is slow throughout passes, unless --min-busbw is given\n"
    );
}

#[test]
fn a_sample_says_that_it_is_one() {
    let sampled = scan_by_round(nodes(32), false, |_, _| GOOD);
    expect(&sampled, 0, &[], &["112 of 496 pairs tested", "--all-pairs tests them all"]);
}

#[test]
fn a_link_is_slow_below_nine_tenths_of_the_median_after_three_retests() {
    let at_the_limit = scan(ranks(1, 8), &[(3, 5, Reaches(360.0))]);
    assert!(!expect(&at_the_limit, 0, &[], &[]).contains("looked slow"));
    assert_eq!(retests(&at_the_limit), 0);
    let slow = scan(ranks(1, 8), &[(3, 5, Reaches(359.0))]);
    let words = "at best 359 GB/s, against a median of 400, in 4 tests; both ends do well";
    expect(
        &slow,
        4,
        &[(Slow, Link(Pair(3, 5)))],
        &["found 1 fault", "SLOW  the link between", words],
    );
}

#[test]
fn a_slow_pair_that_was_not_retested_fails_the_scan_and_blames_nobody() {
    let link = without_retests(scan(ranks(1, 8), &[(3, 5, HALF)]));
    let words = ["Scan can't tell", "could not be repeated often enough"];
    assert!(!expect(&link, 4, &[(Slow, Unknown(Pair(3, 5)))], &words).contains("exclude"));
    let unit = verdict(&without_retests(scan(nodes(8), &[(3, 3, HALF)])));
    assert!(unit.excluded.is_empty() && unit.failure().is_some());
}

#[test]
fn one_good_retest_clears_a_pair_and_leaves_a_note() {
    let at_first = |round, pair| if round <= 7 && pair == Pair(3, 5) { HALF } else { GOOD };
    let results = scan_by_round(ranks(1, 8), true, at_first);
    expect(&results, 0, &[], &["1 test looked slow at first"]);
    assert_eq!(retests(&results), 1);
}

#[test]
fn more_transients_call_for_more_retests() {
    let does = |round, pair| match pair {
        Pair(3, 5) => HALF,
        Pair(0, 1) | Pair(2, 4) | Pair(6, 7) if round <= 7 => HALF,
        _ => GOOD,
    };
    let results = scan_by_round(ranks(1, 8), true, does);
    expect(&results, 4, &[(Slow, Link(Pair(3, 5)))], &["in 7 tests", "3 tests looked slow"]);
}

#[test]
fn retests_that_are_as_slow_as_their_controls_do_not_count_against_a_pair() {
    let congested_for = |rounds: u32| {
        let is_slow = |round, pair| pair == Pair(3, 5) || (8..8 + rounds).contains(&round);
        scan_by_round(
            ranks(1, 8),
            true,
            |round, pair| if is_slow(round, pair) { HALF } else { GOOD },
        )
    };
    expect(&congested_for(2), 4, &[(Slow, Link(Pair(3, 5)))], &["in 6 tests"]);
    expect(&congested_for(3), 0, &[], &[]);
}

#[test]
fn slow_units_are_listed_slowest_first_and_explain_their_pairs() {
    let results = scan(ranks(8, 1), &[(6, 6, Reaches(100.0)), (2, 2, HALF)]);
    let words = ["with 6 good partners", "Hosts to exclude: gpu2,gpu6\n"];
    expect(&results, 4, &[(Slow, Unit(6)), (Slow, Unit(2))], &words);
}

#[test]
fn a_unit_whose_other_pairs_only_just_pass_is_blamed_in_place_of_a_link() {
    let with_others = |busbw| scan(ranks(1, 8), &[(3, 5, Reaches(350.0)), (3, 3, Reaches(busbw))]);
    expect(&with_others(377.0), 4, &[(Slow, Unit(3))], &[]);
    expect(&with_others(379.0), 4, &[(Slow, Link(Pair(3, 5)))], &[]);
}

#[test]
fn a_unit_that_fails_with_most_partners_and_at_least_three_is_blamed() {
    let failing_with = |units, partners| {
        let faults: Vec<_> = (1..=partners).map(|partner| (0, partner, Corrupts)).collect();
        scan(ranks(1, units), &faults)
    };
    let links = |count| (1..=count).map(|it| (WrongData, Link(Pair(0, it)))).collect::<Vec<_>>();
    expect(&failing_with(6, 3), 3, &[(WrongData, Unit(0))], &["with 3 good partners"]);
    expect(&failing_with(7, 3), 3, &links(3), &[]);
    expect(&failing_with(4, 2), 3, &links(2), &[]);
}

#[test]
fn wrong_data_is_never_cleared_and_needs_no_retest() {
    let once = |round, pair| if round <= 7 && pair == Pair(3, 5) { Corrupts } else { GOOD };
    let results = scan_by_round(ranks(1, 8), true, once);
    expect(&results, 3, &[(WrongData, Link(Pair(3, 5)))], &["wrong data in 1 of 3 tests"]);
    expect(&without_retests(results), 3, &[(WrongData, Link(Pair(3, 5)))], &[]);
}

#[test]
fn the_culprit_with_most_wrong_tests_comes_first() {
    let results = scan(ranks(1, 8), &[(6, 6, Corrupts), (0, 1, Corrupts)]);
    expect(&results, 3, &[(WrongData, Unit(6)), (WrongData, Link(Pair(0, 1)))], &[]);
}

#[test]
fn a_slow_unit_does_not_explain_wrong_data() {
    let with = |corrupting: &[_]| scan(ranks(1, 8), &[corrupting, &[(3, 3, HALF)]].concat());
    expect(
        &with(&[(3, 5, Corrupts)]),
        3,
        &[(WrongData, Unknown(Pair(3, 5))), (Slow, Unit(3))],
        &[],
    );
    let twice = with(&[(3, 5, Corrupts), (3, 6, Corrupts)]);
    expect(&twice, 3, &[(WrongData, Unit(3)), (Slow, Unit(3))], &[]);
}

#[test]
fn a_node_that_fails_alone_needs_healthy_peers_only_to_be_called_slow() {
    let alone = |fleet, does| {
        scan_by_round(
            fleet,
            true,
            |_, pair| if pair.is_alone() && pair.0 < 2 { does } else { GOOD },
        )
    };
    let both = |fault| [(fault, Unit(0)), (fault, Unit(1))];
    expect(&alone(nodes(5), HALF), 4, &both(Slow), &["in 4 tests alone"]);
    expect(&alone(nodes(3), Corrupts), 3, &both(WrongData), &[]);
    expect(&alone(with_limit(nodes(3), 300.0), HALF), 4, &both(Slow), &["under --min-busbw 300"]);
    let unplaced = [0, 1].map(|node| (Slow, Unknown(Pair(node, node))));
    expect(&alone(nodes(4), HALF), 4, &unplaced, &["half or more of the nodes fail"]);
}

#[test]
fn a_given_limit_replaces_the_median_for_pairs_but_not_for_a_node_alone() {
    let fleet = || with_limit(nodes(8), 200.0);
    expect(&scan(fleet(), &[(3, 5, HALF), (1, 2, Reaches(900.0))]), 0, &[], &[]);
    let slow = scan(fleet(), &[(3, 3, HALF)]);
    expect(&slow, 4, &[(Slow, Unit(3))], &["200 GB/s, against a median of 400"]);
}

#[test]
fn two_units_can_fail_but_not_be_told_apart() {
    let results = scan(with_limit(ranks(1, 2), 1.0), &[(1, 1, Corrupts)]);
    expect(&results, 3, &[(WrongData, Unknown(Pair(0, 1)))], &["there is no third"]);
    expect(&scan(ranks(1, 2), &[]), 4, &[], &["not judged", "judge the speed of ranks 0-1;"]);
}

#[test]
fn a_pair_far_faster_than_the_rest_puts_them_in_doubt() {
    expect(&scan(ranks(1, 8), &[(3, 5, Reaches(500.0))]), 0, &[], &[]);
    let results = scan(ranks(1, 8), &[(3, 5, Reaches(501.0))]);
    expect(&results, 4, &[], &["most ranks are far slower than ranks 3, 5;"]);
}

#[test]
fn a_hang_is_blamed_on_the_unit_that_did_not_arrive_or_else_on_both() {
    let halting = |does| scan(ranks(8, 1), &[(3, 5, does)]);
    let words =
        ["did not arrive while rank 3", "ranks 3, 5 took no further part", "exclude: gpu5\n"];
    let text = expect(&halting(Halts(Hung, Some(5))), 5, &[(Hung, Unit(5))], &words);
    assert!(!text.contains("--all-pairs"), "{text}");
    let words = ["one or both of rank 3", "exclude: gpu3,gpu5\n"];
    expect(&halting(Halts(Error, None)), 1, &[(Error, Either(Pair(3, 5)))], &words);
    let alone = scan(nodes(8), &[(2, 2, Halts(Hung, None))]);
    assert!(!expect(&alone, 5, &[(Hung, Unit(2))], &["alone, why"]).contains("no test of"));
}

#[test]
fn bad_links_that_share_an_end_exclude_only_that_host() {
    let results = scan(ranks(8, 1), &[(1, 3, HALF), (1, 5, HALF)]);
    let links = [3, 5].map(|end| (Slow, Link(Pair(1, end))));
    expect(&results, 4, &links, &["Hosts to exclude: gpu1\n"]);
}

#[test]
fn a_scan_that_did_not_finish_or_left_a_unit_out_does_not_pass() {
    let whole = scan(ranks(1, 8), &[]);
    expect(&ScanResults { end: End::TimedOut, ..whole.clone() }, 4, &[], &["finish (timed out)"]);
    let mut partial = whole;
    partial.tests.retain(|test| test.pair.1 != 7);
    expect(&partial, 4, &[], &["there is no test of rank 7"]);
}

#[test]
fn jitter_that_could_hide_a_loss_is_reported_and_from_a_half_fails_a_scan() {
    let jittery = |fleet, median_us| {
        let mut results = scan(fleet, &[]);
        results
            .tests
            .iter_mut()
            .flat_map(|it| &mut it.measured)
            .for_each(|it| it.median_us = median_us);
        results
    };
    assert!(!expect(&jittery(ranks(1, 8), 130.0), 0, &[], &[]).contains("too noisy"));
    expect(&jittery(ranks(1, 8), 160.0), 0, &[], &["rounds; too noisy to show a loss under 38%"]);
    expect(&jittery(ranks(1, 8), 200.0), 4, &[], &["are too noisy to show a loss under 50%"]);
    expect(&jittery(with_limit(ranks(1, 8), 300.0), 200.0), 0, &[], &[]);
}

#[test]
fn only_the_first_forty_findings_are_printed() {
    let results =
        scan(nodes(42), &(0..42).map(|it| (it, it, Halts(Error, None))).collect::<Vec<_>>());
    let lines = verdict(&results).lines();
    assert!(lines[40].starts_with(" 40. ERROR") && lines[41].contains("and 2 more"), "{lines:#?}");
}

#[test]
fn a_corrupting_unit_is_named_even_if_no_partner_is_fast_enough() {
    let verdict = verdict(&scan(with_limit(ranks(1, 3), 500.0), &[(2, 2, Corrupts)]));
    let found: Vec<_> = verdict.findings.iter().map(|it| (it.fault, it.culprit)).collect();
    assert_eq!(found, [(WrongData, Unit(2)), (Slow, Unknown(Pair(0, 1)))]);
}

#[test]
fn one_partner_cannot_tell_a_unit_from_its_link() {
    let mut results = scan(ranks(1, 8), &[(7, 7, Corrupts)]);
    results.tests.retain(|test| test.pair.1 != 7 || test.pair.0 == 0);
    expect(&results, 3, &[(WrongData, Unknown(Pair(0, 7)))], &[]);
}

#[test]
fn a_unit_that_only_just_passes_is_not_blamed_for_the_wrong_data_of_a_link() {
    let results = scan(ranks(1, 8), &[(3, 5, Corrupts), (3, 3, Reaches(370.0))]);
    expect(&results, 3, &[(WrongData, Link(Pair(3, 5)))], &[]);
}

#[test]
fn links_are_ranked_by_the_share_of_their_own_limit() {
    let does = |_, pair: Pair| match pair {
        Pair(0, 1) => HALF,
        Pair(2, 6) => Reaches(36.0),
        Pair(a, b) if a / 4 != b / 4 => Reaches(45.0),
        _ => GOOD,
    };
    let links = [Pair(0, 1), Pair(2, 6)].map(|pair| (Slow, Link(pair)));
    expect(&scan_by_round(ranks(2, 4), true, does), 4, &links, &[]);
}

#[test]
fn wrong_data_in_every_test_fails_the_scan_and_excludes_no_host() {
    let unplaced = [Pair(0, 1), Pair(0, 2), Pair(1, 2)].map(|pair| (WrongData, Unknown(pair)));
    let results = scan_by_round(ranks(3, 1), true, |_, _| Corrupts);
    assert!(!expect(&results, 3, &unplaced, &["no healthy majority"]).contains("exclude"));
}
