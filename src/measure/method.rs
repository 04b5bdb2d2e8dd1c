//! How an experiment is timed and checked.

use super::layout::GUARD_BYTES;

#[derive(Clone, Debug)]
pub struct Method {
    pub iterations: u32,
    /// Operations in each iteration, issued as one group.
    pub aggregated: u32,
    pub warmup: u32,
    pub checks: u32,
    pub average: Average,
    pub blocking: Blocking,
    /// How often the timed loop is launched as a graph; 0 runs it directly.
    pub graph_launches: u32,
    pub per_iteration: bool,
    /// Leading iterations that the per-iteration statistics leave out.
    pub skipped_iterations: u32,
    /// Elements by which both buffers are shifted.
    pub unalign: u32,
    pub per_rank: bool,
}

/// Which of the threads' times is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Average {
    First,
    Mean,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocking {
    Never,
    WaitAndBarrier,
    Wait,
    UntimedBarrier,
}

impl Average {
    pub fn of(self, times: &[f64]) -> f64 {
        match self {
            Self::First => times[0],
            Self::Mean => times.iter().sum::<f64>() / times.len() as f64,
            Self::Min => times.iter().copied().fold(f64::INFINITY, f64::min),
            Self::Max => times.iter().copied().fold(0.0, f64::max),
        }
    }
}

impl Method {
    /// How much longer than the largest size a buffer must be.
    pub fn margin_bytes(&self) -> usize {
        2 * GUARD_BYTES + self.unalign as usize * size_of::<u64>()
    }

    /// The events before and after an iteration. Unless a barrier parts them, neighbours share one.
    pub(super) fn events_around(&self, iteration: usize) -> (usize, usize) {
        let start =
            if self.blocking == Blocking::UntimedBarrier { 2 * iteration } else { iteration };
        (start, start + 1)
    }

    /// How many events each stream needs.
    pub fn events(&self) -> usize {
        if self.per_iteration { self.events_around(self.iterations as usize - 1).1 + 1 } else { 0 }
    }
}
