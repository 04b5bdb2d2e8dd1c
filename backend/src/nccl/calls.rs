//! Steps as the library's own collectives, sends and receives.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::Arc;

use anyhow::Result;
use collectives::{Address, Call, Native};
use verifiable::{DataType, Op};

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
        let [sent, sent_at, received, received_at] =
            [&send.counts, &send.offsets, &recv.counts, &recv.offsets].map(|table| table.as_ptr());
        // SAFETY: each table has an entry for every rank, and describes only the step's calls.
        let code = unsafe {
            call(
                from,
                sent,
                sent_at,
                to,
                received,
                received_at,
                datatype as c_int,
                comm.handle.raw(),
                queue.raw(),
            )
        };
        api.check(code, "all_to_all_v")
    }
}

/// # Safety
///
/// The call lies within the communicator's buffers, with a block for each rank where it has those.
unsafe fn issue(comm: &Comm, queue: &Queue, step: &Step, call: Call, op: c_int) -> Result<()> {
    let (functions, handle, stream) = (&comm.api.functions, comm.handle.raw(), queue.raw());
    let (datatype, width) = (step.encoding.datatype as c_int, step.encoding.datatype.bytes());
    let locate = |at: Address| Memory::locate(&comm.buffers, at + step.shift, 0);
    // SAFETY: as the caller promises. The communicator keeps its buffers until it is destroyed,
    // which waits for its operations.
    let (code, name) = unsafe {
        match call {
            Call::Copy { from, to, bytes } => {
                return queue.copy(&comm.buffers, from + step.shift, to + step.shift, bytes);
            }
            Call::Send { from, bytes, peer } => (
                (functions.send)(
                    locate(from)?,
                    bytes / width,
                    datatype,
                    peer as c_int,
                    handle,
                    stream,
                ),
                "send",
            ),
            Call::Recv { to, bytes, peer } => (
                (functions.recv)(
                    locate(to)?,
                    bytes / width,
                    datatype,
                    peer as c_int,
                    handle,
                    stream,
                ),
                "recv",
            ),
            Call::Native { kind, send, recv, bytes } => {
                let (from, to, count) = (locate(send)?, locate(recv)?, bytes / width);
                let (plain, with) = match kind {
                    Native::Reduce { root } => {
                        let reduce = functions.reduce;
                        let code =
                            reduce(from, to, count, datatype, op, root as c_int, handle, stream);
                        return comm.api.check(code, "reduce");
                    }
                    Native::AllGather => (Some(functions.all_gather), None),
                    Native::AllToAll => (functions.all_to_all, None),
                    Native::AllReduce => (None, Some((functions.all_reduce, op))),
                    Native::ReduceScatter => (None, Some((functions.reduce_scatter, op))),
                    Native::Broadcast { root } => {
                        (None, Some((functions.broadcast, root as c_int)))
                    }
                    Native::Gather { root } => (None, functions.gather.zip(Some(root as c_int))),
                    Native::Scatter { root } => (None, functions.scatter.zip(Some(root as c_int))),
                };
                let code = match (plain, with) {
                    (Some(call), _) => call(from, to, count, datatype, handle, stream),
                    (_, Some((call, op_or_root))) => {
                        call(from, to, count, datatype, op_or_root, handle, stream)
                    }
                    // The library has no call of its own for it.
                    (None, None) => {
                        let mut parts = call.as_sends_and_receives(comm.rank, comm.size);
                        return comm.api.group(|| {
                            parts.try_for_each(|part| issue(comm, queue, step, part, op))
                        });
                    }
                };
                (code, name_of(kind))
            }
        }
    };
    comm.api.check(code, name)
}

fn name_of(kind: Native) -> &'static str {
    match kind {
        Native::AllReduce => "all_reduce",
        Native::AllGather => "all_gather",
        Native::ReduceScatter => "reduce_scatter",
        Native::AllToAll => "all_to_all",
        Native::Reduce { .. } => "reduce",
        Native::Broadcast { .. } => "broadcast",
        Native::Gather { .. } => "gather",
        Native::Scatter { .. } => "scatter",
    }
}
