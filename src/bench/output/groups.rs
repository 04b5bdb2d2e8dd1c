//! Under `NCCL_TESTS_SPLIT` the table averages the groups, so these lines tell them apart.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::{Sink, TableRow, Totals, print};
use crate::bench::memory::MemoryUse;
use crate::job::RankMap;

pub struct GroupSummary {
    rank_map: Arc<RankMap>,
    /// For each group, in the order of their numbers. Logarithms weigh all sizes alike.
    log_time_sums: Vec<f64>,
}

impl GroupSummary {
    pub fn new(rank_map: Arc<RankMap>) -> Self {
        Self { rank_map, log_time_sums: Vec::new() }
    }
}

impl Sink for GroupSummary {
    fn row(&mut self, row: &TableRow) -> Result<()> {
        for times in row.placements.iter().map(|half| &half.judged().group_times_us) {
            self.log_time_sums.resize(times.len(), 0.0);
            self.log_time_sums.iter_mut().zip(times).for_each(|(sum, time)| *sum += time.ln());
        }
        Ok(())
    }

    fn conclude(&mut self, totals: &Totals, _: Option<MemoryUse>) -> Result<()> {
        let groups =
            self.rank_map.groups().into_iter().zip(std::mem::take(&mut self.log_time_sums));
        let ends = groups.minmax_by(|a, b| a.1.total_cmp(&b.1)).into_option();
        let Some((fastest, slowest)) = ends else { return Ok(()) };
        let lines =
            [("Slowest", slowest), ("Fastest", fastest)].map(|(word, ((group, ranks), sum))| {
                let (ranks, time) =
                    (self.rank_map.name(&ranks), (sum / totals.records as f64).exp());
                format!("# {word} group: {group}, {ranks}, with a geometric mean of {time:.2} us\n")
            });
        print(&format!("#\n{}", lines.concat()))
    }
}
