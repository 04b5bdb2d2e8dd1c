//! Which tests run in which round. No unit is in two tests of one round.

use itertools::Itertools;

use super::evidence::Evidence;
use super::fleet_stats::MOST_RETESTS;
use super::results::{Pair, Path, Purpose, Round, ScanResults, UnitKind};
use super::retest;

/// Enough for every pair of eight units.
const FEWEST_ROUNDS: usize = 7;

/// Has `play` add each round's tests to the survey, until none is left or it says to stop.
pub fn run_rounds<E>(
    survey: &mut ScanResults,
    all_pairs: bool,
    mut play: impl FnMut(&mut ScanResults, Round) -> Result<bool, E>,
) -> Result<(), E> {
    let mut is_out = vec![false; survey.units.len()];
    for pairs in screening(&survey.clone(), all_pairs) {
        let able = pairs.into_iter().filter(|pair| pair.units().all(|unit| !is_out[unit as usize]));
        let (round, done) =
            (able.map(|pair| (pair, Purpose::Screen)).collect_vec(), survey.tests.len());
        if !round.is_empty() && !play(survey, round)? {
            return Ok(());
        }
        let halted = survey.tests[done..].iter().filter(|test| test.halt.is_some());
        halted.flat_map(|test| test.pair.units()).for_each(|unit| is_out[unit as usize] = true);
    }
    for _ in 0..2 * (survey.rounds() + MOST_RETESTS) {
        let round = retest::round(&Evidence::of(survey));
        if round.is_empty() || !play(survey, round)? {
            break;
        }
    }
    Ok(())
}

/// Each unit alone if it has several ranks, and then pairs.
fn screening(survey: &ScanResults, all_pairs: bool) -> impl Iterator<Item = Vec<Pair>> {
    let units = (0..survey.count()).collect_vec();
    let alone = units.iter().filter(|&&unit| survey.unit(unit).ranks > 1);
    let alone = alone.map(|&unit| Pair(unit, unit)).collect_vec();

    let wanted = |units: usize| match all_pairs {
        true => units,
        false => FEWEST_ROUNDS.max(units.next_power_of_two().ilog2() as usize),
    };
    // A sample of all pairs would hold few that stay inside a node, so those get their own rounds.
    let hosts = survey.units_by_host().into_values().sorted().collect_vec();
    let is_sampled = wanted(units.len()) < full_rounds(units.len());
    let is_split = survey.kind == UnitKind::Rank && hosts.len() > 1 && is_sampled;
    let mut inside: Vec<Vec<Pair>> = Vec::new();
    for host in hosts.into_iter().filter(|_| is_split) {
        for (index, pairs) in tournament(wanted(host.len()), host).enumerate() {
            inside.resize_with(inside.len().max(index + 1), Vec::new);
            inside[index].extend(pairs);
        }
    }
    let rest = tournament(wanted(units.len()), units).map(move |mut pairs| {
        pairs.retain(|&pair| !is_split || survey.class(pair).path == Path::AcrossNodes);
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
            let facing = Some((sum + seats - seat) % seats).filter(|&facing| facing != seat);
            let facing = facing.unwrap_or(seats);
            Some(Pair(units[seat], *units.get(facing).filter(|_| seat < facing)?))
        };
        (0..seats).filter_map(meeting).collect()
    })
}
