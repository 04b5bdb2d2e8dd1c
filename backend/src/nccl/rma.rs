//! `-H`: a collective as one-sided puts into the peers' windows, and waits for the peers' signals.

use std::ffi::c_int;

use anyhow::{Result, bail};
use collectives::{Address, Call, Native};

use super::api::AwaitedSignal;
use super::comm::{Algorithm, Comm};
use crate::Step;
use crate::gpu::{Memory, Queue};

struct Put {
    from: Address,
    /// In the peer's buffers.
    to: Address,
    bytes: usize,
    peer: u32,
    context: u32,
}

/// What one rank does in a step.
#[derive(Default)]
struct Transfers {
    puts: Vec<Put>,
    /// One for each put that comes here.
    awaited: Vec<AwaitedSignal>,
}

fn one_signal(peer: u32, context: u32) -> AwaitedSignal {
    AwaitedSignal { count: 1, peer: peer as c_int, signal: 0, context: context as c_int }
}

pub struct HostRma {
    pub contexts: u32,
}

impl HostRma {
    fn transfers(&self, step: &Step, rank: u32, ranks: u32) -> Result<Transfers> {
        match *step.calls {
            [Call::Native { kind, send, recv, bytes }] => {
                self.of_collective(kind, (send, recv), bytes, rank, ranks)
            }
            // A lone message is cut into a piece for each context.
            [Call::Send { from, bytes, peer }, Call::Recv { to, peer: sender, .. }] => {
                let width = step.encoding.datatype.bytes();
                let start =
                    |piece: u32| bytes / width * piece as usize / self.contexts as usize * width;
                let mut transfers = Transfers::default();
                for context in 0..self.contexts {
                    let (done, bytes) = (start(context), start(context + 1) - start(context));
                    if bytes > 0 && (peer != rank || from != to) {
                        let (from, to) = (from + done, to + done);
                        transfers.puts.push(Put { from, to, bytes, peer, context });
                        transfers.awaited.push(one_signal(sender, context));
                    }
                }
                Ok(transfers)
            }
            _ => bail!("-H cannot run this collective"),
        }
    }

    fn of_collective(
        &self,
        kind: Native,
        (send, recv): (Address, Address),
        bytes: usize,
        rank: u32,
        ranks: u32,
    ) -> Result<Transfers> {
        let in_place = send.buffer == recv.buffer;
        let block = |rank: u32| rank as usize * bytes;
        let sends = |sender: u32, receiver: u32| {
            let takes_part = match kind {
                Native::Broadcast { root } | Native::Scatter { root } => sender == root,
                Native::Gather { root } => receiver == root,
                _ => true,
            };
            // In place, a rank's own block is already where it belongs.
            takes_part && bytes > 0 && (sender != receiver || !in_place)
        };
        let mut transfers = Transfers::default();
        for peer in (rank..ranks).chain(0..rank) {
            let (from, to) = match kind {
                Native::AllGather | Native::Gather { .. } => (send, recv + block(rank)),
                Native::AllToAll => (send + block(peer), recv + block(rank)),
                Native::Broadcast { .. } => (send, recv),
                Native::Scatter { .. } if in_place => (send + block(peer), send + block(peer)),
                Native::Scatter { .. } => (send + block(peer), recv),
                _ => bail!("-H cannot reduce"),
            };
            let context = (rank + peer) % self.contexts;
            if sends(rank, peer) {
                transfers.puts.push(Put { from, to, bytes, peer, context });
            }
            if sends(peer, rank) {
                transfers.awaited.push(one_signal(peer, context));
            }
        }
        Ok(transfers)
    }
}

impl Algorithm for HostRma {
    unsafe fn enqueue(&mut self, comm: &Comm, queue: &Queue, step: &Step) -> Result<()> {
        let (api, datatype) = (comm.api, step.encoding.datatype);
        let windows = comm.windows("-H")?;
        let put = api.need(api.functions.put_signal, "ncclPutSignal", 29)?;
        let wait = api.need(api.functions.wait_signal, "ncclWaitSignal", 29)?;
        let Transfers { puts, awaited } = self.transfers(step, comm.rank, comm.size)?;
        let (handle, stream) = (comm.handle.raw(), queue.raw());
        let issue = |Put { from, to, bytes, peer, context }| {
            let from = Memory::locate(&comm.buffers, from + step.shift, bytes)?;
            let Address { buffer, offset } = to + step.shift;
            comm.buffers.check_bounds(to + step.shift, bytes)?;
            let window = windows[buffer as usize].raw();
            let count = bytes / datatype.bytes();
            let [datatype, peer, context] = [datatype as u32, peer, context].map(u32::cast_signed);
            // SAFETY: both stretches lie within windows, which are equally long in every rank.
            let code = unsafe {
                put(from, count, datatype, peer, window, offset, 0, context, 0, handle, stream)
            };
            api.check(code, "put_signal")
        };
        api.group(|| puts.into_iter().try_for_each(issue))?;
        if awaited.is_empty() {
            return Ok(());
        }
        // SAFETY: the list has the length given, and the library copies it.
        let code = unsafe { wait(awaited.len() as c_int, awaited.as_ptr(), handle, stream) };
        api.check(code, "wait_signal")
    }
}
