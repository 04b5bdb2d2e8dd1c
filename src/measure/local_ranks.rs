//! The ranks that one thread drives, each with its end of one communicator.

use std::time::Instant;

use anyhow::Result;
use backend::{Backend, CommSpec, GraphStep, Step, Stream};
use control::watchdog::Phase;
use itertools::izip;

use super::inject::Fault;
use super::{Comm, Experiment, Method, Rank};

pub struct LocalRanks<'a> {
    backend: &'a dyn Backend,
    pub(super) method: &'a Method,
    pub spec: &'a CommSpec,
    pub(super) ranks: &'a mut [Rank],
    pub comms: &'a mut [Comm],
    connects_lazily: bool,
}

impl<'a> LocalRanks<'a> {
    pub fn new(
        backend: &'a dyn Backend,
        method: &'a Method,
        spec: &'a CommSpec,
        ranks: &'a mut [Rank],
        comms: &'a mut [Comm],
    ) -> Result<Self> {
        let connects_lazily = backend.capabilities().connects_lazily;
        let mut local = Self { backend, method, spec, ranks, comms, connects_lazily };
        // This also binds a device to the thread, before the library picks one for it.
        local.wait().map(|()| local)
    }

    pub fn enter(&self, phase: Phase) {
        self.ranks.iter().for_each(|rank| rank.heartbeat.enter(phase));
    }

    /// Issues the `index`th operation of an untimed loop. The library may use it to connect.
    pub fn issue_untimed(&mut self, experiment: &Experiment, index: usize) -> Result<()> {
        self.issue(experiment, &[experiment.shift(index)], self.connects_lazily)
    }

    /// Issues one operation at each of `shifts`. Each step of them all goes in one group.
    pub(super) fn issue(
        &mut self,
        experiment: &Experiment,
        shifts: &[usize],
        may_connect: bool,
    ) -> Result<()> {
        shifts.iter().for_each(|_| self.reach_operation());
        let is_grouped = self.ranks.len() > 1 || shifts.len() > 1;
        let first = self.ranks[0].heartbeat.clone();
        for parts in &experiment.steps {
            let mut enqueue = || {
                for &shift in shifts {
                    for (rank, comm, part) in izip!(&mut *self.ranks, &mut *self.comms, parts) {
                        let (stream, step) = (&mut *rank.stream, Step { shift, ..part.clone() });
                        rank.heartbeat.advance();
                        rank.heartbeat.during(|| comm.communicator.enqueue(stream, &step))?;
                    }
                }
                Ok(())
            };
            first.in_library(may_connect, || {
                if is_grouped { self.backend.group(&mut enqueue) } else { enqueue() }
            })?;
        }
        Ok(())
    }

    fn reach_operation(&mut self) {
        for (rank, comm) in self.ranks.iter_mut().zip(&mut *self.comms) {
            rank.heartbeat.during(|| comm.faults.iter_mut().for_each(Fault::before_operation));
            if self.method.per_rank {
                rank.arrival = Instant::now();
            }
        }
    }

    pub(super) fn each_stream(
        &mut self,
        work: impl Fn(&mut dyn Stream) -> Result<()>,
    ) -> Result<()> {
        self.ranks.iter_mut().try_for_each(|rank| rank.heartbeat.during(|| work(&mut *rank.stream)))
    }

    /// Turns what `issue` enqueues into graphs.
    pub(super) fn capture(&mut self, issue: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.each_stream(|stream| stream.graph(GraphStep::BeginCapture))?;
        issue(self)?;
        self.each_stream(|stream| stream.graph(GraphStep::EndCapture))?;
        self.each_stream(|stream| stream.graph(GraphStep::Instantiate))
    }

    pub(super) fn launch_graphs(&mut self) -> Result<()> {
        self.reach_operation();
        self.ranks.iter().for_each(|rank| rank.heartbeat.advance());
        self.each_stream(|stream| stream.graph(GraphStep::Launch))
    }

    /// Polls rather than sleeps, since this ends a timed loop.
    pub fn wait(&mut self) -> Result<()> {
        for finished in 0..self.ranks.len() {
            while !self.ranks[finished].stream.is_idle()? {
                // An error in a later rank may be why this one never finishes.
                for (rank, comm) in self.ranks.iter_mut().zip(&*self.comms).skip(finished + 1) {
                    rank.stream.is_idle().and(comm.communicator.check_async_error())?;
                }
                self.comms[finished].communicator.check_async_error()?;
                std::thread::yield_now();
            }
        }
        self.ranks.iter().for_each(|rank| rank.heartbeat.advance());
        Ok(())
    }
}
