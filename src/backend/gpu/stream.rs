//! A rank's stream, and all the work on it that is not the collective library's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use collectives::Address;

use super::{Buffers, Checker, Driver, Handle};
use crate::backend::Work;

pub struct Stream {
    pub driver: Arc<dyn Driver>,
    pub device: usize,
    pub handle: Handle,
    pub buffers: Buffers,
    checker: Box<dyn Checker>,
    events: Vec<Handle>,
    captured: Option<Handle>,
    executable: Option<Handle>,
}

impl Stream {
    pub fn new(
        driver: Arc<dyn Driver>,
        device: usize,
        is_null: bool,
        marks: usize,
        buffers: Buffers,
        checker: Box<dyn Checker>,
    ) -> Result<Self> {
        driver.bind(device)?;
        let handle = if is_null { Handle::NULL } else { driver.new_stream()? };
        let events = (0..marks).map(|_| driver.new_event()).collect::<Result<_>>()?;
        Ok(Self {
            driver,
            device,
            handle,
            buffers,
            checker,
            events,
            captured: None,
            executable: None,
        })
    }

    /// The driver, with this rank's device bound: one thread may serve several.
    pub fn bound(&self) -> Result<&dyn Driver> {
        self.driver.bind(self.device)?;
        Ok(&*self.driver)
    }

    pub fn submit(&mut self, work: &Work) -> Result<()> {
        self.driver.bind(self.device)?;
        let (driver, stream) = (&*self.driver, self.handle);
        match work {
            Work::Step(_) => unreachable!("steps are the library's"),
            Work::Fill(layout) => self.checker.fill(stream, &self.buffers, layout),
            Work::Verify(layout) => self.checker.verify(stream, &self.buffers, layout),
            Work::Mark(index) => driver.record(self.events[*index], stream),
            Work::BeginCapture => driver.begin_capture(stream),
            Work::EndCapture => driver.end_capture(stream).map(|graph| self.captured = Some(graph)),
            Work::Instantiate => {
                let executable =
                    driver.instantiate(self.captured.take().context("no graph was captured")?)?;
                self.executable
                    .replace(executable)
                    .map_or(Ok(()), |old| driver.destroy_executable(old))
            }
            Work::Replay => {
                driver.launch_graph(self.executable.context("no graph is ready")?, stream)
            }
        }
    }

    /// The library will not destroy a communicator while a graph refers to it.
    pub fn forget_graph(&mut self) -> Result<()> {
        self.executable
            .take()
            .map_or(Ok(()), |executable| self.bound()?.destroy_executable(executable))
    }

    pub fn is_idle(&mut self) -> Result<bool> {
        let is_idle = self.bound()?.is_idle(self.handle)?;
        if is_idle {
            self.checker.catch_up(self.handle)?;
        }
        Ok(is_idle)
    }

    pub fn close(self) -> Result<()> {
        self.driver.bind(self.device)?;
        self.checker.close()?;
        if self.handle == Handle::NULL { Ok(()) } else { self.driver.destroy_stream(self.handle) }
    }

    pub fn wrong(&self) -> u64 {
        self.checker.wrong()
    }

    pub fn between(&self, start: usize, stop: usize) -> Result<Duration> {
        let milliseconds = self.bound()?.elapsed_ms(self.events[start], self.events[stop])?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }

    pub fn read(&self, at: Address, out: &mut [u8]) -> Result<()> {
        self.bound()?.download(self.handle, self.buffers.locate(at, out.len()), out)
    }

    pub fn write(&self, at: Address, data: &[u8]) -> Result<()> {
        self.bound()?.upload(self.handle, data, self.buffers.locate(at, data.len()))
    }
}
