//! The one measurement core: time an experiment, check its data, and say what is wrong with it.
//!
//! It needs ranks and their communicators, and knows nothing of jobs, flags or output.

mod check;
pub mod diagnosis;
mod experiment;
mod inject;
mod layout;
mod local_ranks;
mod method;
mod rank;
#[cfg(test)]
mod tests;
mod timing;

use anyhow::Result;
use control::Barrier;
use serde::{Deserialize, Serialize};

pub use self::check::Checks;
use self::diagnosis::WrongData;
pub use self::experiment::{Experiment, Series};
pub use self::inject::Injection;
pub use self::local_ranks::LocalRanks;
pub use self::method::{Average, Blocking, Method};
pub use self::rank::{Comm, Rank};
pub use self::timing::{NoBarrier, Timing};

/// What one thread found for one experiment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub timing: Timing,
    /// The number of the first check that failed, and what it found.
    pub first_failure: Option<(u32, Vec<WrongData>)>,
}

impl LocalRanks<'_> {
    pub fn measure(
        &mut self,
        experiment: &Experiment,
        barrier: &mut dyn Barrier,
        checks: &mut Checks,
    ) -> Result<Measurement> {
        let timing = self.time(experiment, barrier)?;
        Ok(Measurement { timing, first_failure: self.check(experiment, barrier, checks)? })
    }
}

impl Measurement {
    /// Of all threads' failed checks the earliest: how many threads saw it, and what they found.
    pub fn wrong_data<'a>(threads: impl Iterator<Item = &'a Self>) -> (u64, Vec<&'a WrongData>) {
        let failures = threads.filter_map(|thread| thread.first_failure.as_ref());
        let earliest = itertools::Itertools::min_set_by_key(failures, |(number, _)| *number);
        (earliest.len() as u64, earliest.into_iter().flat_map(|(_, found)| found).collect())
    }

    /// For each iteration, the time of the slowest of these threads.
    pub fn slowest_iterations(threads: &[&Self]) -> Vec<f64> {
        let slowest =
            |index| threads.iter().map(|it| it.timing.iterations[index]).fold(0.0, f64::max);
        (0..threads[0].timing.iterations.len()).map(slowest).collect()
    }
}
