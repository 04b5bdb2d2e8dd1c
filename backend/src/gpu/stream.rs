//! A GPU's stream, and all the work on it that is not the collective library's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use collectives::Address;

use super::api::{self, Event, Executable, Graph, RawStream};
use super::device::Direction;
use super::kernel_checker::KernelChecker;
use super::staged_checker::StagedChecker;
use super::{Gpu, Memory, Platform};
use crate::handle::Owned;
use crate::{Buffer, Buffers, GraphStep, Layout, Stream, StreamSpec};

/// The stream itself, which the threads of a checker may share.
pub struct Queue {
    pub(super) gpu: Arc<Gpu>,
    handle: Owned<api::Stream>,
}

impl Queue {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let (driver, mask) = (gpu.bind()?, &gpu.spec.compute_units);
        let handle = Owned::create(driver.functions.destroy_stream, |slot| {
            let code = match &driver.platform {
                _ if gpu.spec.null_stream => 0,
                // SAFETY: the mask has that many words.
                Platform::Hip(hip) if !mask.is_empty() => unsafe {
                    (hip.functions.create_masked_stream)(slot, mask.len() as u32, mask.as_ptr())
                },
                _ => (driver.functions.create_stream)(slot, api::NON_BLOCKING),
            };
            driver.check(code, "creating a stream")
        })?;
        Ok(Self { gpu: gpu.clone(), handle })
    }

    pub fn raw(&self) -> RawStream<'_> {
        self.handle.raw()
    }

    fn synchronize(&self) -> Result<()> {
        let driver = self.gpu.bind()?;
        driver.check((driver.functions.synchronize)(self.raw()), "work on the GPU")
    }

    /// Returns when `data` has arrived: HIP does not promise to have read it any sooner.
    pub fn upload<T: Copy>(&self, data: &[T], to: &Memory, offset: usize) -> Result<()> {
        ensure!(offset + size_of_val(data) <= to.bytes(), "an upload does not fit");
        let ends = (data.as_ptr() as u64, to.address() + offset as u64);
        // SAFETY: both are that long, and stay borrowed until the copy is done.
        unsafe { self.gpu.copy(Direction::ToDevice, ends, size_of_val(data), self.raw()) }?;
        self.synchronize()
    }

    pub(super) fn write(&self, buffers: &Buffers, at: Address, data: &[u8]) -> Result<()> {
        self.upload(data, buffers.holding(at, data.len())?, at.offset)
    }

    pub(super) fn read(&self, buffers: &Buffers, at: Address, out: &mut [u8]) -> Result<()> {
        let ends = (Memory::locate(buffers, at, out.len())?, out.as_mut_ptr() as u64);
        // SAFETY: both are that long, and stay borrowed until the copy is done.
        unsafe { self.gpu.copy(Direction::ToHost, ends, out.len(), self.raw()) }?;
        self.synchronize()
    }

    pub fn copy(&self, buffers: &Buffers, from: Address, to: Address, bytes: usize) -> Result<()> {
        let ends = (Memory::locate(buffers, from, bytes)?, Memory::locate(buffers, to, bytes)?);
        // SAFETY: both lie in the buffers, and freeing those waits for the copy.
        unsafe { self.gpu.copy(Direction::OnDevice, ends, bytes, self.raw()) }
    }
}

/// Fills and verifies buffers, in order with a stream.
pub(super) trait Checker: Send {
    fn fill(&mut self, queue: &Queue, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()>;

    fn verify(&mut self, queue: &Queue, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()>;

    /// Called whenever the stream is found idle, for what a checker leaves until then.
    fn catch_up(&mut self, queue: &Queue) -> Result<()>;

    fn wrong(&self) -> u64;
}

pub struct GpuStream {
    checker: Box<dyn Checker>,
    events: Vec<Owned<Event>>,
    captured: Option<Owned<Graph>>,
    executable: Option<Owned<Executable>>,
    pub queue: Queue,
}

impl GpuStream {
    pub fn new(gpu: &Arc<Gpu>, spec: &StreamSpec) -> Result<Self> {
        let checker: Box<dyn Checker> = match gpu.driver.platform {
            Platform::Cuda(_) => Box::new(KernelChecker::new(gpu, spec)?),
            Platform::Hip(_) => Box::new(StagedChecker::default()),
        };
        let driver = gpu.bind()?;
        let create = |slot: &mut _| {
            driver.check((driver.functions.create_event)(slot, 0), "creating an event")
        };
        let events =
            (0..spec.events).map(|_| Owned::create(driver.functions.destroy_event, create));
        let events = events.collect::<Result<_>>()?;
        Ok(Self { checker, events, captured: None, executable: None, queue: Queue::new(gpu)? })
    }
}

impl Stream for GpuStream {
    fn fill(&mut self, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        self.checker.fill(&self.queue, buffers, layout)
    }

    fn verify(&mut self, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        self.checker.verify(&self.queue, buffers, layout)
    }

    fn record(&mut self, event: usize) -> Result<()> {
        let driver = self.queue.gpu.bind()?;
        let code = (driver.functions.record)(self.events[event].raw(), self.queue.raw());
        driver.check(code, "recording an event")
    }

    fn graph(&mut self, step: GraphStep) -> Result<()> {
        let (driver, stream) = (self.queue.gpu.bind()?, self.queue.raw());
        let functions = &driver.functions;
        let check = |code| driver.check(code, "using a graph");
        match step {
            // In thread-local mode, since the library may allocate meanwhile.
            GraphStep::BeginCapture => {
                check((functions.begin_capture)(stream, api::THREAD_LOCAL_CAPTURE))?
            }
            GraphStep::EndCapture => {
                let end = |slot: &mut _| check((functions.end_capture)(stream, slot));
                self.captured = Some(Owned::create(functions.destroy_graph, end)?);
            }
            GraphStep::Instantiate => {
                let graph = self.captured.take().context("no graph was captured")?;
                let make = |slot: &mut _| check((functions.instantiate)(slot, graph.raw(), 0));
                self.executable = Some(Owned::create(functions.destroy_executable, make)?);
            }
            GraphStep::Launch => {
                let executable = self.executable.as_ref().context("no graph is ready")?;
                check((functions.launch_graph)(executable.raw(), stream))?
            }
            GraphStep::Discard => self.executable = None,
        }
        Ok(())
    }

    fn is_idle(&mut self) -> Result<bool> {
        let driver = self.queue.gpu.bind()?;
        match (driver.functions.query)(self.queue.raw()) {
            api::NOT_READY => return Ok(false),
            code => driver.check(code, "work on the GPU")?,
        }
        self.checker.catch_up(&self.queue).map(|()| true)
    }

    fn wrong(&mut self) -> u64 {
        self.checker.wrong()
    }

    fn elapsed(&mut self, start: usize, stop: usize) -> Result<Duration> {
        let driver = self.queue.gpu.bind()?;
        let (start, stop) = (self.events[start].raw(), self.events[stop].raw());
        let milliseconds =
            driver.ask("timing events", |ms| (driver.functions.elapsed_ms)(ms, start, stop))?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }

    fn read(&mut self, buffers: &Buffers, at: Address, out: &mut [u8]) -> Result<()> {
        self.queue.read(buffers, at, out)
    }

    fn write(&mut self, buffers: &Buffers, at: Address, data: &[u8]) -> Result<()> {
        self.queue.write(buffers, at, data)
    }
}
