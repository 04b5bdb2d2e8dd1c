//! Runs that are repeats of each other, folded into one.

use std::collections::HashMap;

use itertools::Itertools;

use super::tally::{PlacedCase, Tally};
use crate::record::{Run, Setup};
use crate::setup::{Weight, variant_names};

#[derive(Clone)]
pub struct Repeats {
    /// What sets them apart from the other runs that were grouped; empty if there are no others.
    pub name: String,
    /// That of the first.
    pub setup: Setup,
    pub tally: Tally,
    /// Their places among the runs that were grouped.
    pub runs: Vec<usize>,
}

impl Repeats {
    pub fn group(runs: &[Run]) -> Vec<Self> {
        let names = variant_names(&runs.iter().map(|run| &run.setup).collect_vec());
        let mut groups = Vec::new();
        let mut places = HashMap::new();
        for (index, (run, name)) in runs.iter().zip(&names).enumerate() {
            let place = *places.entry(run.setup.kind()).or_insert_with(|| {
                let (name, setup) = (name.clone(), run.setup.clone());
                groups.push(Self { name, setup, tally: Tally::default(), runs: Vec::new() });
                groups.len() - 1
            });
            groups[place].tally.extend(&run.records);
            groups[place].runs.push(index);
        }
        groups
    }

    /// The places of those among `old` that share a case with a run, and differ least from it.
    pub fn closest<'a>(
        old: impl Iterator<Item = &'a Self>,
        setup: &Setup,
        tally: &Tally,
    ) -> Vec<usize> {
        let is_shared =
            |old: &Self, row: &PlacedCase| row.moves_data() && old.tally.rows.contains_key(row);
        let related =
            old.enumerate().filter(|(_, old)| tally.rows.keys().any(|row| is_shared(old, row)));
        let mut candidates = related.collect_vec();
        // Where each run has a label of its own, this spares comparing every pair in full.
        if candidates.iter().any(|(_, old)| old.setup.kind() == setup.kind()) {
            candidates.retain(|(_, old)| old.setup.label == setup.label);
        }
        let distance = |(_, old): &(usize, &Self)| {
            let differences = setup.differences_from(&old.setup);
            let differs_in = |weight| differences.iter().any(|it| it.weight == weight);
            (
                old.setup.ranks != setup.ranks,
                differs_in(Weight::Incomparable),
                differs_in(Weight::Variant),
            )
        };
        candidates
            .into_iter()
            .min_set_by_key(distance)
            .into_iter()
            .map(|(place, _)| place)
            .collect()
    }
}
