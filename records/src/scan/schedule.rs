//! Which tests run in which round. No unit is in two tests of one round.

use std::collections::HashSet;

use itertools::Itertools;

use super::evidence::{Evidence, halted_units};
use super::fleet_stats::MOST_RETESTS;
use super::results::{Pair, Path, Purpose, Round, ScanResults, UnitKind};
use super::retest;

/// Enough for every pair of eight units.
const FEWEST_ROUNDS: usize = 7;

/// Has `play` add each round's tests to the results, until none is left or it says to stop.
pub fn run_rounds<E>(
    results: &mut ScanResults,
    all_pairs: bool,
    mut play: impl FnMut(&mut ScanResults, Round) -> Result<bool, E>,
) -> Result<(), E> {
    let mut halted = HashSet::new();
    for mut pairs in screening(&results.clone(), all_pairs) {
        pairs.retain(|pair| pair.units().all(|unit| !halted.contains(&unit)));
        let round = pairs.into_iter().map(|pair| (pair, Purpose::Screen)).collect_vec();
        let tests_before = results.tests.len();
        if !round.is_empty() && !play(results, round)? {
            return Ok(());
        }
        halted.extend(halted_units(&results.tests[tests_before..]));
    }
    for _ in 0..2 * (results.rounds() + MOST_RETESTS) {
        let round = retest::round(&Evidence::of(results));
        if round.is_empty() || !play(results, round)? {
            break;
        }
    }
    Ok(())
}

/// Each unit alone if it has several ranks, and then pairs.
fn screening(results: &ScanResults, all_pairs: bool) -> impl Iterator<Item = Vec<Pair>> {
    let units = (0..results.count()).collect_vec();
    let alone = units.iter().filter(|&&unit| results.unit(unit).ranks > 1);
    let alone = alone.map(|&unit| Pair(unit, unit)).collect_vec();

    let wanted = |units: usize| match all_pairs {
        true => units,
        false => FEWEST_ROUNDS.max(units.next_power_of_two().ilog2() as usize),
    };
    // A sample of all pairs would hold few that stay inside a node, so those get their own rounds.
    let hosts = results.units_by_host().into_values().sorted().collect_vec();
    let is_sampled = wanted(units.len()) < full_rounds(units.len());
    let is_split = results.kind == UnitKind::Rank && hosts.len() > 1 && is_sampled;
    let mut inside: Vec<Vec<Pair>> = Vec::new();
    if is_split {
        for (round, pairs) in
            hosts.into_iter().flat_map(|it| tournament(wanted(it.len()), it).enumerate())
        {
            inside.resize_with(inside.len().max(round + 1), Vec::new);
            inside[round].extend(pairs);
        }
    }
    let rest = tournament(wanted(units.len()), units).map(move |mut pairs| {
        pairs.retain(|&pair| !is_split || results.class(pair).path == Path::AcrossNodes);
        pairs
    });
    [alone].into_iter().chain(inside).chain(rest)
}

fn full_rounds(units: usize) -> usize {
    (units - 1) | 1
}

/// Up to `wanted` rounds, evenly spaced, of a tournament in which every two units meet once.
fn tournament(wanted: usize, units: Vec<u32>) -> impl Iterator<Item = Vec<Pair>> {
    let seats = full_rounds(units.len());
    let rounds = wanted.min(seats);
    (0..rounds).map(move |round| {
        let sum = round * seats / rounds;
        let meeting = |seat: usize| {
            // One seat faces itself. It meets the last unit of an even count, or else sits out.
            let facing = (sum + seats - seat) % seats;
            let facing = if facing == seat { seats } else { facing };
            (seat < facing && facing < units.len()).then(|| Pair(units[seat], units[facing]))
        };
        (0..seats).filter_map(meeting).collect()
    })
}
