//! The `host` backend: ranks read and write each other's buffers in shared memory.

use std::sync::Arc;

use anyhow::Result;
use collectives::{Address, Call, Native};
use verifiable::plain::Arithmetic;

use super::queued::Queued;
use super::rank::{CpuRank, Transport};
use super::segment::{Segment, Slot};
use crate::backend::{Backend, Device, Invitation, Library, Rank, Step, Team};
use crate::plan::Plan;
use crate::roster::Member;

/// Reductions work through pieces that stay in the first-level cache.
const PIECE: usize = 16 << 10;

pub struct Host {
    processor: [Device; 1],
    ranks_share_threads: bool,
    marks: usize,
}

impl Host {
    pub fn new(plan: &Plan) -> Self {
        Self {
            processor: [super::processor()],
            ranks_share_threads: plan.options.ranks.per_thread > 1,
            marks: plan.marks(),
        }
    }
}

impl Backend for Host {
    fn library(&self) -> Library {
        Library {
            name: "busbw".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            nccl_code: None,
            file: None,
        }
    }

    fn devices(&self) -> &[Device] {
        &self.processor
    }

    fn room(&self, members: &[Member]) -> Result<usize> {
        super::room(members, 2)
    }

    fn invite(&self) -> Result<Invitation> {
        Segment::invite()
    }

    fn connect(&self, team: &Team, members: &[Member]) -> Result<Vec<Box<dyn Rank>>> {
        /// Beyond this, page tables for every peer's buffers would cost more than the buffers.
        const MOST_PEERS_MAPPED_EARLY: u32 = 16;
        let (segment, first) = (Arc::new(Segment::open(team)?), team.rank_of(&members[0]));
        segment.touch(first..first + members.len() as u32);
        segment.meet(members.len());
        if team.size() <= MOST_PEERS_MAPPED_EARLY {
            segment.touch(0..team.size());
            segment.meet(members.len());
        }
        let seat = |member| -> Result<Box<dyn Rank>> {
            let transport = Shared {
                segment: segment.clone(),
                rank: team.rank_of(member),
                ranks: team.size(),
                pieces: vec![0; 2 * PIECE],
            };
            let rank = Box::new(CpuRank::new(transport, self.marks));
            Ok(if self.ranks_share_threads { Box::new(Queued::new(rank)?) } else { rank })
        };
        members.iter().map(seat).collect()
    }
}

struct Shared {
    segment: Arc<Segment>,
    rank: u32,
    ranks: u32,
    pieces: Vec<u8>,
}

impl Transport for Shared {
    fn locate(&self, at: Address, bytes: usize) -> *mut u8 {
        self.segment.pointer(self.segment.offset(self.rank, at), bytes)
    }

    /// Every rank posts where its data is; then each takes, or delivers, its own share of the work.
    fn run(&mut self, step: &Step) -> Result<()> {
        let post = |slot, at| self.segment.post(self.rank, slot, at + step.shift);
        for call in step.calls.iter() {
            match *call {
                Call::Native { send, recv, .. } => {
                    post(Slot::Send, send);
                    post(Slot::Recv, recv);
                }
                Call::Send { from, peer, .. } => post(Slot::SendTo(peer), from),
                Call::Recv { .. } | Call::Copy { .. } => {}
            }
        }
        self.segment.meet(1);
        for call in step.calls.iter() {
            let own = |at| self.segment.offset(self.rank, at + step.shift);
            match *call {
                Call::Native { kind, bytes, .. } => self.collective(kind, bytes, step),
                Call::Send { .. } => {}
                Call::Recv { to, bytes, peer } => {
                    self.copy(self.segment.posted(peer, Slot::SendTo(self.rank)), own(to), bytes)
                }
                Call::Copy { from, to, bytes } => self.copy(own(from), own(to), bytes),
            }
        }
        self.segment.meet(1);
        Ok(())
    }
}

impl Shared {
    fn collective(&mut self, kind: Native, bytes: usize, step: &Step) {
        let segment = self.segment.clone();
        let (send, recv) =
            (|rank| segment.posted(rank, Slot::Send), |rank| segment.posted(rank, Slot::Recv));
        let (own, ranks, block) = (self.rank, self.ranks, |rank: u32| rank as usize * bytes);
        let arithmetic = Arithmetic { encoding: step.encoding, op: step.op, ranks };
        let share = bytes.div_ceil(ranks as usize).next_multiple_of(64);
        let start = (share * own as usize).min(bytes);
        let length = share.min(bytes - start);
        match kind {
            Native::AllReduce => {
                self.reduce(arithmetic, start, length, (0..ranks).map(|rank| recv(rank) + start))
            }
            Native::Reduce { root } => {
                self.reduce(arithmetic, start, length, [recv(root) + start].into_iter())
            }
            Native::ReduceScatter => {
                self.reduce(arithmetic, block(own), bytes, [recv(own)].into_iter())
            }
            Native::Broadcast { root } => self.copy(send(root), recv(own), bytes),
            Native::Gather { root } => self.copy(send(own), recv(root) + block(own), bytes),
            Native::Scatter { root } => self.copy(send(root) + block(own), recv(own), bytes),
            Native::AllGather => {
                self.peers().for_each(|peer| self.copy(send(peer), recv(own) + block(peer), bytes))
            }
            Native::AllToAll => self.peers().for_each(|peer| {
                self.copy(send(peer) + block(own), recv(own) + block(peer), bytes)
            }),
        }
    }

    /// Every rank, from this one on, so that not all start with the same.
    fn peers(&self) -> impl Iterator<Item = u32> + use<> {
        (self.rank..self.ranks).chain(0..self.rank)
    }

    fn copy(&self, from: usize, to: usize, bytes: usize) {
        if from != to {
            // SAFETY: both are mapped. Only this rank writes `to`, and nobody writes `from`, except in
            // the in-place exchanges whose result is never read.
            unsafe {
                std::ptr::copy(
                    self.segment.pointer(from, bytes),
                    self.segment.pointer(to, bytes),
                    bytes,
                )
            }
        }
    }

    /// Reduces `length` bytes from `start` of every rank's input, and writes them at each of `targets`.
    fn reduce(
        &mut self,
        arithmetic: Arithmetic,
        start: usize,
        length: usize,
        targets: impl Iterator<Item = usize> + Clone,
    ) {
        for done in (0..length).step_by(PIECE) {
            let (bytes, peers) = (PIECE.min(length - done), self.peers());
            let (total, scaled) = self.pieces.split_at_mut(PIECE);
            let (total, scaled) = (&mut total[..bytes], &mut scaled[..bytes]);
            for peer in peers {
                let input = self
                    .segment
                    .pointer(self.segment.posted(peer, Slot::Send) + start + done, bytes);
                // SAFETY: it is mapped, and this stretch of every buffer is this rank's during the step.
                let input = unsafe { std::slice::from_raw_parts(input, bytes) };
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
            for target in targets.clone() {
                // SAFETY: as above.
                unsafe {
                    self.segment
                        .pointer(target + done, bytes)
                        .copy_from_nonoverlapping(total.as_ptr(), bytes)
                }
            }
        }
    }
}
