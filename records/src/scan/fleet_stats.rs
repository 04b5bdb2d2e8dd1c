//! How fast a healthy test of one class is, and how much less counts as slow.

use itertools::Itertools;

use super::results::{Pair, PairMeasurement};

/// A loss smaller than this is never held against a pair.
const LEAST_MARGIN: f64 = 0.10;
/// However widely the pairs differ, a loss larger than this is retested.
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
    /// The share of the median that a pair may lose. None if there are too few pairs to compare.
    margin: Option<f64>,
    /// What healthy pairs reach in their median iteration.
    usual: f64,
    /// What the median unit reaches with its best partner.
    typical_best: f64,
    pairs: usize,
}

impl FleetStats {
    /// `pairs` holds each pair's first test, and is not empty.
    pub fn of(pairs: &[(Pair, PairMeasurement)]) -> Self {
        // A slow unit slows every pair that it is in, so a minority of units can spoil most pairs.
        // Such units are slow even with their best partner, and their pairs are left out.
        let ends =
            pairs.iter().flat_map(|(pair, it)| pair.units().map(|unit| (unit, it.busbw_gb_s)));
        let bests = ends.into_grouping_map().max_by(|_, a, b| a.total_cmp(b));
        let (typical_best, spread) = median_and_spread(bests.values().copied().collect());
        let least = typical_best * (1.0 - margin_for(spread));
        let healthy = pairs.iter().filter(|(pair, _)| pair.units().all(|it| bests[&it] >= least));
        let healthy = healthy.map(|(_, measured)| measured).collect_vec();

        let usual = median(healthy.iter().map(|it| it.median_busbw()).collect());
        let (median, spread) = median_and_spread(healthy.iter().map(|it| it.busbw_gb_s).collect());
        // A unit that is in every pair would be compared only with itself.
        let is_in_all = |unit| pairs.iter().all(|(pair, _)| pair.0 == unit || pair.1 == unit);
        let can_compare = bests.len() > 2 && !pairs[0].0.units().any(is_in_all);
        let margin = can_compare.then(|| margin_for(spread));
        Self { median, spread, margin, usual, typical_best, pairs: pairs.len() }
    }

    /// The least that passes, beside these controls. Where times jitter, a fast iteration is luck,
    /// so a pair whose fast iterations match the others' median ones passes too.
    pub fn limit(&self, controls: &[PairMeasurement]) -> Option<f64> {
        let kept = 1.0 - self.margin?;
        let of_controls = controls.iter().map(|it| it.median_busbw().min(it.busbw_gb_s * kept));
        let now = (!controls.is_empty()).then(|| median(of_controls.collect()));
        Some(self.usual.min(self.median * kept).min(now.unwrap_or(f64::MAX)))
    }

    /// Whether `busbw` passes `limit` so narrowly that it shows a weak unit more than a healthy one.
    pub fn is_marginal(&self, busbw: f64, limit: f64) -> bool {
        let half = self.margin.unwrap_or(0.0) / 2.0;
        busbw < (limit * (1.0 + half)).min(self.median * (1.0 - half))
    }

    /// Whether `busbw` is far beyond most units, and beyond these controls.
    pub fn is_outrun_by(&self, busbw: f64, controls: &[PairMeasurement]) -> bool {
        let others = controls.iter().map(|it| it.busbw_gb_s).fold(self.typical_best, f64::max);
        self.limit(&[]).is_some_and(|limit| busbw > others * LEAST_LEAD.max(self.median / limit))
    }

    /// The share of the median that lies above the limit.
    pub fn tolerated_loss(&self) -> f64 {
        self.limit(&[]).map_or(0.0, |limit| 1.0 - limit / self.median)
    }

    /// How many retests in a row a healthy pair will not fail by chance. That chance is the share
    /// of pairs that were `transients`, slow only at first, or more where the limit shows noise.
    pub fn retests_needed(&self, transients: usize) -> u32 {
        const FALSE_ALARMS: f64 = 1e-5;
        let by_noise = (self.tolerated_loss().min(MOST_MARGIN) - LEAST_MARGIN) * 0.75;
        let chance = (transients as f64 / self.pairs as f64).max(by_noise).clamp(1e-3, 0.9);
        let needed = (FALSE_ALARMS / self.pairs as f64).ln() / chance.ln() - 1.0;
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
fn median_and_spread(values: Vec<f64>) -> (f64, f64) {
    let middle = median(values.clone());
    let nearness = values.iter().map(|value| -(value / middle - 1.0).abs());
    (middle, -1.4826 * median(nearness.collect()))
}
