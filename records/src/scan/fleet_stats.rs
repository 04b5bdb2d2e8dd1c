//! How fast a sound test of one class is, and how much less counts as slow.

use std::collections::HashMap;

use itertools::Itertools;

use super::results::{Pair, PairMeasurement};

/// A loss smaller than this is never held against a link.
const LEAST_MARGIN: f64 = 0.10;
/// However widely the links differ, a loss larger than this is retested.
const MOST_MARGIN: f64 = 0.50;
const DEVIATIONS: f64 = 4.0;
/// A minority this much faster than the rest means that the rest cannot be the standard.
const LEAST_LEAD: f64 = 1.25;
const FEWEST_RETESTS: u32 = 3;
pub const MOST_RETESTS: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub struct FleetStats {
    pub median: f64,
    /// Relative to the median, like a standard deviation.
    pub spread: f64,
    /// The share of the median that a link may lose. None if there are too few links to compare.
    margin: Option<f64>,
    /// What sound links reach in their median iteration.
    usual: f64,
    /// What the median unit reaches with its best partner.
    typical_best: f64,
}

impl FleetStats {
    /// `links` holds each link's first test, and is not empty.
    pub fn of(links: &[(Pair, PairMeasurement)]) -> Self {
        // A slow unit slows every pair that it is in, so a minority of units can spoil most pairs.
        // They are told by their best figures, and left out.
        let ends =
            links.iter().flat_map(|(pair, it)| pair.units().map(|unit| (unit, it.busbw_gb_s)));
        let bests: HashMap<u32, f64> = ends.into_grouping_map().max_by(|_, a, b| a.total_cmp(b));
        let (typical_best, spread) = centre(bests.values().copied().collect());
        let least = typical_best * (1.0 - margin_for(spread));
        let sound = links.iter().filter(|(pair, _)| pair.units().all(|unit| bests[&unit] >= least));
        let sound = sound.map(|(_, figures)| figures).collect_vec();

        let (middle, spread) = centre(sound.iter().map(|it| it.busbw_gb_s).collect());
        let usual = median(sound.iter().map(|it| it.usual_busbw()).collect());
        let is_in_all = |unit| links.iter().all(|(pair, _)| pair.0 == unit || pair.1 == unit);
        let can_compare = bests.len() > 2 && !links[0].0.units().any(is_in_all);
        let margin = can_compare.then(|| margin_for(spread));
        Self { median: middle, spread, margin, usual, typical_best }
    }

    /// The least that passes, beside these controls. On a jittery fabric a good iteration is luck,
    /// so a link whose good ones match the others' usual ones passes too.
    pub fn limit(&self, controls: &[PairMeasurement]) -> Option<f64> {
        let kept = 1.0 - self.margin?;
        let of_controls = controls.iter().map(|it| it.usual_busbw().min(it.busbw_gb_s * kept));
        let now = (!controls.is_empty()).then(|| median(of_controls.collect()));
        Some(self.usual.min(self.median * kept).min(now.unwrap_or(f64::MAX)))
    }

    /// Whether `busbw` passes `limit` so narrowly that it shows a weak unit more than a sound one.
    pub fn is_marginal(&self, busbw: f64, limit: f64) -> bool {
        let half = self.margin.unwrap_or(0.0) / 2.0;
        busbw < (limit * (1.0 + half)).min(self.median * (1.0 - half))
    }

    /// Whether `busbw` is far beyond most units, and beyond these controls.
    pub fn is_outrun_by(&self, busbw: f64, controls: &[PairMeasurement]) -> bool {
        let others = controls.iter().map(|it| it.busbw_gb_s).fold(self.typical_best, f64::max);
        self.limit(&[]).is_some_and(|limit| busbw > others * LEAST_LEAD.max(self.median / limit))
    }

    /// How many retests chance will not fail in a row, when `flukes` of `links` looked slow at first.
    pub fn retests_needed(&self, flukes: usize, links: usize) -> u32 {
        const FALSE_ALARMS: f64 = 1e-5;
        let loss = self.limit(&[]).map_or(0.0, |limit| 1.0 - limit / self.median);
        let by_noise = (loss.min(MOST_MARGIN) - LEAST_MARGIN) * 0.75;
        let chance = (flukes as f64 / links as f64).max(by_noise).clamp(1e-3, 0.9);
        let needed = (FALSE_ALARMS / links as f64).ln() / chance.ln() - 1.0;
        (needed.ceil() as u32).clamp(FEWEST_RETESTS, MOST_RETESTS)
    }
}

fn margin_for(spread: f64) -> f64 {
    (DEVIATIONS * spread).clamp(LEAST_MARGIN, MOST_MARGIN)
}

/// The higher of the middle two, where there are two.
pub fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The median, and the median deviation from it on the scale of a standard deviation.
fn centre(values: Vec<f64>) -> (f64, f64) {
    let middle = median(values.clone());
    let nearness = values.iter().map(|value| -(value / middle - 1.0).abs());
    (middle, -1.4826 * median(nearness.collect()))
}
