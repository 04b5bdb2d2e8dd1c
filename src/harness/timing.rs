//! The timed loop. It follows nccl-tests' method, so that the figures compare.

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::crew::Delegate;
use super::{Lane, Trial};
use crate::backend::Work;
use crate::plan::{Blocking, Method};
use crate::supervisor::Phase;

/// One thread's times, in microseconds for each operation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    pub time: f64,
    pub time_to_issue: f64,
    /// Under `-I`, each iteration's on the thread's slowest rank.
    pub iterations: Vec<f64>,
    /// Under `--per-rank`, how long after a common start each rank reaches the library.
    pub lateness: Vec<f64>,
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

pub fn measure(
    lane: &mut Lane,
    delegate: &mut Delegate,
    trial: &Trial,
    method: &Method,
) -> Result<Timing> {
    lane.enter(Phase::Timing);
    let started = Instant::now();
    lane.issue_one(trial, 0)?;
    lane.wait()?;
    let operations = f64::from(method.iterations)
        * f64::from(method.aggregated)
        * f64::from(method.graph_launches.max(1));
    // Work that is queued on a GPU gives no sign of progress until it is all done.
    let queued = if method.graph_launches > 0 {
        operations
    } else {
        operations.min(1024.0 * f64::from(method.aggregated))
    };
    lane.pulses[0].expect(started.elapsed().min(Duration::from_secs(600)).mul_f64(queued.min(1e9)));

    if method.graph_launches > 0 {
        delegate.barrier()?;
        lane.capture(|lane| iterate(lane, delegate, trial, method).map(drop))?;
    }
    delegate.start_together()?;
    let started = Instant::now();
    let untimed = match method.graph_launches {
        0 => iterate(lane, delegate, trial, method)?,
        launches => {
            (0..launches).try_for_each(|_| lane.submit(&Work::Replay)).map(|()| Duration::ZERO)?
        }
    };
    let issued = started.elapsed() - untimed;
    lane.wait()?;
    let finished = started.elapsed() - untimed;

    // A rank that is done must not start its check while others are still being timed.
    lane.enter(Phase::Meeting);
    delegate.barrier()?;
    Ok(Timing {
        time: micros(finished) / operations,
        // nccl-tests counts the operations of one graph here, not of all its launches.
        time_to_issue: micros(issued) / operations * f64::from(method.graph_launches.max(1)),
        iterations: if method.per_iteration { iteration_times(lane, method)? } else { Vec::new() },
        lateness: if method.per_rank { lateness(lane, delegate, trial)? } else { Vec::new() },
    })
}

/// The marks between which an iteration runs. Unless a barrier parts them, neighbours share one.
fn marks_around(iteration: usize, method: &Method) -> (usize, usize) {
    let start = if method.blocking == Blocking::UntimedBarrier { 2 * iteration } else { iteration };
    (start, start + 1)
}

/// Returns the time that does not count.
fn iterate(
    lane: &mut Lane,
    delegate: &mut Delegate,
    trial: &Trial,
    method: &Method,
) -> Result<Duration> {
    let (aggregated, mut untimed) = (method.aggregated as usize, Duration::ZERO);
    for iteration in 0..method.iterations as usize {
        let (start, stop) = marks_around(iteration, method);
        if method.per_iteration && (iteration == 0 || method.blocking == Blocking::UntimedBarrier) {
            lane.submit(&Work::Mark(start))?;
        }
        lane.issue(
            trial,
            (iteration * aggregated..(iteration + 1) * aggregated).map(|index| trial.shift(index)),
        )?;
        if method.blocking != Blocking::Never {
            lane.wait()?;
        }
        if method.blocking == Blocking::WaitAndBarrier {
            delegate.barrier()?;
        }
        if method.per_iteration {
            lane.submit(&Work::Mark(stop))?;
        }
        if method.blocking == Blocking::UntimedBarrier {
            let paused = Instant::now();
            delegate.start_together()?;
            untimed += paused.elapsed();
        }
    }
    Ok(untimed)
}

fn iteration_times(lane: &mut Lane, method: &Method) -> Result<Vec<f64>> {
    let slowest = |iteration| {
        let (start, stop) = marks_around(iteration, method);
        let longest = lane
            .ranks
            .iter_mut()
            .map(|rank| rank.between(start, stop))
            .fold_ok(Duration::ZERO, Duration::max)?;
        Ok(micros(longest) / f64::from(method.aggregated))
    };
    (0..method.iterations as usize).map(slowest).collect()
}

/// All ranks finish a collective together, so only their arrivals tell who held it up.
fn lateness(lane: &mut Lane, delegate: &mut Delegate, trial: &Trial) -> Result<Vec<f64>> {
    const PROBES: usize = 5;
    let mut delays = vec![Vec::new(); lane.ranks.len()];
    for probe in 0..PROBES {
        lane.enter(Phase::Timing);
        let mut turn = delegate.common_moment()?;
        lane.issue_one(trial, probe)?;
        lane.wait()?;
        // A rank is not to blame for those before it in its thread.
        for (delays, arrival) in delays.iter_mut().zip(lane.arrivals()) {
            delays.push(arrival.saturating_duration_since(std::mem::replace(&mut turn, arrival)));
        }
    }
    Ok(delays
        .into_iter()
        .map(|mut delays| micros(*delays.select_nth_unstable(PROBES / 2).1))
        .collect())
}
