//! The `host` backend: ranks read and write each other's buffers in shared memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use anyhow::{Context, Result};
use collectives::{Address, Buffer, Call, Native};
use itertools::iproduct;
use verifiable::plain::Arithmetic;

use super::memory::{HostMemory, SharedFile, pointer, touch};
use super::segment::{Entry, Segment};
use super::{Cpu, Transport, communicator};
use crate::{
    Backend, CommSpec, Communicator, Device, DeviceInfo, Library, RankSpec, Step, UniqueId,
};

/// Reductions work through pieces that stay in the first-level cache.
const PIECE: usize = 16 << 10;
const BUFFERS: [Buffer; 2] = [Buffer::Send, Buffer::Recv];

pub struct Host;

impl Backend for Host {
    fn library(&self) -> Library {
        let version = env!("CARGO_PKG_VERSION").into();
        Library { name: "busbw".into(), version, ..Library::default() }
    }

    fn devices(&self) -> Vec<DeviceInfo> {
        super::processor()
    }

    fn device(&self, _: usize) -> Result<Arc<dyn Device>> {
        // Each buffer holds a descriptor.
        system::allow_open_files(1 << 17)?;
        Ok(Arc::new(Cpu { shares_memory: true, buffers_per_rank: 2 }))
    }

    fn unique_id(&self) -> Result<UniqueId> {
        let file = SharedFile::new()?;
        Ok(UniqueId { bytes: file.name.clone().into(), _kept: Some(Box::new(file)) })
    }

    fn connect(&self, spec: &CommSpec, ranks: &[RankSpec]) -> Result<Vec<Box<dyn Communicator>>> {
        /// Beyond this, page tables for every peer's buffers would cost more than the buffers.
        const MOST_PEERS_MAPPED_EARLY: u32 = 16;
        let segment = Arc::new(Segment::open(str::from_utf8(spec.first_id())?, spec.ranks.len())?);
        for (RankSpec { rank, buffers }, buffer) in iproduct!(ranks, BUFFERS) {
            let file = buffers.both::<HostMemory>()[buffer as usize].shared.as_ref();
            segment.offer(*rank, buffer, file.context("the buffers are another backend's")?)?;
        }
        segment.barrier(ranks.len());
        if spec.size() <= MOST_PEERS_MAPPED_EARLY {
            for (peer, buffer) in iproduct!(0..spec.size(), BUFFERS) {
                touch(segment.buffer(peer, buffer)?);
            }
            segment.barrier(ranks.len());
        }
        let connect = |RankSpec { rank, buffers }: &RankSpec| {
            let peers = Peers { segment: segment.clone(), rank: *rank, ranks: spec.size() };
            communicator(SharedMemory { peers, pieces: vec![0; 2 * PIECE] }, buffers, spec.size())
        };
        Ok(ranks.iter().map(connect).collect())
    }
}

/// A rank, and a place in its buffers.
type Place = (u32, Address);

struct Peers {
    segment: Arc<Segment>,
    rank: u32,
    ranks: u32,
}

struct SharedMemory {
    peers: Peers,
    pieces: Vec<u8>,
}

impl Transport for SharedMemory {
    /// Every rank posts where its data is; then each takes, or delivers, its own share of the work.
    unsafe fn run(&mut self, _: [&HostMemory; 2], step: &Step) -> Result<()> {
        let Self { peers, pieces } = self;
        let (segment, rank) = (&peers.segment, peers.rank);
        for call in step.calls.iter() {
            match *call {
                Call::Native { send, recv, .. } => {
                    segment.post(rank, Entry::Send, send + step.shift);
                    segment.post(rank, Entry::Recv, recv + step.shift);
                }
                Call::Send { from, peer, .. } => {
                    segment.post(rank, Entry::SendTo(peer), from + step.shift)
                }
                Call::Recv { .. } | Call::Copy { .. } => {}
            }
        }
        segment.entry(rank, Entry::Overlaps).store(step.overwrites_what_it_sends().into(), Relaxed);
        segment.barrier(1);
        let own = |at| (rank, at + step.shift);
        // SAFETY: between the barriers every rank is in this step, and holds its buffers for it.
        let outcome = step.calls.iter().try_for_each(|call| unsafe {
            match *call {
                Call::Native { kind, bytes, .. } => peers.collective(kind, bytes, step, pieces),
                Call::Send { .. } => Ok(()),
                Call::Recv { to, bytes, peer } => {
                    peers.copy((peer, segment.posted(peer, Entry::SendTo(rank))), own(to), bytes)
                }
                Call::Copy { from, to, bytes } => peers.copy(own(from), own(to), bytes),
            }
        });
        segment.barrier(1);
        outcome
    }
}

