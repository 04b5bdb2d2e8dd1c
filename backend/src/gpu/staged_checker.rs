//! Filling and verifying on the CPU, for GPUs that we have no kernels for.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use itertools::Itertools;
use system::threads::in_parallel;
use verifiable::cpu;

use super::stream::{Checker, Queue};
use crate::{Buffers, Layout, Span};

/// Each stages one piece at a time, which bounds a check's host memory.
const MOST_THREADS: usize = 8;

#[derive(Default)]
pub struct StagedChecker {
    /// What `verify` was asked. Looking at once would wait for ranks that the caller has yet to serve.
    postponed: Option<(Buffers, Arc<Layout>)>,
    wrong: u64,
}

/// Gives `visit` each piece of the layout with staging memory of its length, and sums what it returns.
fn stage(layout: &Layout, visit: impl Fn(&Span, &mut [u8]) -> Result<u64> + Sync) -> Result<u64> {
    let pieces = layout.spans.iter().flat_map(|&span| layout.pieces(span)).collect_vec();
    let lengths = pieces.iter().map(|piece| piece.bytes);
    let threads = match lengths.clone().sum::<usize>() / Layout::PIECE_BYTES {
        0 | 1 => 1,
        full => std::thread::available_parallelism().map_or(1, NonZero::get).min(full),
    };
    let longest = lengths.max().unwrap_or(0);
    let next = AtomicUsize::new(0);
    let sums = in_parallel(0..threads.min(MOST_THREADS), |_| {
        let mut staging = vec![0; longest];
        let own = std::iter::from_fn(|| pieces.get(next.fetch_add(1, Ordering::Relaxed)));
        own.map(|piece| visit(piece, &mut staging[..piece.bytes])).sum::<Result<u64>>()
    })?;
    Ok(sums.into_iter().sum())
}

impl Checker for StagedChecker {
    fn fill(&mut self, queue: &Queue, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        let upload = |piece: &Span, staging: &mut [u8]| {
            cpu::fill(&layout.pattern, &piece.content, staging);
            queue.write(buffers, piece.at, staging).map(|()| 0)
        };
        stage(layout, upload).map(drop)
    }

    fn verify(&mut self, _: &Queue, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        self.postponed = Some((buffers.clone(), layout.clone()));
        Ok(())
    }

    fn catch_up(&mut self, queue: &Queue) -> Result<()> {
        if let Some((buffers, layout)) = self.postponed.take() {
            self.wrong = stage(&layout, |piece, staging| {
                queue.read(&buffers, piece.at, staging)?;
                Ok(cpu::count_wrong(&layout.pattern, &piece.content, staging))
            })?;
        }
        Ok(())
    }

    fn wrong(&self) -> u64 {
        assert!(self.postponed.is_none(), "the stream was not seen idle");
        self.wrong
    }
}
