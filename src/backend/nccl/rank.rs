//! One rank of a communicator: turns steps into the library's calls.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use collectives::{Address, Call, Native};
use verifiable::{DataType, Op};

use super::api::{Api, IN_PROGRESS, SCALAR_ON_HOST, datatype_code, nccl, op_code};
use super::connect::Allocations;
use super::features::Feature;
use super::uneven::{Exchange, Side};
use crate::backend::gpu::{Handle, PeerCall, PeerKernels, Stream};
use crate::backend::{MemoryUse, Rank, Step, Work};
use crate::plan::{self, Implementation, Registration};

pub struct NcclRank {
    pub api: Arc<Api>,
    pub options: plan::Gpu,
    pub rank: u32,
    pub ranks: u32,
    pub communicator: Handle,
    pub stream: Stream,
    pub allocations: Allocations,
    pub library_allocates: bool,
    pub registrations: Vec<Handle>,
    pub peer_kernels: Option<Box<dyn PeerKernels>>,
    pub premultiplied: HashMap<DataType, c_int>,
    pub exchange: Option<Exchange>,
    pub memory: MemoryUse,
    pub free_at_start: i64,
}

impl NcclRank {
    fn run(&mut self, step: &Step) -> Result<()> {
        let op = self.op(step)?;
        match *step.calls {
            _ if step.is_all_to_all_v && self.api.has_all_to_all_v() => self.all_to_all_v(step),
            [call @ Call::Native { kind, .. }] if !self.has_own(kind) => {
                self.grouped(call.as_sends_and_receives(self.rank, self.ranks), step)
            }
            [call] => self.issue(call, step, op),
            _ => self.grouped(step.calls.iter().copied(), step),
        }
    }

    fn all_to_all_v(&mut self, step: &Step) -> Result<()> {
        let datatype = step.encoding.datatype;
        self.exchange.take_if(|known| !Arc::ptr_eq(&known.calls, &step.calls));
        let Exchange { send, recv, .. } = (self.exchange)
            .get_or_insert_with(|| Exchange::new(&step.calls, self.ranks, datatype.bytes()));
        let start = |side: &Side| self.stream.buffers.locate(side.start + step.shift, 0);
        nccl!(
            self.api,
            all_to_all_v?(
                start(send),
                send.counts.as_ptr(),
                send.offsets.as_ptr(),
                start(recv),
                recv.counts.as_ptr(),
                recv.offsets.as_ptr(),
                datatype_code(datatype),
                self.communicator,
                self.stream.handle
            )
        )
    }

    fn has_own(&self, kind: Native) -> bool {
        match kind {
            Native::AllToAll => self.api.has(Feature::AllToAll),
            Native::Gather { .. } | Native::Scatter { .. } => {
                self.api.has(Feature::GatherAndScatter)
            }
            _ => true,
        }
    }

    fn grouped(&self, mut calls: impl Iterator<Item = Call>, step: &Step) -> Result<()> {
        nccl!(self.api, group_start())?;
        let issued = calls.try_for_each(|call| self.issue(call, step, 0));
        issued.and(nccl!(self.api, group_end()))
    }

    fn op(&mut self, step: &Step) -> Result<c_int> {
        let datatype = step.encoding.datatype;
        if let Some(known) = op_code(step.op).or_else(|| self.premultiplied.get(&datatype).copied())
        {
            return Ok(known);
        }
        let (mut op, mut scalar) =
            (0, verifiable::plain::bits_of(step.encoding, Op::premultiplier(self.rank)));
        nccl!(
            self.api,
            create_premul_sum(
                &mut op,
                &mut scalar,
                datatype_code(datatype),
                SCALAR_ON_HOST,
                self.communicator
            )
        )?;
        self.premultiplied.insert(datatype, op);
        Ok(op)
    }

