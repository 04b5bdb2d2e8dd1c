//! The planner and the verdict, against fleets whose speeds are drawn from a seed.

use std::collections::HashSet;

use records::failure::Status;
use records::scan::blame::Culprit;
use records::scan::evidence::Evidence;
use records::scan::results::{Pair, ScanResults};
use records::scan::verdict::ScanVerdict;
use records::verdict::decide;

use crate::fleet::*;

pub fn verdict(results: &ScanResults) -> ScanVerdict {
    ScanVerdict::of(&Evidence::of(results))
}

fn culprits(results: &ScanResults) -> Vec<Culprit> {
    verdict(results).findings.iter().map(|finding| finding.culprit).collect()
}

#[test]
fn faults_among_4096_nodes_are_ranked_in_few_rounds() {
    let results = large_faulty_fleet(1);
    let expected =
        [2500, 77, 4095].map(Culprit::Unit).into_iter().chain([Culprit::Link(Pair(1000, 3095))]);
    assert_eq!(culprits(&results), expected.collect::<Vec<_>>());
    assert_eq!(verdict(&results).excluded.len(), 4);
    assert!(results.rounds() <= 36, "{} rounds", results.rounds());
}

#[test]
fn noise_alone_raises_no_alarm() {
    for (count, seeds) in [(3, 200), (7, 200), (32, 50), (4096, 1)] {
        for seed in 0..seeds {
            let verdict = verdict(&scan(nodes(count), false, seed, |_, _| 400.0));
            assert_eq!(
                decide(verdict.outcomes()),
                Status::Passed,
                "seed {seed}: {:#?}",
                verdict.lines()
            );
        }
    }
}

#[test]
fn a_loss_of_a_fifth_is_found_and_placed() {
    for (count, seed) in
        [7, 32].into_iter().flat_map(|count| (0..20).map(move |seed| (count, seed)))
    {
        let unit = scan(nodes(count), false, seed, |_, pair| with_slow(&[(3, 0.8)], pair));
        assert_eq!(culprits(&unit), [Culprit::Unit(3)], "{count} nodes, seed {seed}");
        let link = scan(
            nodes(count),
            true,
            seed,
            |_, pair| if pair == Pair(3, 5) { 320.0 } else { 400.0 },
        );
        assert_eq!(culprits(&link), [Culprit::Link(Pair(3, 5))], "{count} nodes, seed {seed}");
    }
}

#[test]
fn a_unit_that_is_just_at_the_limit_is_not_taken_for_its_links() {
    for seed in 0..20 {
        let results = scan(nodes(32), false, seed, |_, pair| match pair {
            Pair(3, 3) => 400.0,
            _ => with_slow(&[(3, 0.88)], pair),
        });
        assert!(culprits(&results).iter().all(|&it| it == Culprit::Unit(3)), "seed {seed}");
    }
}

#[test]
#[ignore = "slow without --release"]
fn a_hundred_large_fleets_are_judged_rightly() {
    let mut most_rounds = 0;
    for seed in 0..50 {
        let (healthy, faulty) =
            (scan(nodes(4096), false, seed, |_, _| 400.0), large_faulty_fleet(seed));
        assert_eq!(decide(verdict(&healthy).outcomes()), Status::Passed, "seed {seed}");
        assert_eq!(culprits(&faulty).len(), 4, "seed {seed}");
        most_rounds = most_rounds.max(healthy.rounds()).max(faulty.rounds());
    }
    println!("at most {most_rounds} rounds");
}

#[test]
fn all_pairs_means_every_pair_in_about_as_many_rounds_as_units() {
    for count in 2..=20 {
        let mut results = ranks(1, count);
        results.min_busbw = Some(1.0);
        let results = scan(results, true, 0, |_, _| 400.0);
        let pairs: HashSet<_> = results.tests.iter().map(|test| test.pair).collect();
        assert_eq!([pairs.len(), results.tests.len()], [(count * (count - 1) / 2) as usize; 2]);
        assert!(results.rounds() <= count);
    }
}