/// The unsafe methods may be called only while every rank is between the barriers of one step.
/// Each stretch that is written then has one writer and, but for [`Entry::Overlaps`], no reader.
impl Peers {
    unsafe fn collective(
        &self,
        kind: Native,
        bytes: usize,
        step: &Step,
        pieces: &mut [u8],
    ) -> Result<()> {
        let send = |rank, offset| (rank, self.segment.posted(rank, Entry::Send) + offset);
        let recv = |rank, offset| (rank, self.segment.posted(rank, Entry::Recv) + offset);
        let (own, ranks) = (self.rank, self.ranks);
        let block = |rank: u32| rank as usize * bytes;
        let share = bytes.div_ceil(ranks as usize).next_multiple_of(64);
        let start = (share * own as usize).min(bytes);
        let own_share = start..(start + share).min(bytes);
        // SAFETY: as the caller promises.
        unsafe {
            match kind {
                Native::AllReduce => self.reduce(step, own_share, 0..ranks, start, pieces),
                Native::Reduce { root } => {
                    self.reduce(step, own_share, root..root + 1, start, pieces)
                }
                Native::ReduceScatter => {
                    self.reduce(step, block(own)..block(own + 1), own..own + 1, 0, pieces)
                }
                Native::Broadcast { root } => self.copy(send(root, 0), recv(own, 0), bytes),
                Native::Gather { root } => self.copy(send(own, 0), recv(root, block(own)), bytes),
                Native::Scatter { root } => self.copy(send(root, block(own)), recv(own, 0), bytes),
                Native::AllGather => self
                    .all()
                    .try_for_each(|peer| self.copy(send(peer, 0), recv(own, block(peer)), bytes)),
                Native::AllToAll => self.all().try_for_each(|peer| {
                    self.copy(send(peer, block(own)), recv(own, block(peer)), bytes)
                }),
            }
        }
    }

    /// Every rank, from this one on, so that not all start with the same.
    fn all(&self) -> impl Iterator<Item = u32> + use<> {
        (self.rank..self.ranks).chain(0..self.rank)
    }

    fn locate(&self, (rank, at): Place, bytes: usize) -> Result<*mut u8> {
        Ok(pointer(self.segment.buffer(rank, at.buffer)?, at.offset, bytes))
    }

    unsafe fn copy(&self, from: Place, to: Place, bytes: usize) -> Result<()> {
        if from == to || bytes == 0 {
            return Ok(());
        }
        let overlaps =
            |(rank, _): Place| self.segment.entry(rank, Entry::Overlaps).load(Relaxed) != 0;
        let copy =
            if overlaps(from) || overlaps(to) { copy_contended } else { std::ptr::copy::<u8> };
        // SAFETY: both are mapped. Unless one of the two ranks overlaps, nobody else writes either.
        unsafe { copy(self.locate(from, bytes)?, self.locate(to, bytes)?, bytes) };
        Ok(())
    }

    /// Reduces a stretch of every rank's input, and writes it at `offset` in each receiver's output.
    unsafe fn reduce(
        &self,
        step: &Step,
        stretch: Range<usize>,
        receivers: Range<u32>,
        offset: usize,
        pieces: &mut [u8],
    ) -> Result<()> {
        let arithmetic = Arithmetic { encoding: step.encoding, op: step.op, ranks: self.ranks };
        for done in (0..stretch.len()).step_by(PIECE) {
            let bytes = PIECE.min(stretch.len() - done);
            let (total, scaled) = pieces.split_at_mut(PIECE);
            let (total, scaled) = (&mut total[..bytes], &mut scaled[..bytes]);
            for peer in self.all() {
                let at = self.segment.posted(peer, Entry::Send) + stretch.start + done;
                // SAFETY: it is mapped, and this stretch of every buffer is this rank's in the step.
                let input =
                    unsafe { std::slice::from_raw_parts(self.locate((peer, at), bytes)?, bytes) };
                if peer == self.rank {
                    total.copy_from_slice(input);
                    arithmetic.scale(peer, total);
                } else if arithmetic.scales(peer) {
                    scaled.copy_from_slice(input);
                    arithmetic.scale(peer, scaled);
                    arithmetic.combine(total, scaled);
                } else {
                    arithmetic.combine(total, input);
                }
            }
            arithmetic.finish(total);
            for rank in receivers.clone() {
                let at = self.segment.posted(rank, Entry::Recv) + offset + done;
                // SAFETY: as above.
                unsafe { self.locate((rank, at), bytes)?.copy_from(total.as_ptr(), bytes) }
            }
        }
        Ok(())
    }
}

/// For an exchange in place, where one rank writes what another reads. Its result is undefined, but
/// its accesses must be atomic.
///
/// # Safety
///
/// Both stretches are mapped, and whoever else uses them does so through this function.
unsafe fn copy_contended(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: atomics may be shared, and any bytes make a word.
    let ((from_head, from_words, from_tail), (to_head, to_words, to_tail)) = unsafe {
        let atomic = |start: *const u8| std::slice::from_raw_parts(start.cast::<AtomicU8>(), bytes);
        (atomic(from).align_to::<AtomicU64>(), atomic(to).align_to::<AtomicU64>())
    };
    assert_eq!(from_head.len(), to_head.len(), "blocks lie whole vectors apart");
    from_words.iter().zip(to_words).for_each(|(from, to)| to.store(from.load(Relaxed), Relaxed));
    let ends = from_head.iter().zip(to_head).chain(from_tail.iter().zip(to_tail));
    ends.for_each(|(from, to)| to.store(from.load(Relaxed), Relaxed));
}