    fn issue(&self, call: Call, step: &Step, op: c_int) -> Result<()> {
        let (api, communicator, stream) = (&self.api, self.communicator, self.stream.handle);
        let (datatype, width) =
            (datatype_code(step.encoding.datatype), step.encoding.datatype.bytes());
        let locate = |at: Address, bytes| self.stream.buffers.locate(at + step.shift, bytes);
        let (kind, send, recv, bytes) = match call {
            Call::Native { kind, send, recv, bytes } => (kind, send, recv, bytes),
            Call::Send { from, bytes, peer } => {
                return nccl!(
                    api,
                    send(
                        locate(from, bytes),
                        bytes / width,
                        datatype,
                        peer as c_int,
                        communicator,
                        stream
                    )
                );
            }
            Call::Recv { to, bytes, peer } => {
                return nccl!(
                    api,
                    recv(
                        locate(to, bytes),
                        bytes / width,
                        datatype,
                        peer as c_int,
                        communicator,
                        stream
                    )
                );
            }
            Call::Copy { from, to, bytes } => {
                return self.stream.bound()?.copy(
                    stream,
                    locate(from, bytes),
                    locate(to, bytes),
                    bytes,
                );
            }
        };
        let count = bytes / width;
        if let Some(kernels) = &self.peer_kernels {
            self.stream.bound()?;
            let call = PeerCall {
                is_all_reduce: kind == Native::AllReduce,
                is_vectorised: self.options.implementation == Implementation::VectorKernel,
                datatype: step.encoding.datatype,
                rank: self.rank,
                blocks: self.options.kernel_blocks,
                send: send + step.shift,
                recv: recv + step.shift,
                count,
            };
            return kernels.launch(stream, &call);
        }
        let (from, to) = (locate(send, bytes), locate(recv, bytes));
        match kind {
            Native::AllReduce => {
                nccl!(api, all_reduce(from, to, count, datatype, op, communicator, stream))
            }
            Native::ReduceScatter => {
                nccl!(api, reduce_scatter(from, to, count, datatype, op, communicator, stream))
            }
            Native::AllGather => {
                nccl!(api, all_gather(from, to, count, datatype, communicator, stream))
            }
            Native::AllToAll => {
                nccl!(api, all_to_all?(from, to, count, datatype, communicator, stream))
            }
            Native::Reduce { root } => nccl!(
                api,
                reduce(from, to, count, datatype, op, root as c_int, communicator, stream)
            ),
            Native::Broadcast { root } => nccl!(
                api,
                broadcast(from, to, count, datatype, root as c_int, communicator, stream)
            ),
            Native::Gather { root } => {
                nccl!(api, gather?(from, to, count, datatype, root as c_int, communicator, stream))
            }
            Native::Scatter { root } => {
                nccl!(api, scatter?(from, to, count, datatype, root as c_int, communicator, stream))
            }
        }
    }
}

impl Rank for NcclRank {
    fn submit(&mut self, work: &Work) -> Result<()> {
        match work {
            Work::Step(step) => self.run(step),
            _ => self.stream.submit(work),
        }
    }

    fn is_idle(&mut self) -> Result<bool> {
        if self.stream.is_idle()? {
            return Ok(true);
        }
        let mut error = 0;
        nccl!(self.api, async_error(self.communicator, &mut error))?;
        self.api.check(if error == IN_PROGRESS { 0 } else { error }, "operation").map(|()| false)
    }

    fn wrong(&mut self) -> u64 {
        self.stream.wrong()
    }

    fn between(&mut self, start: usize, stop: usize) -> Result<Duration> {
        self.stream.between(start, stop)
    }

    fn read(&mut self, at: Address, out: &mut [u8]) -> Result<()> {
        self.stream.read(at, out)
    }

    fn write(&mut self, at: Address, data: &[u8]) -> Result<()> {
        self.stream.write(at, data)
    }

    fn memory_use(&mut self) -> Result<MemoryUse> {
        Ok(MemoryUse {
            operations: self.free_at_start - self.stream.bound()?.memory()?.0 as i64,
            ..self.memory
        })
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.stream.forget_graph()?;
        let (api, driver) = (&self.api, self.stream.bound()?);
        for &handle in &self.registrations {
            match self.options.registration {
                Registration::Symmetric => {
                    nccl!(api, deregister_window?(self.communicator, handle))?
                }
                _ => nccl!(api, deregister?(self.communicator, handle))?,
            }
        }
        nccl!(api, destroy(self.communicator))?;
        self.allocations.iter().try_for_each(|&(address, _)| match self.library_allocates {
            true => nccl!(api, release?(address)),
            false => driver.release(address),
        })?;
        self.stream.close()
    }
}
