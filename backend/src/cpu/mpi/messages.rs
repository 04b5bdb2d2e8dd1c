//! Steps as MPI's collectives, sends and receives.

use std::ffi::c_int;
use std::sync::Arc;

use anyhow::{Context, Result};
use collectives::{Address, Call, Native};
use memmap2::MmapRaw;
use system::mpi::{Handle, check};
use verifiable::VECTOR_BYTES;

use super::api::{Api, Exchange, Functions, Post, Rooted};
use crate::Step;
use crate::cpu::Transport;
use crate::cpu::memory::{HostMemory, pointer};

/// The offset and length of each piece, since MPI counts are 32-bit; one empty piece for no bytes.
pub fn pieces(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    const PIECE: usize = 1 << 30;
    (0..bytes.max(1)).step_by(PIECE).map(move |done| (done, PIECE.min(bytes - done)))
}

/// Its unsafe methods need MPI to be locked, and their pointers to be this rank's to use for all
/// that the call touches.
pub struct Messages {
    pub api: Arc<Api>,
    pub comm: Handle,
    pub rank: u32,
    pub ranks: u32,
    pub scratch: MmapRaw,
    pub requests: Vec<Handle>,
    /// Blocks are whole vectors, so counting in these reaches 32 GiB for each peer.
    pub vector: Handle,
    pub plain_op: Handle,
}

impl Transport for Messages {
    unsafe fn run(&mut self, buffers: [&HostMemory; 2], step: &Step) -> Result<()> {
        let _running = self.api.mpi.lock()?;
        let Functions { isend, irecv, wait, .. } = self.api.functions;
        let locate =
            |at: Address| pointer(&buffers[at.buffer as usize].map, at.offset + step.shift, 0);
        let overlaps = step.overwrites_what_it_sends();
        // SAFETY: MPI is locked, the caller vouches for the buffers, and every request is waited for.
        unsafe {
            for call in step.calls.iter() {
                match *call {
                    Call::Native { kind, send, recv, bytes } => {
                        let in_place = send.buffer == recv.buffer;
                        self.collective(kind, (locate(send), locate(recv)), in_place, bytes, step)?
                    }
                    // MPI forbids sending from memory that is being received into.
                    Call::Send { from, bytes, peer } if overlaps => {
                        let copy = self.set_aside(locate(from), from.offset, bytes);
                        self.post(isend, copy, bytes, peer)?
                    }
                    Call::Send { from, bytes, peer } => {
                        self.post(isend, locate(from), bytes, peer)?
                    }
                    Call::Recv { .. } => {}
                    Call::Copy { from, to, bytes } => {
                        std::ptr::copy(locate(from), locate(to), bytes)
                    }
                }
            }
            // Receives come last, so that in place they overwrite nothing that is still to be set aside.
            for call in step.calls.iter() {
                if let Call::Recv { to, bytes, peer } = *call {
                    self.post(irecv, locate(to), bytes, peer)?;
                }
            }
            self.requests
                .drain(..)
                .try_for_each(|mut request| check(wait(&mut request, &mut [0; _]), "MPI_Wait"))
        }
    }

    fn close(&mut self) -> Result<()> {
        let _running = self.api.mpi.lock()?;
        let functions = &self.api.functions;
        // SAFETY: MPI is locked, and sets each of these handles of ours to its null.
        unsafe {
            check((functions.type_free)(&mut self.vector), "MPI_Type_free")?;
            check((functions.op_free)(&mut self.plain_op), "MPI_Op_free")?;
            check((functions.comm_free)(&mut self.comm), "MPI_Comm_free")
        }
    }
}

impl Messages {
    unsafe fn post(&mut self, post: Post, data: *mut u8, bytes: usize, peer: u32) -> Result<()> {
        for (done, length) in pieces(bytes) {
            let (byte, request) = (self.api.carrier(1), self.requests.push_mut(Handle::default()));
            // SAFETY: as the caller promises.
            let code = unsafe {
                post(data.add(done), length as c_int, byte, peer as c_int, 0, self.comm, request)
            };
            check(code, "MPI_Isend or MPI_Irecv")?;
        }
        Ok(())
    }

    /// Copies data to `offset` in the scratch buffer, other parts of which MPI may be reading.
    pub unsafe fn set_aside(&mut self, data: *const u8, offset: usize, bytes: usize) -> *mut u8 {
        let copy = pointer(&self.scratch, offset, bytes);
        // SAFETY: as the caller promises, and the scratch buffer is a mapping of its own.
        unsafe { copy.copy_from_nonoverlapping(data, bytes) };
        copy
    }

    unsafe fn collective(
        &mut self,
        kind: Native,
        (send, recv): (*mut u8, *mut u8),
        in_place: bool,
        bytes: usize,
        step: &Step,
    ) -> Result<()> {
        let Self { ref api, comm, rank, vector, .. } = *self;
        let unless_in_place =
            |data, applies: bool| if in_place && applies { api.in_place() } else { data };
        let count = || {
            c_int::try_from(bytes / VECTOR_BYTES)
                .context("MPI cannot move more than 32G for each peer; lower -e")
        };
        let functions = &api.functions;
        // SAFETY: as the caller promises. The two overlap only where `MPI_IN_PLACE` says so.
        unsafe {
            let exchange = |call: Exchange| {
                let send = unless_in_place(send, true);
                let code = call(send, count()?, vector, recv, count()?, vector, comm);
                check(code, "MPI_Allgather or MPI_Alltoall")
            };
            let rooted = |call: Rooted, name, send, recv, root: u32| {
                let count = count()?;
                check(call(send, count, vector, recv, count, vector, root as c_int, comm), name)
            };
            match kind {
                Native::AllGather => exchange(functions.all_gather),
                Native::AllToAll => exchange(functions.all_to_all),
                Native::Gather { root } => {
                    let send = unless_in_place(send, root == rank);
                    rooted(functions.gather, "MPI_Gather", send, recv, root)
                }
                Native::Scatter { root } => {
                    let recv = unless_in_place(recv, root == rank);
                    rooted(functions.scatter, "MPI_Scatter", send, recv, root)
                }
                Native::Broadcast { root } => {
                    let data = if root == rank { send } else { recv };
                    let (bcast, byte) = (functions.bcast, api.carrier(1));
                    for (done, length) in pieces(bytes) {
                        let code =
                            bcast(data.add(done), length as c_int, byte, root as c_int, comm);
                        check(code, "MPI_Bcast")?;
                    }
                    if data != recv {
                        std::ptr::copy(data, recv, bytes);
                    }
                    Ok(())
                }
                Native::AllReduce | Native::Reduce { .. } | Native::ReduceScatter => {
                    self.reduce(kind, (send, recv), in_place, bytes, step)
                }
            }
        }
    }
}
