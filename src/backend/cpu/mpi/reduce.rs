//! Every type and op, through MPI's reductions.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use collectives::Native;
use mpi::ffi;
use mpi::raw::AsRaw;
use verifiable::plain::Arithmetic;
use verifiable::{DataType, Op};

use super::{IN_PLACE, Messages, pieces};
use crate::backend::Step;

/// What `combine` does. MPI passes its callbacks no state, and a process runs one reduction at a time.
static CURRENT: Mutex<Option<Arithmetic>> = Mutex::new(None);

pub(super) unsafe extern "C" fn combine(
    other: *mut c_void,
    total: *mut c_void,
    count: *mut c_int,
    _: *mut ffi::MPI_Datatype,
) {
    let arithmetic = CURRENT.lock().unwrap().expect("set before each reduction");
    // SAFETY: MPI passes two distinct arrays of `count` elements.
    unsafe {
        let bytes = *count as usize * arithmetic.encoding.datatype.bytes();
        arithmetic.combine(
            std::slice::from_raw_parts_mut(total.cast(), bytes),
            std::slice::from_raw_parts(other.cast(), bytes),
        );
    }
}

impl Messages {
    pub(super) fn reduce(
        &mut self,
        kind: Native,
        (mut send, recv): (*mut u8, *mut u8),
        in_place: bool,
        bytes: usize,
        step: &Step,
    ) -> Result<()> {
        let arithmetic = Arithmetic { encoding: step.encoding, op: step.op, ranks: self.ranks };
        let (communicator, rank, width) =
            (self.communicator.as_raw(), self.rank, step.encoding.datatype.bytes());
        let (datatype, op) = self.reduction_handles(arithmetic);
        let sent = if kind == Native::ReduceScatter { bytes * self.ranks as usize } else { bytes };
        // Every rank must agree about MPI_IN_PLACE, so all go through the scratch buffer if any does.
        let any_scales = (0..self.ranks.min(2)).any(|rank| arithmetic.scales(rank));
        // In place, MPI would leave a scattered result at the start of the buffer, not in the rank's slot.
        if any_scales || (in_place && kind == Native::ReduceScatter) {
            let copy = self.set_aside(send, 0, sent);
            arithmetic.scale(rank, copy);
            send = copy.as_mut_ptr();
        }
        let reduce_to = |root: Option<u32>, send: *mut u8| -> Result<()> {
            for (done, length) in pieces(bytes) {
                let is_in_place = send == recv && root.is_none_or(|root| root == rank);
                let from = if is_in_place { IN_PLACE } else { send.wrapping_add(done).cast() };
                let (to, count) = (recv.wrapping_add(done).cast(), (length / width) as c_int);
                match root {
                    None => call!(MPI_Allreduce(from, to, count, datatype, op, communicator)),
                    Some(root) => call!(MPI_Reduce(
                        from,
                        to,
                        count,
                        datatype,
                        op,
                        root as c_int,
                        communicator
                    )),
                }
            }
            Ok(())
        };
        match kind {
            Native::Reduce { root } => reduce_to(Some(root), send)?,
            Native::ReduceScatter if sent / width > c_int::MAX as usize => (0..self.ranks)
                .try_for_each(|root| {
                    reduce_to(Some(root), send.wrapping_add(root as usize * bytes))
                })?,
            Native::ReduceScatter => call!(MPI_Reduce_scatter_block(
                send.cast(),
                recv.cast(),
                (bytes / width) as c_int,
                datatype,
                op,
                communicator
            )),
            _ => reduce_to(None, send)?,
        }
        if !matches!(kind, Native::Reduce { root } if root != rank) {
            // SAFETY: the result is this rank's, and MPI is done with it.
            arithmetic.finish(unsafe { std::slice::from_raw_parts_mut(recv, bytes) });
        }
        Ok(())
    }

    /// The library's own arithmetic where it has the type and can be trusted with it, else ours.
    fn reduction_handles(&self, arithmetic: Arithmetic) -> (ffi::MPI_Datatype, ffi::MPI_Op) {
        let (datatype, op) = (arithmetic.encoding.datatype, arithmetic.op);
        let compares = matches!(op, Op::Max | Op::Min);
        // SAFETY: these are constants of the library.
        unsafe {
            let own_op = match op {
                Op::Prod => ffi::RSMPI_PROD,
                Op::Max => ffi::RSMPI_MAX,
                Op::Min => ffi::RSMPI_MIN,
                Op::Sum | Op::Avg | Op::MulSum => ffi::RSMPI_SUM,
            };
            match datatype {
                DataType::Float => return (ffi::RSMPI_FLOAT, own_op),
                DataType::Double => return (ffi::RSMPI_DOUBLE, own_op),
                DataType::Int32 => return (ffi::RSMPI_INT32_T, own_op),
                DataType::Int64 => return (ffi::RSMPI_INT64_T, own_op),
                // MPICH 4.0 compares unsigned values as signed, and Open MPI 4.1's 8-bit sums saturate.
                DataType::Uint32 if !compares => return (ffi::RSMPI_UINT32_T, own_op),
                DataType::Uint64 if !compares => return (ffi::RSMPI_UINT64_T, own_op),
                _ => *CURRENT.lock().unwrap() = Some(arithmetic),
            }
            let carriers =
                [ffi::RSMPI_UINT8_T, ffi::RSMPI_UINT16_T, ffi::RSMPI_UINT32_T, ffi::RSMPI_UINT64_T];
            (carriers[datatype.bytes().ilog2() as usize], self.plain_op)
        }
    }
}
