//! What a rank's threads move between the opening barrier and the closing one.

use core::array::from_fn;
use core::marker::PhantomData;
use core::ops::Range;

use verifiable::recipe::Vector;

use super::{Exchange, Peer, THREADS, summand::Summand};
use crate::machine::{Machine, VECTOR, join, split};

/// The most loads that a thread has in flight.
const DEPTH: usize = 4;
/// The most running sums that a thread keeps in registers.
const SUMS: usize = 16;

pub(crate) struct Transfer<'a, S, M> {
    pub exchange: &'a Exchange,
    pub peers: &'a [Peer],
    pub machine: M,
    /// Whether to move vectors where the addresses allow.
    pub vectors: bool,
    pub summand: PhantomData<S>,
}

impl<S: Summand, M: Machine> Transfer<'_, S, M> {
    /// Each rank sums one slice for everybody. One thread reads an element on all ranks and then
    /// writes it on all, which makes the operation safe in place.
    #[inline(always)]
    pub fn all_reduce(&self) {
        let Some(first) = self.peers.first() else { return };
        let bytes = self.exchange.count * S::BYTES;
        let slice = bytes.div_ceil(self.peers.len() as u64).next_multiple_of(VECTOR);
        let start = bytes.min(slice * u64::from(self.exchange.rank));
        let anchor = self.send_address(first);
        let skew = self.peers.iter().fold(0, |skew, peer| {
            skew | (self.send_address(peer) ^ anchor) | (self.recv_address(peer) ^ anchor)
        });
        self.for_each_part(
            start..bytes.min(start + slice),
            anchor,
            skew,
            #[inline(always)]
            |part, unit| self.sum(part, unit),
        );
    }

    /// Each rank writes its blocks to their receivers, starting with its own so that no two
    /// ranks write to one peer at a time.
    #[inline(always)]
    pub fn all_to_all(&self) {
        let (rank, ranks) = (self.exchange.rank as usize, self.peers.len());
        let Some(own) = self.peers.get(rank) else { return };
        let bytes = self.exchange.count * S::BYTES;
        for distance in 0..ranks {
            let to =
                if rank + distance < ranks { rank + distance } else { rank + distance - ranks };
            let Some(receiver) = self.peers.get(to) else { return };
            let source = self.send_address(own) + to as u64 * bytes;
            let target = self.recv_address(receiver) + rank as u64 * bytes;
            self.for_each_part(
                0..bytes,
                source,
                source ^ target,
                #[inline(always)]
                |part, unit| {
                    for offsets in self.batches(part, unit, DEPTH) {
                        self.store(target, offsets, unit, self.load(source, offsets, unit));
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn send_address(&self, peer: &Peer) -> u64 {
        peer.buffers[self.exchange.send_buffer as usize & 1] + self.exchange.send_offset
    }

    #[inline(always)]
    fn recv_address(&self, peer: &Peer) -> u64 {
        peer.buffers[self.exchange.recv_buffer as usize & 1] + self.exchange.recv_offset
    }

    /// Visits the parts of a range of offsets from `anchor`, each with the bytes to move at a
    /// time. `skew` has the bits in which any other address differs from `anchor`.
    #[inline(always)]
    fn for_each_part(
        &self,
        range: Range<u64>,
        anchor: u64,
        skew: u64,
        visit: impl Fn(Range<u64>, u64),
    ) {
        if !self.vectors {
            return visit(range, S::BYTES);
        }
        let head = (anchor + range.start).wrapping_neg() % VECTOR;
        let start =
            if skew.is_multiple_of(VECTOR) { range.end.min(range.start + head) } else { range.end };
        let end = range.end - (range.end - start) % VECTOR;
        visit(start..end, VECTOR);
        // The head and then the tail, in a loop so that the code is there once.
        let mut rim = range.start..start;
        loop {
            visit(rim.clone(), S::BYTES);
            if rim.end == range.end {
                break;
            }
            rim = end..range.end;
        }
    }

    /// This thread's offsets in `part`, up to `depth` at a time.
    #[inline(always)]
    fn batches(&self, part: Range<u64>, unit: u64, depth: usize) -> impl Iterator<Item = Batch> {
        // A constant stride becomes part of the instructions, and so takes no registers.
        let stride = u64::from(THREADS) * unit;
        let tile = stride * depth as u64;
        let thread = u64::from(self.machine.thread());
        let mut next = part.start + u64::from(self.machine.block()) * tile + thread * unit;
        core::iter::from_fn(move || {
            let batch = Batch { first: next, stride, end: part.end, depth };
            next += u64::from(self.machine.blocks()) * tile;
            (batch.first < part.end).then_some(batch)
        })
    }

    #[inline(always)]
    fn load(&self, base: u64, batch: Batch, unit: u64) -> [Vector; DEPTH] {
        from_fn(
            #[inline(always)]
            |step| {
                batch.offset(step).map_or([0; 2], |offset| self.machine.load(base + offset, unit))
            },
        )
    }

    #[inline(always)]
    fn store(&self, base: u64, batch: Batch, unit: u64, values: [Vector; DEPTH]) {
        for (step, value) in values.into_iter().enumerate() {
            if let Some(offset) = batch.offset(step) {
                self.machine.store(base + offset, unit, value);
            }
        }
    }

    #[inline(always)]
    fn sum(&self, part: Range<u64>, unit: u64) {
        let lanes = (unit / S::BYTES) as usize;
        let depth = DEPTH.min(SUMS / lanes);
        // Which load of a batch a running sum belongs to, and the place of its bits there.
        let place = |sum: usize| (sum / lanes, (sum % lanes) as u64 * 8 * S::BYTES);
        for batch in self.batches(part, unit, depth) {
            let mut sums = [S::Sum::default(); SUMS];
            for peer in self.peers {
                let loaded = self.load(self.send_address(peer), batch, unit);
                for (index, sum) in sums.iter_mut().enumerate().take(depth * lanes) {
                    let (step, shift) = place(index);
                    *sum = *sum + S::widen::<M>((join(loaded[step]) >> shift) as u64);
                }
            }
            let mut results = [0u128; DEPTH];
            for (index, &sum) in sums.iter().enumerate().take(depth * lanes) {
                let (step, shift) = place(index);
                results[step] |= u128::from(S::narrow::<M>(sum)) << shift;
            }
            for peer in self.peers {
                self.store(self.recv_address(peer), batch, unit, results.map(split));
            }
        }
    }
}

/// Up to `depth` offsets below `end`. The first always is.
#[derive(Clone, Copy)]
struct Batch {
    first: u64,
    stride: u64,
    end: u64,
    depth: usize,
}

impl Batch {
    #[inline(always)]
    fn offset(self, step: usize) -> Option<u64> {
        let offset = self.first + step as u64 * self.stride;
        (step < self.depth && offset < self.end).then_some(offset)
    }
}
