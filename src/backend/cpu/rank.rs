//! A rank in host memory, which does its work as it is submitted.

use std::time::{Duration, Instant};

use anyhow::Result;
use collectives::Address;

use crate::backend::{Rank, Step, Work};

pub trait Transport: Send {
    /// Valid for `bytes`, and this rank's alone whenever no step is running.
    fn locate(&self, at: Address, bytes: usize) -> *mut u8;

    fn run(&mut self, step: &Step) -> Result<()>;
}

pub struct CpuRank<T> {
    transport: T,
    wrong: u64,
    marks: Vec<Instant>,
}

impl<T: Transport> CpuRank<T> {
    pub fn new(transport: T, marks: usize) -> Self {
        Self { transport, wrong: 0, marks: vec![Instant::now(); marks] }
    }

    fn memory(&mut self, at: Address, bytes: usize) -> &mut [u8] {
        // SAFETY: as `locate` promises; the borrow of `self` keeps a step from running meanwhile.
        unsafe { std::slice::from_raw_parts_mut(self.transport.locate(at, bytes), bytes) }
    }
}

impl<T: Transport> Rank for CpuRank<T> {
    fn submit(&mut self, work: &Work) -> Result<()> {
        match work {
            Work::Step(step) => self.transport.run(step)?,
            Work::Fill(layout) => {
                for span in &layout.spans {
                    verifiable::cpu::fill(
                        &layout.pattern,
                        &span.content,
                        self.memory(span.at, span.bytes),
                    );
                }
            }
            Work::Verify(layout) => {
                self.wrong = 0;
                for span in &layout.spans {
                    self.wrong += verifiable::cpu::count_wrong(
                        &layout.pattern,
                        &span.content,
                        self.memory(span.at, span.bytes),
                    );
                }
            }
            Work::Mark(index) => self.marks[*index] = Instant::now(),
            Work::BeginCapture | Work::EndCapture | Work::Instantiate | Work::Replay => {
                unreachable!("the plan refuses graphs")
            }
        }
        Ok(())
    }

    fn is_idle(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn wrong(&mut self) -> u64 {
        self.wrong
    }

    fn between(&mut self, start: usize, stop: usize) -> Result<Duration> {
        Ok(self.marks[stop] - self.marks[start])
    }

    fn read(&mut self, at: Address, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(self.memory(at, out.len()));
        Ok(())
    }

    fn write(&mut self, at: Address, data: &[u8]) -> Result<()> {
        self.memory(at, data.len()).copy_from_slice(data);
        Ok(())
    }
}
