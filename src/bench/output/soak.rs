//! The summary of a long run. Its memory grows with the cases, not with the repeats.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Instant;

use anyhow::Result;
use hdrhistogram::Histogram;
use records::gate::live::LiveVerdict;
use records::record::{Case, Placement};

use super::{Sink, TableRow, Totals, print};
use crate::bench::memory::MemoryUse;

/// Every failure is also explained when it happens, and is in the CSV with its time.
const MOST_FAILURES_LISTED: usize = 1000;

struct History {
    began: Instant,
    /// To 1%, in nanoseconds.
    times: Histogram<u32>,
    least: f64,
    trend: Trend,
}

/// A least-squares line through points that are not kept.
#[derive(Default)]
struct Trend {
    points: f64,
    mean_x: f64,
    mean_y: f64,
    spread_x: f64,
    spread_xy: f64,
    last_x: f64,
}

impl Trend {
    fn add(&mut self, x: f64, y: f64) {
        self.points += 1.0;
        let from_old_mean = x - self.mean_x;
        self.mean_x += from_old_mean / self.points;
        self.mean_y += (y - self.mean_y) / self.points;
        self.spread_x += from_old_mean * (x - self.mean_x);
        self.spread_xy += from_old_mean * (y - self.mean_y);
        self.last_x = x;
    }

    /// How far the line rises from x = 0 to the last point, in percent of the mean.
    fn drift(&self) -> Option<f64> {
        (self.points >= 3.0)
            .then(|| 100.0 * self.spread_xy / self.spread_x * self.last_x / self.mean_y)
    }
}

#[derive(Default)]
pub struct Soak {
    histories: BTreeMap<(Case, Placement), History>,
    failures: Vec<String>,
    failures_not_listed: u64,
}

impl Soak {
    fn summarise(&mut self) -> Result<()> {
        let Self { histories, failures, failures_not_listed } = std::mem::take(self);
        if histories.is_empty() {
            return Ok(());
        }
        let mut text = String::from(
            "#\n# Soak summary of the time per operation; a positive drift is a slowdown\n",
        );
        for ((case, placement), History { times, least, trend, .. }) in histories {
            let at = |quantile| {
                (times.median_equivalent(times.value_at_quantile(quantile)) as f64 / 1e3).max(least)
            };
            let drift = trend.drift().map_or("unknown".into(), |drift| format!("{drift:+.1}%"));
            let case = case.with_placement(placement);
            writeln!(
                text,
                "#  {case}: runs={} min_us={least:.2} median_us={:.2} p99_us={:.2} drift={drift}",
                times.len(),
                at(0.5),
                at(0.99)
            )?;
        }
        failures.iter().try_for_each(|failure| writeln!(text, "#  {failure}"))?;
        if failures_not_listed > 0 {
            writeln!(
                text,
                "#  and {failures_not_listed} more, each with its time in standard error"
            )?;
        }
        print(&text)
    }
}

impl Sink for Soak {
    fn row(&mut self, row: &TableRow) -> Result<()> {
        for half in &row.placements {
            let (record, time) = (&half.record, half.record.time_us.unwrap_or_default());
            let history = self
                .histories
                .entry((record.case.clone(), record.placement))
                .or_insert_with(|| History {
                    began: Instant::now(),
                    times: Histogram::new(2).expect("two digits are allowed"),
                    least: time,
                    trend: Trend::default(),
                });
            history.times.record((time * 1e3) as u64)?;
            history.least = history.least.min(time);
            history.trend.add(history.began.elapsed().as_secs_f64(), time);
            match half.explanation.as_ref().and_then(|text| text.lines().next()) {
                Some(_) if self.failures.len() == MOST_FAILURES_LISTED => {
                    self.failures_not_listed += 1
                }
                headline => self.failures.extend(headline.map(String::from)),
            }
        }
        Ok(())
    }

    fn conclude(&mut self, _: &Totals, _: Option<MemoryUse>) -> Result<()> {
        self.summarise()
    }

    /// Hours of results are worth having after a hang too.
    fn end(&mut self, _: &LiveVerdict) -> Result<()> {
        self.summarise()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_is_the_rise_of_the_line_over_its_mean() {
        let mut trend = Trend::default();
        (0..=10).map(f64::from).for_each(|x| trend.add(x, 95.0 + x));
        assert!((trend.drift().unwrap() - 10.0).abs() < 1e-9);
    }
}
