//! Steps as the library's own collectives, sends and receives.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::Arc;

use anyhow::Result;
use collectives::{Address, Call, Native};
use verifiable::{DataType, Op};

use super::api::{Collective, CollectiveWith};
use super::comm::{Algorithm, Comm};
use super::uneven::Exchange;
use crate::Step;
use crate::gpu::{Memory, Queue};

#[derive(Default)]
pub struct LibraryCalls {
    premultiplied_sums: HashMap<DataType, c_int>,
    exchange: Option<Exchange>,
}

impl Algorithm for LibraryCalls {
    unsafe fn enqueue(&mut self, comm: &Comm, queue: &Queue, step: &Step) -> Result<()> {
        let op = self.op(comm, step)?;
        // SAFETY: as the caller promises.
        let issue = |call| unsafe { issue(comm, queue, step, call, op) };
        match *step.calls {
            // SAFETY: as the caller promises.
            _ if step.is_all_to_all_v && comm.api.has_all_to_all_v() => unsafe {
                self.all_to_all_v(comm, queue, step)
            },
            [call] => issue(call),
            _ => comm.api.group(|| step.calls.iter().copied().try_for_each(issue)),
        }
    }
}

impl LibraryCalls {
    /// `ncclRedOp_t` and `ncclDataType_t` number things as we do, but a premultiplied sum must be created.
    fn op(&mut self, comm: &Comm, step: &Step) -> Result<c_int> {
        const SCALAR_ON_HOST: c_int = 1;
        let (api, datatype) = (comm.api, step.encoding.datatype);
        if step.op != Op::MulSum {
            return Ok(step.op as c_int);
        }
        if let Some(&op) = self.premultiplied_sums.get(&datatype) {
            return Ok(op);
        }
        let scalar = verifiable::plain::bits_of(step.encoding, Op::premultiplier(comm.rank));
        let (create, mut op) = (api.functions.create_premul_sum, 0);
        let code = create(&mut op, &scalar, datatype as c_int, SCALAR_ON_HOST, comm.handle.raw());
        api.check(code, "create_premul_sum")?;
        Ok(*self.premultiplied_sums.entry(datatype).or_insert(op))
    }

    /// # Safety
    ///
    /// The step lies within the communicator's buffers.
    unsafe fn all_to_all_v(&mut self, comm: &Comm, queue: &Queue, step: &Step) -> Result<()> {
        let (api, datatype) = (comm.api, step.encoding.datatype);
        self.exchange.take_if(|known| !Arc::ptr_eq(&known.calls, &step.calls));
        let make = || Exchange::new(&step.calls, comm.size, datatype.bytes());
        let Exchange { send, recv, .. } = self.exchange.get_or_insert_with(make);
        let from = Memory::locate(&comm.buffers, send.start + step.shift, 0)?;
        let to = Memory::locate(&comm.buffers, recv.start + step.shift, 0)?;
        let call = api.functions.all_to_all_v.expect("the library was asked whether it has it");
        let [sent, sent_at, got, got_at] =
            [&send.counts, &send.offsets, &recv.counts, &recv.offsets].map(|table| table.as_ptr());
        let (handle, stream) = (comm.handle.raw(), queue.raw());
        // SAFETY: each table has an entry for every rank, and describes only the step's calls.
        let code = unsafe {
            call(from, sent, sent_at, to, got, got_at, datatype as c_int, handle, stream)
        };
        api.check(code, "all_to_all_v")
    }
}

/// # Safety
///
/// The call lies within the communicator's buffers, with a block for each rank where it has those.
unsafe fn issue(comm: &Comm, queue: &Queue, step: &Step, call: Call, op: c_int) -> Result<()> {
    let functions = &comm.api.functions;
    let (handle, stream) = (comm.handle.raw(), queue.raw());
    let datatype = step.encoding.datatype as c_int;
    let width = step.encoding.datatype.bytes();
    let locate = |at: Address| Memory::locate(&comm.buffers, at + step.shift, 0);
    let (kind, from, to, count) = match call {
        Call::Native { kind, send, recv, bytes } => {
            (kind, locate(send)?, locate(recv)?, bytes / width)
        }
        Call::Send { from: at, bytes, peer } | Call::Recv { to: at, bytes, peer } => {
            let (post, name) = match call {
                Call::Send { .. } => (functions.send, "send"),
                _ => (functions.recv, "recv"),
            };
            let (data, count) = (locate(at)?, bytes / width);
            // SAFETY: as for a collective, below.
            let code = unsafe { post(data, count, datatype, peer as c_int, handle, stream) };
            return comm.api.check(code, name);
        }
        Call::Copy { from, to, bytes } => {
            return queue.copy(&comm.buffers, from + step.shift, to + step.shift, bytes);
        }
    };
    // SAFETY: as the caller promises. The communicator keeps its buffers until it is destroyed,
    // which waits for its operations.
    let (code, name) = unsafe {
        let plain = |call: Collective| call(from, to, count, datatype, handle, stream);
        let with = |call: CollectiveWith, op_or_root| {
            call(from, to, count, datatype, op_or_root, handle, stream)
        };
        match kind {
            Native::AllReduce => (with(functions.all_reduce, op), "all_reduce"),
            Native::ReduceScatter => (with(functions.reduce_scatter, op), "reduce_scatter"),
            Native::AllGather => (plain(functions.all_gather), "all_gather"),
            Native::Broadcast { root } => (with(functions.broadcast, root as c_int), "broadcast"),
            Native::Reduce { root } => {
                let reduce = functions.reduce;
                (reduce(from, to, count, datatype, op, root as c_int, handle, stream), "reduce")
            }
            Native::AllToAll if let Some(own) = functions.all_to_all => (plain(own), "all_to_all"),
            Native::Gather { root } if let Some(own) = functions.gather => {
                (with(own, root as c_int), "gather")
            }
            Native::Scatter { root } if let Some(own) = functions.scatter => {
                (with(own, root as c_int), "scatter")
            }
            // The library has no call of its own for it.
            Native::AllToAll | Native::Gather { .. } | Native::Scatter { .. } => {
                let mut parts = call.as_sends_and_receives(comm.rank, comm.size);
                let issue = |part| issue(comm, queue, step, part, op);
                return comm.api.group(|| parts.try_for_each(issue));
            }
        }
    };
    comm.api.check(code, name)
}
