//! The `mpi` backend: the MPI library's own collectives, over host buffers.
//!
//! It uses rsmpi's raw calls, since its safe ones cannot spell overlapping or chunked buffers.

use std::ffi::{c_int, c_void};
use std::ptr;

use anyhow::{Context, Result, ensure};
use collectives::{Address, Call, Native};
use memmap2::{MmapOptions, MmapRaw};
use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Group};
use verifiable::VECTOR_BYTES;

use super::rank::{CpuRank, Transport};
use crate::backend::{Backend, Device, Invitation, Library, Rank, Step, Team};
use crate::plan::Plan;
use crate::roster::Member;
use crate::world::mpi::{IS_MPICH, linked_library};

/// MPI counts are 32-bit, so longer data goes in pieces.
const PIECE: usize = 1 << 30;
/// `MPI_IN_PLACE` is a macro, which rsmpi does not export.
const IN_PLACE: *mut c_void = ptr::without_provenance_mut(if IS_MPICH { usize::MAX } else { 1 });

/// Calls MPI and checks its result.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: every pointer comes from `locate` or the scratch buffer with the length given, and
        // buffers overlap only where `MPI_IN_PLACE` says so.
        let code = unsafe { ffi::$function($($argument),*) };
        ensure!(code == 0, "{} failed with MPI error {code}", stringify!($function));
    }};
}

mod reduce;

pub struct Mpi {
    processor: [Device; 1],
    marks: usize,
}

impl Mpi {
    pub fn new(plan: &Plan) -> Self {
        Self { processor: [super::processor()], marks: plan.marks() }
    }
}

impl Backend for Mpi {
    fn library(&self) -> Library {
        let library = linked_library().unwrap_or_default();
        let (name, version) = library.split_once(' ').unwrap_or(("MPI", "0"));
        Library { name: name.into(), version: version.into(), nccl_code: None, file: None }
    }

    fn devices(&self) -> &[Device] {
        &self.processor
    }

    /// Beside the two buffers, there is our scratch and the library's own.
    fn room(&self, members: &[Member]) -> Result<usize> {
        super::room(members, 4)
    }

    fn invite(&self) -> Result<Invitation> {
        Ok(Invitation::default())
    }

    fn connect(&self, team: &Team, members: &[Member]) -> Result<Vec<Box<dyn Rank>>> {
        let world = SimpleCommunicator::world();
        let group = world
            .group()
            .include(&team.ranks.iter().map(|&rank| rank as c_int).collect::<Vec<_>>());
        let communicator =
            world.split_by_subgroup(&group).context("MPI left this rank out of its own group")?;
        let allocate =
            || MmapOptions::new().len(team.buffer_bytes).populate().map_anon().map(MmapRaw::from);
        // SAFETY: these are constants of the library.
        let (mut vector, mut plain_op) = unsafe { (ffi::RSMPI_UINT8_T, ffi::RSMPI_SUM) };
        call!(MPI_Type_contiguous(VECTOR_BYTES as c_int, ffi::RSMPI_UINT8_T, &mut vector));
        call!(MPI_Type_commit(&mut vector));
        call!(MPI_Op_create(Some(reduce::combine), 1, &mut plain_op));
        let transport = Messages {
            communicator,
            rank: team.rank_of(&members[0]),
            ranks: team.size(),
            buffers: [allocate()?, allocate()?],
            scratch: MmapOptions::new().len(team.buffer_bytes).map_anon()?.into(),
            requests: Vec::new(),
            vector,
            plain_op,
        };
        Ok(vec![Box::new(CpuRank::new(transport, self.marks))])
    }
}

struct Messages {
    communicator: SimpleCommunicator,
    rank: u32,
    ranks: u32,
    buffers: [MmapRaw; 2],
    scratch: MmapRaw,
    requests: Vec<ffi::MPI_Request>,
    /// Blocks are whole vectors, so counting in these reaches 32 GiB for each peer.
    vector: ffi::MPI_Datatype,
    plain_op: ffi::MPI_Op,
}

// SAFETY: MPI runs at MPI_THREAD_SERIALIZED, where any one thread at a time may use its handles.
unsafe impl Send for Messages {}

impl Drop for Messages {
    fn drop(&mut self) {
        // SAFETY: both were made for this rank, and no call is using them.
        unsafe {
            ffi::MPI_Type_free(&mut self.vector);
            ffi::MPI_Op_free(&mut self.plain_op);
        }
    }
}

impl Transport for Messages {
    fn locate(&self, at: Address, bytes: usize) -> *mut u8 {
        let buffer = &self.buffers[at.buffer as usize];
        assert!(at.offset + bytes <= buffer.len());
        buffer.as_mut_ptr().wrapping_add(at.offset)
    }

