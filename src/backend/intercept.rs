//! Wrapping a rank of any backend.

use std::time::Duration;

use anyhow::Result;
use collectives::Address;

use super::{MemoryUse, Rank, Work};

/// A rank whose work goes to `submit`, which passes on what it likes.
pub fn intercept(
    inner: Box<dyn Rank>,
    submit: impl FnMut(&mut dyn Rank, &Work) -> Result<()> + Send + 'static,
) -> Box<dyn Rank> {
    Box::new(Intercepted { inner, submit })
}

struct Intercepted<F> {
    inner: Box<dyn Rank>,
    submit: F,
}

impl<F: FnMut(&mut dyn Rank, &Work) -> Result<()> + Send> Rank for Intercepted<F> {
    fn submit(&mut self, work: &Work) -> Result<()> {
        (self.submit)(&mut *self.inner, work)
    }

    fn is_idle(&mut self) -> Result<bool> {
        self.inner.is_idle()
    }

    fn wrong(&mut self) -> u64 {
        self.inner.wrong()
    }

    fn between(&mut self, start: usize, stop: usize) -> Result<Duration> {
        self.inner.between(start, stop)
    }

    fn read(&mut self, at: Address, out: &mut [u8]) -> Result<()> {
        self.inner.read(at, out)
    }

    fn write(&mut self, at: Address, data: &[u8]) -> Result<()> {
        self.inner.write(at, data)
    }

    fn memory_use(&mut self) -> Result<MemoryUse> {
        self.inner.memory_use()
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.inner.close()
    }
}
