//! `--per-rank`: each rank's times, and who keeps the others waiting.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use itertools::{Itertools, izip};
use records::failure::explain;

use super::{Sink, TableRow, Totals, print};
use crate::bench::memory::MemoryUse;
use crate::job::RankMap;

/// A rank is late if it trails the median rank by both of these.
const LATE_US: f64 = 200.0;
const LATE_SHARE_OF_TIME: f64 = 0.1;
/// It is a straggler if it is late this often.
const CONSISTENTLY: f64 = 0.75;

#[derive(Clone, Default)]
struct Sums {
    time_us: f64,
    lateness_us: f64,
    times_late: f64,
}

pub struct Stragglers {
    rank_map: Arc<RankMap>,
    ranks: Vec<Sums>,
}

impl Stragglers {
    pub fn new(rank_map: Arc<RankMap>) -> Self {
        Self { ranks: vec![Sums::default(); rank_map.ranks.len()], rank_map }
    }
}

fn are_late(lateness_us: &[f64], time_us: f64) -> Vec<bool> {
    let middle = (lateness_us.len() - 1) / 2;
    let median = *lateness_us.to_vec().select_nth_unstable_by(middle, f64::total_cmp).1;
    let allowed = LATE_US.max(LATE_SHARE_OF_TIME * time_us);
    lateness_us.iter().map(|lateness| lateness - median > allowed).collect()
}

impl Sink for Stragglers {
    fn row(&mut self, row: &TableRow) -> Result<()> {
        for half in &row.placements {
            let late = are_late(&half.lateness_us, half.record.time_us.unwrap_or_default());
            for (sums, time, lateness, is_late) in
                izip!(&mut self.ranks, &half.record.rank_times_us, &half.lateness_us, late)
            {
                sums.time_us += time;
                sums.lateness_us += lateness;
                sums.times_late += f64::from(is_late);
            }
        }
        Ok(())
    }

    fn conclude(&mut self, totals: &Totals, _: Option<MemoryUse>) -> Result<()> {
        let (ranks, records) = (
            std::mem::replace(self, Self::new(self.rank_map.clone())).ranks,
            totals.records.max(1) as f64,
        );
        let mut text = String::from(
            "#\n# Each rank's mean time per operation, its mean arrival after a common start, and how often it was late\n",
        );
        for (rank, sums) in self.rank_map.ranks.iter().zip(&ranks) {
            let [time, arrival, late] =
                [sums.time_us, sums.lateness_us, 100.0 * sums.times_late].map(|sum| sum / records);
            writeln!(
                text,
                "#  rank={} host={} device={} time_us={time:.2} arrival_us={arrival:.2} late={late:.0}%",
                rank.rank, rank.host, rank.device.index
            )?;
        }
        let slow = ranks
            .iter()
            .positions(|sums| sums.times_late >= CONSISTENTLY * records)
            .map(|rank| rank as u32)
            .collect_vec();
        if !slow.is_empty() {
            explain(&format!("consistently slow to arrive: {}", self.rank_map.name(&slow)));
        }
        print(&text)
    }
}

#[test]
fn a_rank_is_late_if_it_trails_the_median_by_much_of_the_time() {
    let lateness_us = [1000.0, 1300.0, 1100.0, 900.0, 0.0];
    assert_eq!(are_late(&lateness_us, 10.0), [false, true, false, false, false]);
    assert_eq!(are_late(&lateness_us, 4000.0), [false; 5]);
}
