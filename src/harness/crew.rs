//! The threads of one process. The first of them speaks to the other processes for all.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::waiting::{Pause, wait_until};
use crate::world::{World, decode, encode};

pub struct Crew {
    arrived: AtomicUsize,
    generation: AtomicUsize,
    reports: Vec<Mutex<Vec<u8>>>,
    decision: Mutex<Vec<u8>>,
    moment: Mutex<Instant>,
}

impl Crew {
    pub fn new(threads: u32) -> Self {
        let (arrived, generation, decision) = Default::default();
        Self {
            arrived,
            generation,
            reports: (0..threads).map(|_| Mutex::default()).collect(),
            decision,
            moment: Mutex::new(Instant::now()),
        }
    }

    pub fn delegates<'a>(&'a self, world: &'a mut World) -> impl Iterator<Item = Delegate<'a>> {
        let mut world = Some(world);
        (0..self.reports.len()).map(move |thread| Delegate {
            crew: self,
            thread,
            world: world.take(),
        })
    }
}

/// One thread's way to every other thread of the job. All must make the same calls.
pub struct Delegate<'a> {
    crew: &'a Crew,
    pub thread: usize,
    world: Option<&'a mut World>,
}

impl Delegate<'_> {
    /// The first thread does `for_all` once every thread is here.
    fn meet(&mut self, pause: Pause, for_all: impl FnOnce(&mut World) -> Result<()>) -> Result<()> {
        let crew = self.crew;
        if let Some(world) = &mut self.world {
            wait_until(pause, || crew.arrived.load(Acquire) == crew.reports.len() - 1);
            for_all(world)?;
            crew.arrived.store(0, Relaxed);
            crew.generation.fetch_add(1, Release);
        } else {
            let generation = crew.generation.load(Acquire);
            crew.arrived.fetch_add(1, AcqRel);
            wait_until(pause, || crew.generation.load(Acquire) != generation);
        }
        Ok(())
    }

    pub fn barrier(&mut self) -> Result<()> {
        self.meet(Pause::MaySleep, World::barrier)
    }

    /// A barrier that all threads leave at the same moment.
    pub fn start_together(&mut self) -> Result<()> {
        self.meet(Pause::StayAwake, World::start_together)
    }

    /// As `start_together`, and says when that moment was, however late this thread woke.
    pub fn common_moment(&mut self) -> Result<Instant> {
        let moment = &self.crew.moment;
        self.meet(Pause::StayAwake, |world| {
            world.common_moment().map(|common| *moment.lock().unwrap() = common)
        })?;
        Ok(*moment.lock().unwrap())
    }

    /// The job's first thread gets every thread's report, in order, and decides for all.
    pub fn confer<T, R>(
        &mut self,
        report: &T,
        decide: impl FnOnce(Vec<T>) -> Result<R>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        let crew = self.crew;
        *crew.reports[self.thread].lock().unwrap() = encode(report);
        self.meet(Pause::MaySleep, |world| {
            let own: Vec<_> = crew
                .reports
                .iter()
                .map(|report| std::mem::take(&mut *report.lock().unwrap()))
                .collect();
            let decision = world.confer(own, |all| {
                let reports =
                    all.iter().flatten().map(|report| decode(report)).collect::<Result<_>>()?;
                Ok(encode(&decide(reports)?))
            })?;
            *crew.decision.lock().unwrap() = decision;
            Ok(())
        })?;
        decode(&crew.decision.lock().unwrap())
    }
}
