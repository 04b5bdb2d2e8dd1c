//! A stream on the CPU. It works as it is called, or on a thread of its own if its caller has
//! other ranks to serve.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use collectives::Address;
use system::threads::CANNOT_START;
use verifiable::cpu::{count_wrong, fill};

use super::memory::HostMemory;
use crate::{Buffers, GraphStep, Layout, Stream, StreamSpec};

const QUEUE_LENGTH: usize = 256;

type Task = Box<dyn FnOnce(&mut State) -> Result<()> + Send>;

#[derive(Default)]
pub struct State {
    wrong: u64,
    events: Vec<Instant>,
    finished: u64,
    error: Option<anyhow::Error>,
}

pub struct CpuStream {
    queue: Option<SyncSender<Task>>,
    queued: u64,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl CpuStream {
    pub fn new(spec: &StreamSpec) -> Result<Self> {
        let state = State { events: vec![Instant::now(); spec.events], ..State::default() };
        let mut stream =
            Self { queue: None, queued: 0, shared: Arc::new((state.into(), Condvar::new())) };
        if spec.shares_thread {
            let (queue, tasks) = mpsc::sync_channel::<Task>(QUEUE_LENGTH);
            let shared = stream.shared.clone();
            let serve = move || {
                while let Ok(first) = tasks.recv() {
                    let mut state = shared.0.lock().unwrap();
                    for task in [first].into_iter().chain(tasks.try_iter()) {
                        let outcome = task(&mut state);
                        state.error = state.error.take().or(outcome.err());
                        state.finished += 1;
                    }
                    drop(state);
                    shared.1.notify_one();
                }
            };
            thread::Builder::new().spawn(serve).context(CANNOT_START)?;
            stream.queue = Some(queue);
        }
        Ok(stream)
    }

    pub fn push(
        &mut self,
        task: impl FnOnce(&mut State) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let Some(queue) = &self.queue else { return task(&mut self.drained()) };
        self.queued += 1;
        queue.send(Box::new(task)).map_err(|_| anyhow!("a stream's thread has ended"))
    }

    fn drained(&self) -> MutexGuard<'_, State> {
        let (state, changed) = &*self.shared;
        changed.wait_while(state.lock().unwrap(), |state| state.finished < self.queued).unwrap()
    }
}

impl Stream for CpuStream {
    fn fill(&mut self, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        let (buffers, layout) = (buffers.clone(), layout.clone());
        self.push(move |_| {
            layout.spans.iter().try_for_each(|span| {
                HostMemory::with(&buffers, span.at, span.bytes, |it| {
                    fill(&layout.pattern, &span.content, it)
                })
            })
        })
    }

    fn verify(&mut self, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        let (buffers, layout) = (buffers.clone(), layout.clone());
        self.push(move |state| {
            let counts = layout.spans.iter().map(|span| {
                let count = |data: &mut [u8]| count_wrong(&layout.pattern, &span.content, data);
                HostMemory::with(&buffers, span.at, span.bytes, count)
            });
            counts.sum::<Result<u64>>().map(|wrong| state.wrong = wrong)
        })
    }

    fn record(&mut self, event: usize) -> Result<()> {
        self.push(move |state| {
            state.events[event] = Instant::now();
            Ok(())
        })
    }

    fn graph(&mut self, step: GraphStep) -> Result<()> {
        ensure!(step == GraphStep::Discard, "graphs need a GPU");
        Ok(())
    }

    /// Polling would take a core from the ranks.
    fn is_idle(&mut self) -> Result<bool> {
        self.drained().error.take().map_or(Ok(true), Err)
    }

    fn wrong(&mut self) -> u64 {
        self.drained().wrong
    }

    fn elapsed(&mut self, start: usize, stop: usize) -> Result<Duration> {
        let events = &self.drained().events;
        Ok(events[stop] - events[start])
    }

    fn read(&mut self, buffers: &Buffers, at: Address, out: &mut [u8]) -> Result<()> {
        let _idle = self.drained();
        HostMemory::with(buffers, at, out.len(), |data| out.copy_from_slice(data))
    }

    fn write(&mut self, buffers: &Buffers, at: Address, data: &[u8]) -> Result<()> {
        let _idle = self.drained();
        HostMemory::with(buffers, at, data.len(), |out| out.copy_from_slice(data))
    }
}