    fn run(&mut self, step: &Step) -> Result<()> {
        for call in step.calls.iter() {
            match *call {
                Call::Native { kind, send, recv, bytes } => {
                    let buffers = (
                        self.locate(send + step.shift, bytes),
                        self.locate(recv + step.shift, bytes),
                    );
                    self.collective(kind, buffers, send.buffer == recv.buffer, bytes, step)?;
                }
                Call::Send { from, bytes, peer } => {
                    let from = self.safe_to_send(from, bytes, step).cast_mut();
                    self.post(Direction::Out, from, bytes, peer)?;
                }
                Call::Recv { .. } => {}
                // SAFETY: both stretches are this rank's.
                Call::Copy { from, to, bytes } => unsafe {
                    ptr::copy(
                        self.locate(from + step.shift, bytes),
                        self.locate(to + step.shift, bytes),
                        bytes,
                    )
                },
            }
        }
        // Receives come last, so that in place they overwrite nothing that is still to be set aside.
        for call in step.calls.iter() {
            if let Call::Recv { to, bytes, peer } = *call {
                self.post(Direction::In, self.locate(to + step.shift, bytes), bytes, peer)?;
            }
        }
        if !self.requests.is_empty() {
            call!(MPI_Waitall(
                self.requests.len() as c_int,
                self.requests.as_mut_ptr(),
                ffi::RSMPI_STATUSES_IGNORE
            ));
            self.requests.clear();
        }
        Ok(())
    }
}

/// The offset and length of each piece; one empty piece for no bytes.
fn pieces(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes.max(1)).step_by(PIECE).map(move |done| (done, PIECE.min(bytes - done)))
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

impl Messages {
    fn post(&mut self, direction: Direction, data: *mut u8, bytes: usize, peer: u32) -> Result<()> {
        // SAFETY: these are constants of the library.
        let (byte, unused) = unsafe { (ffi::RSMPI_UINT8_T, ffi::RSMPI_REQUEST_NULL) };
        let (team, peer) = (self.communicator.as_raw(), peer as c_int);
        for (done, length) in pieces(bytes) {
            let (piece, length) = (data.wrapping_add(done).cast(), length as c_int);
            let request = self.requests.push_mut(unused);
            match direction {
                Direction::In => call!(MPI_Irecv(piece, length, byte, peer, 0, team, request)),
                Direction::Out => call!(MPI_Isend(piece, length, byte, peer, 0, team, request)),
            }
        }
        Ok(())
    }

    fn set_aside(&mut self, data: *const u8, offset: usize, bytes: usize) -> &mut [u8] {
        assert!(offset + bytes <= self.scratch.len());
        // SAFETY: `data` is a stretch of our buffers, and the scratch buffer is another mapping.
        unsafe {
            let copy = std::slice::from_raw_parts_mut(self.scratch.as_mut_ptr().add(offset), bytes);
            copy.copy_from_slice(std::slice::from_raw_parts(data, bytes));
            copy
        }
    }

    /// MPI forbids sending from memory that is being received into, so such data goes from a copy.
    fn safe_to_send(&mut self, from: Address, bytes: usize, step: &Step) -> *const u8 {
        let is_overwritten = |call: &Call| matches!(*call, Call::Recv { to, bytes: length, .. } if to < from + bytes && from < to + length);
        let data = self.locate(from + step.shift, bytes);
        let is_at_risk =
            from.buffer == collectives::Buffer::Recv && step.calls.iter().any(is_overwritten);
        if is_at_risk { self.set_aside(data, from.offset, bytes).as_ptr() } else { data }
    }

    fn collective(
        &mut self,
        kind: Native,
        (send, recv): (*mut u8, *mut u8),
        in_place: bool,
        bytes: usize,
        step: &Step,
    ) -> Result<()> {
        let (communicator, vector) = (self.communicator.as_raw(), self.vector);
        let unless_in_place = |buffer: *mut u8, applies: bool| {
            if in_place && applies { IN_PLACE } else { buffer.cast() }
        };
        let vectors = || {
            c_int::try_from(bytes / VECTOR_BYTES)
                .context("MPI cannot move more than 32G for each peer; lower -e")
        };
        match kind {
            Native::AllGather => call!(MPI_Allgather(
                unless_in_place(send, true),
                vectors()?,
                vector,
                recv.cast(),
                vectors()?,
                vector,
                communicator
            )),
            Native::AllToAll => call!(MPI_Alltoall(
                unless_in_place(send, true),
                vectors()?,
                vector,
                recv.cast(),
                vectors()?,
                vector,
                communicator
            )),
            Native::Gather { root } => {
                let send = unless_in_place(send, root == self.rank);
                call!(MPI_Gather(
                    send,
                    vectors()?,
                    vector,
                    recv.cast(),
                    vectors()?,
                    vector,
                    root as c_int,
                    communicator
                ));
            }
            Native::Scatter { root } => {
                let recv = unless_in_place(recv, root == self.rank);
                call!(MPI_Scatter(
                    send.cast(),
                    vectors()?,
                    vector,
                    recv,
                    vectors()?,
                    vector,
                    root as c_int,
                    communicator
                ));
            }
            Native::Broadcast { root } => {
                let data = if root == self.rank { send } else { recv };
                for (done, length) in pieces(bytes) {
                    call!(MPI_Bcast(
                        data.wrapping_add(done).cast(),
                        length as c_int,
                        ffi::RSMPI_UINT8_T,
                        root as c_int,
                        communicator
                    ));
                }
                if data != recv {
                    // SAFETY: both stretches are this rank's.
                    unsafe { ptr::copy(data, recv, bytes) };
                }
            }
            Native::AllReduce | Native::Reduce { .. } | Native::ReduceScatter => {
                self.reduce(kind, (send, recv), in_place, bytes, step)?
            }
        }
        Ok(())
    }
}
