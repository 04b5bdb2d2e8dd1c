//! Every type and op, through MPI's reductions.

use std::ffi::{c_int, c_void};
use std::slice;
use std::sync::Mutex;

use anyhow::Result;
use collectives::Native;
use system::mpi::{Handle, check};
use verifiable::plain::Arithmetic;

use super::messages::{Messages, pieces};
use crate::Step;

/// What `combine` does. MPI passes its callbacks no state, and a process runs one reduction at a time.
static CURRENT: Mutex<Option<Arithmetic>> = Mutex::new(None);

pub unsafe extern "C" fn combine(
    other: *mut c_void,
    total: *mut c_void,
    count: *mut c_int,
    _: *mut Handle,
) {
    let arithmetic = CURRENT.lock().unwrap().expect("set before each reduction");
    // SAFETY: MPI passes two distinct arrays of `count` elements.
    unsafe {
        let bytes = *count as usize * arithmetic.encoding.datatype.bytes();
        arithmetic.combine(
            slice::from_raw_parts_mut(total.cast(), bytes),
            slice::from_raw_parts(other.cast(), bytes),
        );
    }
}

impl Messages {
    pub unsafe fn reduce(
        &mut self,
        kind: Native,
        (mut send, recv): (*mut u8, *mut u8),
        in_place: bool,
        bytes: usize,
        step: &Step,
    ) -> Result<()> {
        let arithmetic = Arithmetic { encoding: step.encoding, op: step.op, ranks: self.ranks };
        let Self { comm, rank, .. } = *self;
        let width = step.encoding.datatype.bytes();
        let (datatype, op) =
            self.api.reduction(step.encoding.datatype, step.op).unwrap_or_else(|| {
                *CURRENT.lock().unwrap() = Some(arithmetic);
                (self.api.carrier(width), self.plain_op)
            });
        let sent = if kind == Native::ReduceScatter { bytes * self.ranks as usize } else { bytes };
        // Every rank must agree about MPI_IN_PLACE, so all go through the scratch buffer if any does.
        let any_scales = (0..self.ranks.min(2)).any(|rank| arithmetic.scales(rank));
        let cannot_be_in_place = match kind {
            // MPI would leave the result at the start of the buffer, not in the rank's slot.
            Native::ReduceScatter => true,
            Native::Reduce { root } => root == rank && !self.api.reduces_in_place_at(root),
            _ => false,
        };
        if any_scales || (in_place && cannot_be_in_place) {
            // SAFETY: the caller vouches for the input, and the copy is ours alone.
            unsafe {
                send = self.set_aside(send, 0, sent);
                arithmetic.scale(rank, slice::from_raw_parts_mut(send, sent));
            }
        }
        let functions = &self.api.functions;
        let reduce_to = |root: Option<u32>, send: *mut u8| {
            let is_in_place = send == recv && root.is_none_or(|root| root == rank);
            pieces(bytes).try_for_each(|(done, length)| {
                let from = if is_in_place { self.api.in_place() } else { send.wrapping_add(done) };
                let (to, count) = (recv.wrapping_add(done), (length / width) as c_int);
                // SAFETY: as the caller promises. The two overlap only where `MPI_IN_PLACE` says so.
                let code = unsafe {
                    match root {
                        None => (functions.all_reduce)(from, to, count, datatype, op, comm),
                        Some(root) => {
                            (functions.reduce)(from, to, count, datatype, op, root as c_int, comm)
                        }
                    }
                };
                check(code, if root.is_none() { "MPI_Allreduce" } else { "MPI_Reduce" })
            })
        };
        match kind {
            Native::Reduce { root } => reduce_to(Some(root), send)?,
            Native::ReduceScatter if sent / width > c_int::MAX as usize => (0..self.ranks)
                .try_for_each(|root| {
                    reduce_to(Some(root), send.wrapping_add(root as usize * bytes))
                })?,
            Native::ReduceScatter => {
                let count = (bytes / width) as c_int;
                // SAFETY: as the caller promises, and the two do not overlap.
                let code =
                    unsafe { (functions.reduce_scatter)(send, recv, count, datatype, op, comm) };
                check(code, "MPI_Reduce_scatter_block")?
            }
            _ => reduce_to(None, send)?,
        }
        if !matches!(kind, Native::Reduce { root } if root != rank) {
            // SAFETY: the result is this rank's, and MPI is done with it.
            arithmetic.finish(unsafe { slice::from_raw_parts_mut(recv, bytes) });
        }
        Ok(())
    }
}
