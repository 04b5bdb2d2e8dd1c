use crate::Address;

/// A collective that libraries offer as one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Native {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Reduce { root: u32 },
    Broadcast { root: u32 },
    Gather { root: u32 },
    Scatter { root: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `bytes` is one rank's block where the collective has blocks.
    Native {
        kind: Native,
        send: Address,
        recv: Address,
        bytes: usize,
    },
    /// A step holds at most one send to each peer.
    Send {
        from: Address,
        bytes: usize,
        peer: u32,
    },
    Recv {
        to: Address,
        bytes: usize,
        peer: u32,
    },
    Copy {
        from: Address,
        to: Address,
        bytes: usize,
    },
}

impl Call {
    /// Spells alltoall, gather or scatter as sends and receives, for a library without them.
    pub fn as_sends_and_receives(self, rank: u32, ranks: u32) -> impl Iterator<Item = Self> {
        (0..ranks).flat_map(move |peer| {
            let Self::Native { kind, send, recv, bytes } = self else {
                unreachable!("{self:?} is no collective");
            };
            let block = peer as usize * bytes;
            let (from, to) = match kind {
                Native::AllToAll => (Some(send + block), Some(recv + block)),
                Native::Gather { root } => {
                    ((peer == root).then_some(send), (rank == root).then_some(recv + block))
                }
                Native::Scatter { root } => {
                    ((rank == root).then_some(send + block), (peer == root).then_some(recv))
                }
                _ => unreachable!("every library has {kind:?}"),
            };
            let send = from.map(|from| Self::Send { from, bytes, peer });
            send.into_iter().chain(to.map(|to| Self::Recv { to, bytes, peer }))
        })
    }
}
