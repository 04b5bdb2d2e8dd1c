//! The collectives, and sends and receives.

use std::ffi::c_int;

use verifiable::plain::Arithmetic;
use verifiable::{Encoding, Fp8, Op};

use super::communicator::Comm;
use super::operation::{Operation, Part, Reduction, Transfer};
use super::{INVALID_ARGUMENT, datatype, fail, group};
use crate::gpu::stream::MaybeStream;
use crate::settings::{has_fault, is_amd, setting};
use crate::{Out, Status, give};

/// `ncclRedOp_t`, in the header's order.
const OPS: [Op; 5] = [Op::Sum, Op::Prod, Op::Max, Op::Min, Op::Avg];

/// The arguments that all calls share.
#[derive(Clone, Copy)]
struct Call {
    count: usize,
    datatype: u32,
    comm: Comm,
    stream: MaybeStream,
}

impl Call {
    fn part(self, peer: usize, address: usize, first: usize, count: usize) -> Part {
        assert!(peer < self.comm.ranks(), "there is no such rank");
        let width = datatype(self.datatype).bytes();
        (peer, address + first * width..address + (first + count) * width)
    }

    fn one(self, peer: c_int, address: usize) -> Vec<Part> {
        vec![self.part(peer as usize, address, 0, self.count)]
    }

    /// The same memory for every rank.
    fn all(self, address: usize) -> Vec<Part> {
        (0..self.comm.ranks()).map(|peer| self.part(peer, address, 0, self.count)).collect()
    }

    /// A block for each rank.
    fn blocks(self, address: usize) -> Vec<Part> {
        let block = |peer| self.part(peer, address, peer * self.count, self.count);
        (0..self.comm.ranks()).map(block).collect()
    }

    fn at_root(self, root: c_int, parts: Vec<Part>) -> Vec<Part> {
        if self.comm.rank == root as usize { parts } else { Vec::new() }
    }

    fn reduction(self, code: u32) -> Result<Reduction, c_int> {
        let op = OPS.get(code as usize).copied();
        if op == Some(Op::Prod) && has_fault("no-prod") {
            return Err(fail(INVALID_ARGUMENT, c"this build has no products"));
        }
        let created = (code as usize).checked_sub(OPS.len());
        let family = setting("FP8", String::from(if is_amd() { "fnuz" } else { "ocp" }));
        let fp8 = if family == "ocp" { Fp8::Ocp } else { Fp8::Fnuz };
        let encoding = Encoding { datatype: datatype(self.datatype), fp8 };
        Ok(Reduction {
            arithmetic: Arithmetic {
                encoding,
                op: op.unwrap_or(Op::Sum),
                ranks: self.comm.ranks() as u32,
            },
            scalar: created.map(|index| self.comm.scalars.lock().unwrap()[index].clone()),
        })
    }

    fn transfer(
        self,
        sends: Vec<Part>,
        receives: Vec<Part>,
        reduction: Option<Reduction>,
    ) -> Transfer {
        sends.iter().chain(&receives).for_each(|(_, addresses)| self.comm.uses(addresses));
        Transfer { sends, receives, reduction }
    }

    fn issue(self, sends: Vec<Part>, receives: Vec<Part>, op: Option<u32>) -> Status {
        let transfer = self.transfer(sends, receives, op.map(|op| self.reduction(op)).transpose()?);
        group::issue(self.comm, self.stream, Operation::Collective(transfer))
    }

    fn issue_alone(self, sends: Vec<Part>, receives: Vec<Part>) -> Status {
        let transfer = self.transfer(sends, receives, None);
        group::issue(self.comm, self.stream, Operation::PointToPoint(transfer))
    }
}

export! {
    fn ncclRedOpCreatePreMulSum(op: Out<u32>, scalar: *const u8, code: u32, residence: c_int, comm: Comm) {
        assert_eq!(residence, 1, "the scalar must be on the host");
        // SAFETY: it points to one element.
        let scalar = unsafe { std::slice::from_raw_parts(scalar, datatype(code).bytes()) };
        let mut scalars = comm.scalars.lock().unwrap();
        scalars.push(scalar.into());
        give(op, (OPS.len() + scalars.len() - 1) as u32)
    }

    fn ncclAllReduce(from: usize, to: usize, count: usize, datatype: u32, op: u32, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.all(from), call.all(to), Some(op))
    }

    fn ncclReduceScatter(from: usize, to: usize, count: usize, datatype: u32, op: u32, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.blocks(from), call.all(to), Some(op))
    }

    fn ncclReduce(from: usize, to: usize, count: usize, datatype: u32, op: u32, root: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.one(root, from), call.at_root(root, call.all(to)), Some(op))
    }

    fn ncclBroadcast(from: usize, to: usize, count: usize, datatype: u32, root: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.at_root(root, call.all(from)), call.one(root, to), None)
    }

    fn ncclGather(from: usize, to: usize, count: usize, datatype: u32, root: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.one(root, from), call.at_root(root, call.blocks(to)), None)
    }

    fn ncclScatter(from: usize, to: usize, count: usize, datatype: u32, root: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.at_root(root, call.blocks(from)), call.one(root, to), None)
    }

    fn ncclAllGather(from: usize, to: usize, count: usize, datatype: u32, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.all(from), call.blocks(to), None)
    }

    fn ncclAlltoAll(from: usize, to: usize, count: usize, datatype: u32, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.blocks(from), call.blocks(to), None)
    }

    // RCCL's spelling.
    fn ncclAllToAll(from: usize, to: usize, count: usize, datatype: u32, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.blocks(from), call.blocks(to), None)
    }

    fn ncclAllToAllv(
        from: usize, send_counts: *const usize, send_offsets: *const usize,
        to: usize, recv_counts: *const usize, recv_offsets: *const usize,
        datatype: u32, comm: Comm, stream: MaybeStream
    ) {
        let call = Call { count: 0, datatype, comm, stream };
        let parts = |address, offsets: *const usize, counts: *const usize| {
            // SAFETY: each table has an entry for every rank.
            let part = |peer| unsafe { call.part(peer, address, *offsets.add(peer), *counts.add(peer)) };
            (0..comm.ranks()).map(part).collect()
        };
        call.issue(parts(from, send_offsets, send_counts), parts(to, recv_offsets, recv_counts), None)
    }

    fn ncclSend(from: usize, count: usize, datatype: u32, peer: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue_alone(call.one(peer, from), Vec::new())
    }

    fn ncclRecv(to: usize, count: usize, datatype: u32, peer: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue_alone(Vec::new(), call.one(peer, to))
    }
}
