//! How fast a sound test of one class is, and how much less counts as slow.

use std::collections::HashMap;

use itertools::Itertools;

use super::survey::{Figures, Pair};

/// A loss smaller than this is never held against a link.
const LEAST_MARGIN: f64 = 0.10;
/// A loss larger than this is always retested, however noisy the fleet.
const MOST_MARGIN: f64 = 0.50;
const DEVIATIONS: f64 = 4.0;
/// A minority this much faster than the rest means that the rest cannot be the standard.
const LEAST_LEAD: f64 = 1.25;
const FEWEST_RETESTS: u32 = 3;
pub const MOST_RETESTS: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub median: f64,
    /// Relative to the median, like a standard deviation.
    pub spread: f64,
    /// The share of the median that a link may lose. None if there are too few links to compare.
    pub margin: Option<f64>,
    /// What the median unit reaches with its best partner.
    typical_best: f64,
}

impl Norm {
    /// `links` holds each link's first test, and is not empty.
    pub fn of(links: &[(Pair, Figures)]) -> Self {
        // A slow unit slows every pair that it is in, so a minority of units can spoil most pairs.
        // They are told by their best figures, and left out.
        let ends =
            links.iter().flat_map(|(pair, it)| pair.units().map(|unit| (unit, it.busbw_gb_s)));
        let bests: HashMap<u32, f64> = ends.into_grouping_map().max_by(|_, a, b| a.total_cmp(b));
        let (typical_best, spread) = centre(bests.values().copied().collect());
        let least = typical_best * (1.0 - margin_for(spread, 0.0));
        let sound = links.iter().filter(|(pair, _)| pair.units().all(|unit| bests[&unit] >= least));
        let sound = sound.map(|(_, figures)| figures).collect_vec();

        let (middle, spread) = centre(sound.iter().map(|it| it.busbw_gb_s).collect());
        let jitter = median(sound.iter().map(|it| 1.0 - it.time_us / it.median_us).collect());
        let is_in_all = |unit| links.iter().all(|(pair, _)| pair.0 == unit || pair.1 == unit);
        let can_compare = bests.len() > 2 && !links[0].0.units().any(is_in_all);
        let margin = can_compare.then(|| margin_for(spread, jitter));
        Self { median: middle, spread, margin, typical_best }
    }

    /// The least that passes, at a moment when sound pairs reach `control`.
    pub fn limit(&self, control: Option<f64>) -> Option<f64> {
        Some(self.median.min(control.unwrap_or(f64::MAX)) * (1.0 - self.margin?))
    }

    /// Whether `busbw` is far beyond most units, even at a moment when they reach `control`.
    pub fn is_outrun_by(&self, busbw: f64, control: Option<f64>) -> bool {
        let others = self.typical_best.max(control.unwrap_or(0.0));
        self.margin.is_some_and(|margin| busbw > others * LEAST_LEAD.max(1.0 / (1.0 - margin)))
    }

    /// How many retests chance will not fail in a row, when `flukes` of `links` looked slow at first.
    pub fn retests_needed(&self, flukes: usize, links: usize) -> u32 {
        const FALSE_ALARMS: f64 = 1e-5;
        let by_noise = (self.margin.unwrap_or(LEAST_MARGIN) - LEAST_MARGIN) * 0.75;
        let chance = (flukes as f64 / links as f64).max(by_noise).clamp(1e-3, 0.9);
        let needed = (FALSE_ALARMS / links as f64).ln() / chance.ln() - 1.0;
        (needed.ceil() as u32).clamp(FEWEST_RETESTS, MOST_RETESTS)
    }
}

fn margin_for(spread: f64, jitter: f64) -> f64 {
    (DEVIATIONS * spread).max(jitter).clamp(LEAST_MARGIN, MOST_MARGIN)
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
