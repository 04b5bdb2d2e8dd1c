//! The threads of one process. Thread 0 speaks to the other processes for all of them.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use system::waiting::{Pause, wait_until};

use crate::World;
use crate::connection::{decode, encode};

pub struct ThreadGroup {
    arrived: AtomicUsize,
    generation: AtomicUsize,
    gathered: Vec<Mutex<Vec<u8>>>,
    reply: Mutex<Vec<u8>>,
    start_time: Mutex<Instant>,
}

impl ThreadGroup {
    pub fn new(threads: u32) -> Self {
        Self {
            arrived: AtomicUsize::new(0),
            generation: AtomicUsize::new(0),
            gathered: (0..threads).map(|_| Mutex::default()).collect(),
            reply: Mutex::default(),
            start_time: Mutex::new(Instant::now()),
        }
    }

    /// One for each thread, in order.
    pub fn comms<'a>(&'a self, world: &'a mut World) -> impl Iterator<Item = ThreadComm<'a>> {
        let mut world = Some(world);
        let threads = 0..self.gathered.len();
        threads.map(move |thread| ThreadComm { group: self, thread, world: world.take() })
    }
}

/// One thread's way to every other thread of the job. All must make the same calls.
pub struct ThreadComm<'a> {
    group: &'a ThreadGroup,
    pub thread: usize,
    world: Option<&'a mut World>,
}

impl ThreadComm<'_> {
    /// Thread 0 does `for_all` once every thread is here.
    fn meet(&mut self, pause: Pause, for_all: impl FnOnce(&mut World) -> Result<()>) -> Result<()> {
        let group = self.group;
        if let Some(world) = &mut self.world {
            wait_until(pause, || group.arrived.load(Acquire) == group.gathered.len() - 1);
            for_all(world)?;
            group.arrived.store(0, Relaxed);
            group.generation.fetch_add(1, Release);
        } else {
            let generation = group.generation.load(Acquire);
            group.arrived.fetch_add(1, AcqRel);
            wait_until(pause, || group.generation.load(Acquire) != generation);
        }
        Ok(())
    }

    /// Thread 0 of rank 0 gets every thread's value, in order, and gives all the same reply.
    pub fn gather_bcast<T, R>(
        &mut self,
        own: &T,
        reply: impl FnOnce(Vec<T>) -> Result<R>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        let group = self.group;
        *group.gathered[self.thread].lock().unwrap() = encode(own);
        self.meet(Pause::MaySleep, |world| {
            let take = |value: &Mutex<Vec<u8>>| std::mem::take(&mut *value.lock().unwrap());
            let of_process: Vec<_> = group.gathered.iter().map(take).collect();
            *group.reply.lock().unwrap() = world.gather_bcast(of_process, |all| {
                let all = all.iter().flatten().map(|value| decode(value)).collect::<Result<_>>()?;
                Ok(encode(&reply(all)?))
            })?;
            Ok(())
        })?;
        decode(&group.reply.lock().unwrap())
    }
}

/// How the threads of an experiment wait for each other.
pub trait Barrier {
    fn wait(&mut self) -> Result<()>;

    /// A barrier that all leave at the same time.
    fn start_together(&mut self) -> Result<()>;

    /// As `start_together`, and says when that time was, however late this thread woke.
    fn common_start(&mut self) -> Result<Instant>;
}

impl Barrier for ThreadComm<'_> {
    fn wait(&mut self) -> Result<()> {
        self.meet(Pause::MaySleep, World::barrier)
    }

    fn start_together(&mut self) -> Result<()> {
        self.meet(Pause::StayAwake, World::start_together)
    }

    fn common_start(&mut self) -> Result<Instant> {
        let start_time = &self.group.start_time;
        self.meet(Pause::StayAwake, |world| {
            world.common_start().map(|common| *start_time.lock().unwrap() = common)
        })?;
        Ok(*start_time.lock().unwrap())
    }
}
