//! The limits that follow from a fleet's first tests.

use records::scan::fleet_stats::FleetStats;
use records::scan::results::{Pair, PairMeasurement};

const TRIANGLE: [Pair; 3] = [Pair(0, 1), Pair(0, 2), Pair(1, 2)];

/// `jitter` is the median iteration's time over that of the fast one that is reported.
fn measured(busbw_gb_s: f64, jitter: f64) -> PairMeasurement {
    PairMeasurement { busbw_gb_s, time_us: 1.0, median_us: jitter, wrong: 0 }
}

fn fleet(pairs: &[Pair], jitter: f64) -> FleetStats {
    FleetStats::of(&pairs.iter().map(|&pair| (pair, measured(400.0, jitter))).collect::<Vec<_>>())
}

#[test]
fn there_is_no_limit_with_two_units_or_with_one_unit_in_every_pair() {
    assert_eq!(fleet(&[Pair(0, 0), Pair(1, 1)], 1.0).limit(&[]), None);
    assert_eq!(fleet(&[Pair(0, 1), Pair(1, 2), Pair(1, 3)], 1.0).limit(&[]), None);
    assert_eq!(fleet(&TRIANGLE, 1.0).limit(&[]), Some(360.0));
}

#[test]
fn controls_lower_the_limit_and_never_raise_it() {
    let beside = |busbw, jitter| fleet(&TRIANGLE, 1.0).limit(&[measured(busbw, jitter)]);
    assert_eq!(beside(200.0, 1.0), Some(180.0));
    assert_eq!(beside(200.0, 2.0), Some(100.0));
    assert_eq!(beside(800.0, 1.0), Some(360.0));
}

#[test]
fn a_pair_close_to_the_median_is_not_marginal_however_high_the_limit() {
    let fleet = fleet(&TRIANGLE, 1.0);
    assert!(fleet.is_marginal(379.0, 375.0) && !fleet.is_marginal(380.0, 375.0));
}

#[test]
fn jitter_calls_for_more_retests() {
    assert_eq!([1.0, 2.0].map(|jitter| fleet(&TRIANGLE, jitter).retests_needed(0)), [3, 10]);
}
