//! The kernels of `-D`, which do an all_reduce or alltoall through the other ranks' memory.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use collectives::{Call, Native};
use kernels::peer::{self, Peer};
use verifiable::DataType;

use super::cuda::Kernel;
use super::{Gpu, Memory, Queue};
use crate::handle::Slot;
use crate::{MemoryType, Step};

pub struct PeerKernels {
    /// Those of all_reduce and of alltoall.
    kernels: HashMap<DataType, Vec<Slot<Kernel>>>,
    table: Memory,
    ranks: u32,
    blocks: u32,
}

impl PeerKernels {
    pub fn new(
        gpu: &Arc<Gpu>,
        peers: &[Peer],
        datatypes: &[DataType],
        is_vectorised: bool,
        blocks: u32,
    ) -> Result<Self> {
        let entries = match is_vectorised {
            true => [peer::ALL_REDUCE_VECTOR, peer::ALL_TO_ALL_VECTOR],
            false => [peer::ALL_REDUCE_SCALAR, peer::ALL_TO_ALL_SCALAR],
        };
        let load =
            |&datatype| Ok((datatype, gpu.bind_cuda()?.kernels(peer::ptx(datatype), &entries)?));
        let table = gpu.allocate(size_of_val(peers), MemoryType::Coarse)?;
        Queue::new(gpu)?.upload(peers, &table, 0)?;
        let kernels = datatypes.iter().map(load).collect::<Result<_>>()?;
        Ok(Self { kernels, table, ranks: peers.len() as u32, blocks: blocks.min(peer::MAX_BLOCKS) })
    }

    /// # Safety
    ///
    /// Every peer's memory is still mapped, and the step lies within its buffers.
    pub unsafe fn launch(&self, queue: &Queue, rank: u32, step: &Step) -> Result<()> {
        let [
            Call::Native { kind: kind @ (Native::AllReduce | Native::AllToAll), send, recv, bytes },
        ] = *step.calls
        else {
            bail!("-D has kernels only for all_reduce and alltoall");
        };
        let datatype = step.encoding.datatype;
        let exchange = peer::Exchange {
            peers: self.table.address(),
            rank,
            ranks: self.ranks,
            send_buffer: send.buffer as u32,
            recv_buffer: recv.buffer as u32,
            send_offset: (send.offset + step.shift) as u64,
            recv_offset: (recv.offset + step.shift) as u64,
            count: (bytes / datatype.bytes()) as u64,
        };
        let kernels = self.kernels.get(&datatype).context("no kernel was loaded for this type")?;
        let kernel = &kernels[usize::from(kind == Native::AllToAll)];
        let cuda = queue.gpu.bind_cuda()?;
        // SAFETY: the kernel takes an exchange, and the memory is as the caller promises.
        unsafe { cuda.launch(kernel, (self.blocks, peer::THREADS), queue.raw(), exchange) }
    }
}
