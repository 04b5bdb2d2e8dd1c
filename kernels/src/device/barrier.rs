use super::gpu::{Gpu, trap};
use crate::machine::Machine;
use crate::peer::{Peer, THREADS, flag_offset};

/// A barrier among the blocks that have this block's index, one on each rank.
///
/// A rank announces how many barriers it has reached in every peer's flags, and in its own. The
/// latter is where the next launch takes up the count, so a replayed CUDA graph counts on too.
pub(super) struct Barrier<'a> {
    gpu: Gpu,
    peers: &'a [Peer],
    rank: u32,
    own_flags: u64,
    reached: u32,
}

impl<'a> Barrier<'a> {
    #[inline(always)]
    pub fn new(gpu: Gpu, peers: &'a [Peer], rank: u32) -> Self {
        let Some(own) = peers.get(rank as usize) else { trap() };
        let own_flag = own.flags + flag_offset(peers.len() as u32, gpu.block(), rank);
        Self { gpu, peers, rank, own_flags: own.flags, reached: gpu.load(own_flag, 4)[0] as u32 }
    }

    /// What any thread of these blocks did before the call is visible to all of them after it.
    #[inline(always)]
    pub fn wait(&mut self) {
        let (gpu, ranks) = (self.gpu, self.peers.len() as u32);
        let flag = |rank| flag_offset(ranks, gpu.block(), rank);
        self.reached = self.reached.wrapping_add(1);
        gpu.synchronize_block();
        // All announcements precede all waits: with more ranks than threads, two threads that
        // took their peers in turn could wait for each other.
        let mut rank = gpu.thread();
        while let Some(peer) = self.peers.get(rank as usize) {
            gpu.release(peer.flags + flag(self.rank), self.reached);
            rank += THREADS;
        }
        let mut rank = gpu.thread();
        while rank < ranks {
            // A peer may be one barrier ahead, and the count wraps.
            let lead = gpu.acquire(self.own_flags + flag(rank)).wrapping_sub(self.reached);
            if lead.cast_signed() >= 0 {
                rank += THREADS;
            }
        }
        gpu.synchronize_block();
    }
}
