//! Filling and verifying on the CPU, for GPUs that we have no kernels for.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use itertools::Itertools;
use verifiable::{Content, Pattern, cpu};

use super::{Buffers, Checker, Driver, Handle};
use crate::backend::Layout;
use crate::threads::in_parallel;

/// Each thread stages this much at a time, which bounds a check's host memory.
const PIECE_BYTES: usize = 4 << 20;
const MOST_THREADS: usize = 8;

struct Piece {
    address: u64,
    bytes: usize,
    content: Content,
}

pub struct StagedChecker<D> {
    driver: D,
    device: usize,
    /// What `verify` was asked. Looking at once would wait for ranks that the caller has yet to serve.
    postponed: Option<(Pattern, Vec<Piece>)>,
    wrong: u64,
}

fn pieces(buffers: &Buffers, layout: &Layout) -> Vec<Piece> {
    let width = layout.pattern.encoding.datatype.bytes();
    let pieces = layout.spans.iter().flat_map(|span| {
        (0..span.bytes).step_by(PIECE_BYTES).map(move |done| {
            let bytes = PIECE_BYTES.min(span.bytes - done);
            Piece {
                address: buffers.locate(span.at + done, bytes),
                bytes,
                content: Content {
                    first: span.content.first + (done / width) as u64,
                    ..span.content
                },
            }
        })
    });
    pieces.collect()
}

impl<D: Driver> StagedChecker<D> {
    pub fn new(driver: D, device: usize) -> Self {
        Self { driver, device, postponed: None, wrong: 0 }
    }

    /// Gives `visit` each piece with staging memory of its length, and sums what it returns.
    fn stage(
        &self,
        pieces: &[Piece],
        visit: impl Fn(&Piece, &mut [u8]) -> Result<u64> + Sync,
    ) -> Result<u64> {
        let lengths = pieces.iter().map(|piece| piece.bytes).collect_vec();
        let threads = match lengths.iter().sum::<usize>() / PIECE_BYTES {
            0 | 1 => 1,
            full => std::thread::available_parallelism().map_or(1, NonZero::get).min(full),
        };
        let next = AtomicUsize::new(0);
        let sums = in_parallel(0..threads.min(MOST_THREADS), |_| {
            self.driver.bind(self.device)?;
            let mut staging = vec![0; lengths.iter().copied().max().unwrap_or(0)];
            let own = std::iter::from_fn(|| pieces.get(next.fetch_add(1, Ordering::Relaxed)));
            own.map(|piece| visit(piece, &mut staging[..piece.bytes])).sum::<Result<u64>>()
        })?;
        Ok(sums.into_iter().sum())
    }
}

impl<D: Driver> Checker for StagedChecker<D> {
    fn fill(&mut self, stream: Handle, buffers: &Buffers, layout: &Layout) -> Result<()> {
        let upload = |piece: &Piece, staging: &mut [u8]| {
            cpu::fill(&layout.pattern, &piece.content, staging);
            self.driver.upload(stream, staging, piece.address).map(|()| 0)
        };
        self.stage(&pieces(buffers, layout), upload).map(drop)
    }

    fn verify(&mut self, _: Handle, buffers: &Buffers, layout: &Layout) -> Result<()> {
        self.postponed = Some((layout.pattern, pieces(buffers, layout)));
        Ok(())
    }

    fn catch_up(&mut self, stream: Handle) -> Result<()> {
        if let Some((pattern, pieces)) = self.postponed.take() {
            self.wrong = self.stage(&pieces, |piece, staging| {
                self.driver.download(stream, piece.address, staging)?;
                Ok(cpu::count_wrong(&pattern, &piece.content, staging))
            })?;
        }
        Ok(())
    }

    fn wrong(&self) -> u64 {
        assert!(self.postponed.is_none(), "the stream was not seen idle");
        self.wrong
    }
}
