//! The arguments of RCCL's `ncclAllToAllv`, from an alltoallv's sends and receives.

use std::sync::Arc;

use collectives::{Address, Buffer, Call};

/// One direction. Counts and offsets are in elements, for each peer.
pub struct Side {
    pub start: Address,
    pub counts: Vec<usize>,
    pub offsets: Vec<usize>,
}

pub struct Exchange {
    /// What the tables were made from, so that a timed loop does not make them again.
    pub calls: Arc<[Call]>,
    pub send: Side,
    pub recv: Side,
}

impl Exchange {
    pub fn new(calls: &Arc<[Call]>, ranks: u32, width: usize) -> Self {
        let side = |unused: Buffer, part: fn(Call) -> Option<(Address, usize, u32)>| {
            let parts = calls.iter().copied().filter_map(part);
            let start = parts.clone().map(|(at, ..)| at).min_by_key(|at| at.offset);
            let start = start.unwrap_or(Address { buffer: unused, offset: 0 });
            let (mut counts, mut offsets) = (vec![0; ranks as usize], vec![0; ranks as usize]);
            for (at, bytes, peer) in parts {
                counts[peer as usize] = bytes / width;
                offsets[peer as usize] = (at.offset - start.offset) / width;
            }
            Side { start, counts, offsets }
        };
        Self {
            calls: calls.clone(),
            send: side(Buffer::Send, |call| match call {
                Call::Send { from, bytes, peer } => Some((from, bytes, peer)),
                _ => None,
            }),
            recv: side(Buffer::Recv, |call| match call {
                Call::Recv { to, bytes, peer } => Some((to, bytes, peer)),
                _ => None,
            }),
        }
    }
}
