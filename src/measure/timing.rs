//! The timed loop. It follows nccl-tests' method, so that the results compare.

use std::time::{Duration, Instant};

use anyhow::Result;
use control::Barrier;
use control::watchdog::Phase;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Blocking, Experiment, LocalRanks};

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

/// For ranks that only their operations keep in step.
pub struct NoBarrier;

impl Barrier for NoBarrier {
    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn start_together(&mut self) -> Result<()> {
        Ok(())
    }

    fn common_start(&mut self) -> Result<Instant> {
        Ok(Instant::now())
    }
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

impl LocalRanks<'_> {
    pub fn warm_up(&mut self, experiment: &Experiment) -> Result<()> {
        self.enter(Phase::WarmUp);
        let (mut done, mut batch) = (0, 1);
        while done < self.method.warmup as usize {
            let end = (done + batch).min(self.method.warmup as usize);
            (done..end).try_for_each(|index| self.issue_untimed(experiment, index))?;
            let waited = self.timed_wait()?;
            // Waiting now and then shows the watchdog that a long warm-up is getting somewhere.
            if done == 0 && self.method.blocking == Blocking::Never {
                batch = 32;
                self.expect_queued(waited, batch as f64);
            }
            done = end;
        }
        Ok(())
    }

    fn timed_wait(&mut self) -> Result<Duration> {
        let started = Instant::now();
        self.wait().map(|()| started.elapsed())
    }

    /// Queued work gives no sign of progress until it is all done, so the watchdog is told how long
    /// it may take: twice as long as if each operation took the time of `one`.
    fn expect_queued(&self, one: Duration, operations: f64) {
        let seconds = 2.0 * one.as_secs_f64() * operations;
        self.ranks[0].heartbeat.expect(Duration::from_secs_f64(seconds.min(1e9)));
    }

    pub(super) fn time(
        &mut self,
        experiment: &Experiment,
        barrier: &mut dyn Barrier,
    ) -> Result<Timing> {
        /// Beyond this many launches, a GPU's queue makes the caller wait.
        const MOST_QUEUED: u32 = 1024;
        let method = self.method;
        let aggregated = f64::from(method.aggregated);
        let launches = f64::from(method.graph_launches.max(1));
        let operations = f64::from(method.iterations) * aggregated * launches;
        let queued = match (method.graph_launches, method.blocking) {
            (1.., _) => operations,
            (0, Blocking::Never) => f64::from(method.iterations.min(MOST_QUEUED)) * aggregated,
            (0, _) => aggregated,
        };
        self.enter(Phase::Timing);
        self.issue_untimed(experiment, 0)?;
        let one = self.timed_wait()?;
        self.expect_queued(one, queued);

        if method.graph_launches > 0 {
            barrier.wait()?;
            self.capture(|local| local.iterate(experiment, barrier).map(drop))?;
        }
        barrier.start_together()?;
        let started = Instant::now();
        let mut untimed = Duration::ZERO;
        match method.graph_launches {
            0 => untimed = self.iterate(experiment, barrier)?,
            launches => (0..launches).try_for_each(|_| self.launch_graphs())?,
        }
        let issued = started.elapsed() - untimed;
        self.wait()?;
        let finished = started.elapsed() - untimed;

        // A rank that is done must not start its check while others are still being timed.
        self.enter(Phase::Barrier);
        barrier.wait()?;
        let iterations = if method.per_iteration { self.iteration_times()? } else { Vec::new() };
        let lateness =
            if method.per_rank { self.lateness(experiment, barrier)? } else { Vec::new() };
        let time = micros(finished) / operations;
        // nccl-tests counts the operations of one graph here, not of all its launches.
        let time_to_issue = micros(issued) / operations * launches;
        Ok(Timing { time, time_to_issue, iterations, lateness })
    }

    /// Returns the time that does not count.
    fn iterate(&mut self, experiment: &Experiment, barrier: &mut dyn Barrier) -> Result<Duration> {
        let (method, aggregated) = (self.method, self.method.aggregated as usize);
        let (mut shifts, mut untimed) = (Vec::with_capacity(aggregated), Duration::ZERO);
        for iteration in 0..method.iterations as usize {
            let (start, stop) = method.events_around(iteration);
            if method.per_iteration
                && (iteration == 0 || method.blocking == Blocking::UntimedBarrier)
            {
                self.each_stream(|stream| stream.record(start))?;
            }
            shifts.clear();
            shifts.extend(
                (0..aggregated).map(|index| experiment.shift(iteration * aggregated + index)),
            );
            self.issue(experiment, &shifts, false)?;
            if method.blocking != Blocking::Never {
                self.wait()?;
            }
            if method.blocking == Blocking::WaitAndBarrier {
                barrier.wait()?;
            }
            if method.per_iteration {
                self.each_stream(|stream| stream.record(stop))?;
            }
            if method.blocking == Blocking::UntimedBarrier {
                let paused = Instant::now();
                barrier.start_together()?;
                untimed += paused.elapsed();
            }
        }
        Ok(untimed)
    }

    fn iteration_times(&mut self) -> Result<Vec<f64>> {
        let method = self.method;
        let slowest = |iteration| {
            let (start, stop) = method.events_around(iteration);
            let mut times = self.ranks.iter_mut().map(|rank| rank.stream.elapsed(start, stop));
            Ok(micros(times.fold_ok(Duration::ZERO, Duration::max)?) / f64::from(method.aggregated))
        };
        (0..method.iterations as usize).map(slowest).collect()
    }

    /// All ranks finish a collective together, so only their arrivals tell who held it up.
    fn lateness(&mut self, experiment: &Experiment, barrier: &mut dyn Barrier) -> Result<Vec<f64>> {
        const PROBES: usize = 5;
        let mut delays = vec![Vec::new(); self.ranks.len()];
        for probe in 0..PROBES {
            self.enter(Phase::Timing);
            let mut turn = barrier.common_start()?;
            self.issue_untimed(experiment, probe)?;
            self.wait()?;
            // A rank is not to blame for those before it in its thread.
            for (delays, rank) in delays.iter_mut().zip(&*self.ranks) {
                delays.push(rank.arrival.saturating_duration_since(turn));
                turn = rank.arrival;
            }
        }
        let median = |mut delays: Vec<Duration>| micros(*delays.select_nth_unstable(PROBES / 2).1);
        Ok(delays.into_iter().map(median).collect())
    }
}
