//! The statistics of `-I`, as nccl-tests defines them.

use records::record::IterationStats;
use serde::Serialize;

/// The field names are those of the JSON file.
#[derive(Serialize)]
pub struct Iterations<'a> {
    skipped_iterations: usize,
    min_us: f64,
    max_us: f64,
    avg_us: f64,
    p50_us: f64,
    p95_us: f64,
    p99_us: f64,
    stdev_us: f64,
    cv_pct: f64,
    times_us: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_process_max_times_us: Option<&'a [Vec<f64>]>,
}

impl<'a> Iterations<'a> {
    /// Each iteration counts with its slowest process. `None` without `-I`.
    pub fn new(processes: &'a [Vec<f64>], skipped: u32) -> Option<Self> {
        let slowest = |index| processes.iter().map(|times| times[index]).fold(0.0, f64::max);
        let times: Vec<f64> = (0..processes.first()?.len()).map(slowest).collect();
        let mut sorted = times[skipped as usize..].to_vec();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        let nearest_rank = |percent: usize| sorted[(count * percent).div_ceil(100) - 1];
        let mean = sorted.iter().sum::<f64>() / count as f64;
        let deviation =
            (sorted.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / count as f64).sqrt();
        Some(Self {
            skipped_iterations: skipped as usize,
            min_us: sorted[0],
            max_us: sorted[count - 1],
            avg_us: mean,
            p50_us: sorted[count / 2],
            p95_us: nearest_rank(95),
            p99_us: nearest_rank(99),
            stdev_us: deviation,
            cv_pct: if mean > 0.0 { 100.0 * deviation / mean } else { 0.0 },
            times_us: times,
            per_process_max_times_us: (processes.len() > 1).then_some(processes),
        })
    }

    pub fn stats(&self) -> IterationStats {
        let Self { min_us, max_us, p99_us, cv_pct, .. } = *self;
        IterationStats { min_us, max_us, p99_us, cv_pct }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_process_counts_and_skipped_iterations_do_not() {
        let processes = [vec![90.0, 2.0, 1.0, 4.0, 1.0], vec![1.0, 1.0, 2.0, 1.0, 4.0]];
        let found = Iterations::new(&processes, 1).unwrap();
        assert_eq!(found.times_us, [90.0, 2.0, 2.0, 4.0, 4.0]);
        assert_eq!(
            [found.min_us, found.p50_us, found.p99_us, found.avg_us, found.stdev_us],
            [2.0, 4.0, 4.0, 3.0, 1.0]
        );
    }
}
