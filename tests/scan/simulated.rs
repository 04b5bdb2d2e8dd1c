//! The planner and the verdict, against fleets whose speeds are drawn from a seed.

use std::collections::HashSet;

use records::failure::Status;
use records::record::{End, Setup};
use records::scan::evidence::Evidence;
use records::scan::results::{Pair, PairMeasurement, Round, ScanResults, Test, Unit, UnitKind};
use records::scan::schedule::run_rounds;
use records::scan::verdict::{Culprit, ScanVerdict};
use records::verdict::decide;

pub fn nodes(count: u32) -> ScanResults {
    let node = |index| Unit { host: format!("gpu{index:04}"), ranks: 8, device: None };
    let case = "all_reduce 256M float sum".into();
    let setup =
        Setup { device: Some("simulated".into()), shared_device: Some(false), ..Setup::default() };
    let units = (0..count).map(node).collect();
    ScanResults { end: End::Complete, ..ScanResults::new(setup, UnitKind::Node, case, None, units) }
}

fn ranks(hosts: u32, each: u32) -> ScanResults {
    let rank = |index| Unit {
        host: format!("gpu{}", index / each),
        ranks: 1,
        device: Some((index % each) as usize),
    };
    ScanResults { kind: UnitKind::Rank, units: (0..hosts * each).map(rank).collect(), ..nodes(0) }
}

/// Every test varies by 2%, and one in fifty is disturbed and loses up to half.
pub fn scan(
    mut survey: ScanResults,
    all_pairs: bool,
    seed: u64,
    speed: impl Fn(u32, Pair) -> f64,
) -> ScanResults {
    let mut random = fastrand::Rng::with_seed(seed);
    let play = |survey: &mut ScanResults, tests: Round| {
        let (round, mut busy) = (survey.rounds() + 1, HashSet::new());
        for (pair, purpose) in tests {
            assert!(pair.units().all(|unit| busy.insert(unit)), "{pair:?} overlaps another test");
            let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
            let kept = if random.u32(..50) == 0 { 1.0 - random.f64() / 2.0 } else { 1.0 };
            let busbw_gb_s = speed(round, pair) * (1.0 + 0.02 * normal) * kept;
            let time_us = 1e6 / busbw_gb_s;
            let measured =
                Some(PairMeasurement { busbw_gb_s, time_us, median_us: time_us * 1.02, wrong: 0 });
            survey.tests.push(Test { round, pair, purpose, measured, halt: None });
        }
        Ok::<_, ()>(true)
    };
    run_rounds(&mut survey, all_pairs, play).unwrap();
    survey
}

fn verdict(survey: &ScanResults) -> ScanVerdict {
    ScanVerdict::of(&Evidence::of(survey))
}

fn culprits(survey: &ScanResults) -> Vec<Culprit> {
    verdict(survey).findings.iter().map(|finding| finding.culprit).collect()
}

/// A pair is as slow as its slower unit.
fn with_slow(slow: &[(u32, f64)], pair: Pair) -> f64 {
    let shares = slow.iter().filter(|(unit, _)| pair.units().any(|own| own == *unit));
    400.0 * shares.map(|&(_, share)| share).fold(1.0, f64::min)
}

/// Two nodes that are slow everywhere, one that is slow only with others, and a slow link.
pub fn large_faulty_fleet(seed: u64) -> ScanResults {
    scan(nodes(4096), false, seed, |_, pair| match pair {
        Pair(1000, 3095) => 310.0,
        Pair(77, 77) => 400.0,
        _ => with_slow(&[(77, 0.6), (2500, 0.3), (4095, 0.7)], pair),
    })
}

#[test]
fn faults_among_4096_nodes_are_ranked_in_few_rounds() {
    let survey = large_faulty_fleet(1);
    let expected =
        [2500, 77, 4095].map(Culprit::Unit).into_iter().chain([Culprit::Link(Pair(1000, 3095))]);
    assert_eq!(culprits(&survey), expected.collect::<Vec<_>>());
    assert_eq!(verdict(&survey).excluded.len(), 4);
    assert!(survey.rounds() <= 36, "{} rounds", survey.rounds());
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
        let survey = scan(nodes(32), false, seed, |_, pair| match pair {
            Pair(3, 3) => 400.0,
            _ => with_slow(&[(3, 0.88)], pair),
        });
        assert!(culprits(&survey).iter().all(|&it| it == Culprit::Unit(3)), "seed {seed}");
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
        let mut survey = ranks(1, count);
        survey.min_busbw = Some(1.0);
        let survey = scan(survey, true, 0, |_, _| 400.0);
        let pairs: HashSet<_> = survey.tests.iter().map(|test| test.pair).collect();
        assert_eq!([pairs.len(), survey.tests.len()], [(count * (count - 1) / 2) as usize; 2]);
        assert!(survey.rounds() <= count);
    }
}

#[test]
fn any_minority_of_slow_units_is_named_and_no_majority_is() {
    for count in 3..=9 {
        for slow_count in 1..=count - 2 {
            let slow: Vec<_> = (0..slow_count).map(|unit| (unit, 0.4)).collect();
            let survey = scan(ranks(1, count), true, 3, |_, pair| with_slow(&slow, pair));
            let verdict = verdict(&survey);
            let context = format!("{slow_count} of {count}: {:#?}", verdict.lines());
            assert_eq!(decide(verdict.outcomes()), Status::GateMissed, "{context}");
            if 2 * slow_count < count {
                let mut found = culprits(&survey);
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
    let mut survey = ranks(1, 8);
    survey.min_busbw = Some(300.0);
    let verdict = verdict(&scan(survey, false, 0, |_, _| 100.0));
    assert_eq!((decide(verdict.outcomes()), verdict.excluded.len()), (Status::GateMissed, 0));
    assert!(verdict.headline().contains("can't tell"));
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
        let mut survey = nodes(12);
        survey.units[..small as usize].iter_mut().for_each(|node| node.ranks = 4);
        verdict(&scan(survey, false, 0, |_, pair| if pair.0 < small { 200.0 } else { 400.0 }))
    };
    assert_eq!(decide(with_small(5).outcomes()), Status::Passed);
    let lone = with_small(1);
    assert_eq!((decide(lone.outcomes()), lone.findings.len()), (Status::GateMissed, 0));
    assert!(lone.doubts[0].contains("judge the speed of node gpu0000;"), "{:?}", lone.doubts);
}

#[test]
fn a_fabric_that_slows_down_during_the_retests_convicts_nobody() {
    let speed = |round, pair| if round > 8 || pair == Pair(3, 5) { 200.0 } else { 400.0 };
    let survey = scan(nodes(8), false, 0, speed);
    assert_eq!(decide(verdict(&survey).outcomes()), Status::Passed);
}

#[test]
fn a_corrupting_unit_is_named_even_if_its_partners_look_slow() {
    let mut survey = scan(nodes(5), true, 1, |_, _| 100.0);
    for test in &mut survey.tests {
        let (corrupts, measured) =
            (test.pair.units().any(|unit| unit == 2), test.measured.as_mut().unwrap());
        if !test.pair.is_alone() {
            measured.wrong = u64::from(corrupts);
            measured.busbw_gb_s = if corrupts { 100.0 } else { 3.0 };
        }
    }
    let verdict = ScanVerdict::of(&Evidence::of(&survey));
    assert_eq!(
        (decide(verdict.outcomes()), verdict.findings[0].culprit),
        (Status::WrongData, Culprit::Unit(2))
    );
}
