//! The time of each call over all ranks, in the lines that nccl-tests prints.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use control::World;
use control::watchdog::Phase;
use records::text::print;

use super::Request;

/// In the order of the summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Joining,
    Barrier,
    ExchangingIds,
    Allocating,
    Init,
    Split,
    Grow,
    AllReduce,
    Finalize,
    Destroy,
    Abort,
    Shrink,
    Loading,
    Waiting,
}

impl Timer {
    fn label(self) -> &'static str {
        match self {
            Self::Joining => "(MPI) Initialization",
            Self::Barrier => "(MPI) Barrier",
            Self::ExchangingIds => "(MPI) Allgatherv for ncclUniqueId",
            Self::Allocating => "(CUDA) Allocate mem and streams",
            Self::Init => "NCCL ncclCommInitRankScalable",
            Self::Split => "NCCL ncclCommSplit",
            Self::Grow => "NCCL ncclCommGrow",
            Self::AllReduce => "NCCL ncclAllReduce",
            Self::Finalize => "NCCL ncclCommFinalize",
            Self::Destroy => "NCCL ncclCommDestroy",
            Self::Abort => "NCCL ncclCommAbort",
            Self::Shrink => "NCCL ncclCommShrink",
            Self::Loading => "(CUDA) Initialization",
            Self::Waiting => "(CUDA) Stream Synchronize",
        }
    }

    pub fn phase(self) -> Phase {
        match self {
            Self::AllReduce | Self::Waiting => Phase::Timing,
            Self::Finalize | Self::Destroy | Self::Abort => Phase::Teardown,
            _ => Phase::Connecting,
        }
    }
}

/// Of times in milliseconds.
#[derive(Default)]
struct Statistics {
    calls: u32,
    samples: u32,
    max: f64,
    sum: f64,
    sum_of_squares: f64,
}

impl Statistics {
    fn add_call(&mut self, times: &[f64]) {
        self.calls += 1;
        self.samples += times.len() as u32;
        self.max = times.iter().copied().fold(self.max, f64::max);
        self.sum += times.iter().sum::<f64>();
        self.sum_of_squares += times.iter().map(|time| time * time).sum::<f64>();
    }

    fn line(&self, timer: Timer, max_width: usize) -> String {
        let mean = self.sum / f64::from(self.samples);
        let deviation =
            (self.sum_of_squares / f64::from(self.samples) - mean * mean).max(0.0).sqrt();
        let (label, max) = (timer.label(), self.max);
        format!(
            "{label:>36}: Max {max:max_width$.3} ms, Avg {mean:8.3} ms, Stddev {deviation:8.3} ms"
        )
    }
}

/// Every process notes every call, whether or not it takes part.
pub struct Timers<'a> {
    request: &'a Request,
    pub is_enabled: bool,
    /// The communicator size of each stage of the sweep so far.
    sizes: Vec<u32>,
    pending: Vec<(Timer, Option<f64>)>,
    /// In rank 0, by timer and stage.
    summary: BTreeMap<(Timer, usize), Statistics>,
}

impl<'a> Timers<'a> {
    pub fn new(request: &'a Request, processes: u32) -> Self {
        let sizes = vec![processes];
        Self { request, is_enabled: true, sizes, pending: Vec::new(), summary: BTreeMap::new() }
    }

    pub fn begin_size(&mut self, world: &mut World, size: u32) -> Result<()> {
        self.flush(world).map(|()| self.sizes.push(size))
    }

    pub fn note(&mut self, world: &mut World, timer: Timer, time: Option<Duration>) -> Result<()> {
        if self.is_enabled {
            self.pending.push((timer, time.map(|time| time.as_secs_f64() * 1e3)));
        }
        if self.pending.len() >= self.request.flush_interval { self.flush(world) } else { Ok(()) }
    }

    pub fn flush(&mut self, world: &mut World) -> Result<()> {
        let (timers, own): (Vec<_>, Vec<_>) = self.pending.drain(..).unzip();
        let stage = self.sizes.len() - 1;
        world.gather_bcast(own, |all| {
            for (index, timer) in timers.into_iter().enumerate() {
                let times: Vec<f64> = all.iter().filter_map(|process| process[index]).collect();
                let is_shown = self.request.shows_all_timers || timer.label().starts_with("NCCL");
                if times.is_empty() || !is_shown {
                    continue;
                }
                self.summary.entry((timer, stage)).or_default().add_call(&times);
                if self.request.is_verbose {
                    let mut call = Statistics::default();
                    call.add_call(&times);
                    let (line, size) = (call.line(timer, 9), self.sizes[stage]);
                    print(&format!("{line}, [{:4}/{size:4}]\n", times.len()))?;
                }
            }
            Ok(())
        })
    }

    pub fn summary(&self) -> String {
        let line = |(&(timer, stage), all): (&(Timer, usize), &Statistics)| {
            let (size, calls) = (self.sizes[stage], all.calls);
            format!("SUMMARY: Comm size {size:4}, {}, Collectives {calls:3}\n", all.line(timer, 8))
        };
        self.summary.iter().map(line).collect()
    }
}

/// What a call gives, and how long it took.
pub fn timed<T>(call: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let started = Instant::now();
    call().map(|outcome| (outcome, started.elapsed()))
}
