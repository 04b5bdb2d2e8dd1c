//! A thread in place of a GPU's stream, so that one caller can drive several blocking ranks.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use collectives::Address;

use crate::backend::{Rank, Work};

const QUEUE_LENGTH: usize = 256;

struct State {
    rank: Box<dyn Rank>,
    finished: u64,
    error: Option<anyhow::Error>,
}

pub struct Queued {
    queue: SyncSender<Work>,
    submitted: u64,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Queued {
    pub fn new(rank: Box<dyn Rank>) -> Result<Self> {
        let (queue, waiting) = mpsc::sync_channel(QUEUE_LENGTH);
        let shared =
            Arc::new((Mutex::new(State { rank, finished: 0, error: None }), Condvar::new()));
        let stream = shared.clone();
        thread::Builder::new().spawn(move || {
            while let Ok(first) = waiting.recv() {
                let mut state = stream.0.lock().unwrap();
                for work in [first].into_iter().chain(waiting.try_iter()) {
                    let outcome = state.rank.submit(&work);
                    state.error = state.error.take().or(outcome.err());
                    state.finished += 1;
                }
                drop(state);
                stream.1.notify_one();
            }
        })?;
        Ok(Self { queue, submitted: 0, shared })
    }

    fn drained(&self) -> MutexGuard<'_, State> {
        self.shared
            .1
            .wait_while(self.shared.0.lock().unwrap(), |state| state.finished < self.submitted)
            .unwrap()
    }
}

impl Rank for Queued {
    fn submit(&mut self, work: &Work) -> Result<()> {
        self.submitted += 1;
        Ok(self.queue.send(work.clone())?)
    }

    /// Polling would take a core from the ranks.
    fn is_idle(&mut self) -> Result<bool> {
        self.drained().error.take().map_or(Ok(true), Err)
    }

    fn wrong(&mut self) -> u64 {
        self.drained().rank.wrong()
    }

    fn between(&mut self, start: usize, stop: usize) -> Result<Duration> {
        self.drained().rank.between(start, stop)
    }

    fn read(&mut self, at: Address, out: &mut [u8]) -> Result<()> {
        self.drained().rank.read(at, out)
    }

    fn write(&mut self, at: Address, data: &[u8]) -> Result<()> {
        self.drained().rank.write(at, data)
    }
}