#[test]
fn any_minority_of_slow_units_is_named_and_no_majority_is() {
    for count in 3..=9 {
        for slow_count in 1..=count - 2 {
            let slow: Vec<_> = (0..slow_count).map(|unit| (unit, 0.4)).collect();
            let results = scan(ranks(1, count), true, 3, |_, pair| with_slow(&slow, pair));
            let verdict = verdict(&results);
            let context = format!("{slow_count} of {count}: {:#?}", verdict.lines());
            assert_eq!(decide(verdict.outcomes()), Status::GateMissed, "{context}");
            if 2 * slow_count < count {
                let mut found = culprits(&results);
                found.sort();
                assert_eq!(
                    found,
                    (0..slow_count).map(Culprit::Unit).collect::<Vec<_>>(),
                    "{context}"
                );
            } else {
                assert!(verdict.excluded.is_empty(), "{context}");
                assert!(verdict.doubts[0].contains("no healthy majority"), "{context}");
            }
        }
    }
}

#[test]
fn a_fleet_that_is_slow_throughout_fails_only_a_given_limit() {
    let mut results = ranks(1, 8);
    results.min_busbw = Some(300.0);
    let verdict = verdict(&scan(results, false, 0, |_, _| 100.0));
    assert_eq!((decide(verdict.outcomes()), verdict.excluded.len()), (Status::GateMissed, 0));
    assert!(verdict.headline.contains("can't tell"));
}

#[test]
fn ranks_inside_a_node_and_across_nodes_are_compared_apart() {
    let speed = |pair: Pair| if pair.0 / 8 == pair.1 / 8 { 400.0 } else { 45.0 };
    let healthy = scan(ranks(16, 8), false, 0, |_, pair| speed(pair));
    assert_eq!(decide(verdict(&healthy).outcomes()), Status::Passed);
    let bad_adapter = |_, pair: Pair| match speed(pair) {
        45.0 if pair.units().any(|unit| unit == 19) => 22.0,
        _ if pair == Pair(65, 70) => 250.0,
        usual => usual,
    };
    let faulty = scan(ranks(16, 8), false, 0, bad_adapter);
    assert_eq!(culprits(&faulty), [Culprit::Unit(19), Culprit::Link(Pair(65, 70))]);
}

#[test]
fn nodes_are_compared_with_those_of_as_many_ranks() {
    let with_small = |small: u32| {
        let mut results = nodes(12);
        results.units[..small as usize].iter_mut().for_each(|node| node.ranks = 4);
        verdict(&scan(results, false, 0, |_, pair| if pair.0 < small { 200.0 } else { 400.0 }))
    };
    assert_eq!(decide(with_small(5).outcomes()), Status::Passed);
    let lone = with_small(1);
    assert_eq!((decide(lone.outcomes()), lone.findings.len()), (Status::GateMissed, 0));
    assert!(lone.doubts[0].contains("judge the speed of node gpu0000;"), "{:?}", lone.doubts);
}

#[test]
fn nobody_is_blamed_when_the_whole_fleet_slows_down_during_the_retests() {
    let speed = |round, pair| if round > 8 || pair == Pair(3, 5) { 200.0 } else { 400.0 };
    let results = scan(nodes(8), false, 0, speed);
    assert_eq!(decide(verdict(&results).outcomes()), Status::Passed);
}

#[test]
fn a_corrupting_unit_is_named_even_if_its_partners_look_slow() {
    let mut results = scan(nodes(5), true, 1, |_, _| 100.0);
    for test in &mut results.tests {
        let (corrupts, measured) =
            (test.pair.units().any(|unit| unit == 2), test.measured.as_mut().unwrap());
        if !test.pair.is_alone() {
            measured.wrong = u64::from(corrupts);
            measured.busbw_gb_s = if corrupts { 100.0 } else { 3.0 };
        }
    }
    let verdict = ScanVerdict::of(&Evidence::of(&results));
    assert_eq!(
        (decide(verdict.outcomes()), verdict.findings[0].culprit),
        (Status::WrongData, Culprit::Unit(2))
    );
}
