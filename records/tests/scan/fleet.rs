//! Fleets whose speeds are drawn from a seed.

use std::collections::HashSet;

use records::record::{End, Setup};
use records::scan::results::{Pair, PairMeasurement, Round, ScanResults, Test, Unit, UnitKind};
use records::scan::schedule::run_rounds;

pub fn nodes(count: u32) -> ScanResults {
    let node = |index| Unit { host: format!("gpu{index:04}"), ranks: 8, device: None };
    let case = "all_reduce 256M float sum".into();
    let setup =
        Setup { device: Some("simulated".into()), shared_device: Some(false), ..Setup::default() };
    let units = (0..count).map(node).collect();
    ScanResults { end: End::Complete, ..ScanResults::new(setup, UnitKind::Node, case, None, units) }
}

pub fn ranks(hosts: u32, each: u32) -> ScanResults {
    let rank = |index| Unit {
        host: format!("gpu{}", index / each),
        ranks: 1,
        device: Some((index % each) as usize),
    };
    ScanResults { kind: UnitKind::Rank, units: (0..hosts * each).map(rank).collect(), ..nodes(0) }
}

/// Every test varies by 2%, and one in fifty is disturbed and loses up to half.
pub fn scan(
    mut results: ScanResults,
    all_pairs: bool,
    seed: u64,
    speed: impl Fn(u32, Pair) -> f64,
) -> ScanResults {
    let mut random = fastrand::Rng::with_seed(seed);
    let play = |results: &mut ScanResults, tests: Round| {
        let (round, mut busy) = (results.rounds() + 1, HashSet::new());
        for (pair, purpose) in tests {
            assert!(pair.units().all(|unit| busy.insert(unit)), "{pair:?} overlaps another test");
            let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
            let kept = if random.u32(..50) == 0 { 1.0 - random.f64() / 2.0 } else { 1.0 };
            let busbw_gb_s = speed(round, pair) * (1.0 + 0.02 * normal) * kept;
            let time_us = 1e6 / busbw_gb_s;
            let measured =
                Some(PairMeasurement { busbw_gb_s, time_us, median_us: time_us * 1.02, wrong: 0 });
            results.tests.push(Test { round, pair, purpose, measured, halt: None });
        }
        Ok::<_, ()>(true)
    };
    run_rounds(&mut results, all_pairs, play).unwrap();
    results
}

/// A pair is as slow as its slower unit.
pub fn with_slow(slow: &[(u32, f64)], pair: Pair) -> f64 {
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
