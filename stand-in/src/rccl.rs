//! The calls of RCCL.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use verifiable::plain::Arithmetic;
use verifiable::{DataType, Encoding, Fp8, Op};

use crate::communicator::{self, Communicator, Operation, Part, Reduction, Team, grouped};
use crate::hip::{self, DEVICE, MaybeStream, Out, give};
use crate::stream::Stream;
use crate::{has_fault, memory, setting};

const SYSTEM_ERROR: c_int = 2;
const INVALID_ARGUMENT: c_int = 4;
const REMOTE_ERROR: c_int = 6;
const IN_PROGRESS: c_int = 7;

/// `ncclDataType_t` and `ncclRedOp_t`, in the header's order.
const TYPES: [&str; 12] = [
    "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float", "double", "bfloat16",
    "f8e4m3", "f8e5m2",
];
const OPS: [Op; 5] = [Op::Sum, Op::Prod, Op::Max, Op::Min, Op::Avg];

type Comm = &'static Communicator;

#[repr(C)]
struct UniqueId(&'static Team, [u8; 120]);

/// The start of `ncclConfig_t`.
#[repr(C)]
struct Config {
    size: usize,
    magic: u32,
}

static LAST_ERROR: Mutex<&CStr> = Mutex::new(c"");

fn fail(code: c_int, text: &'static CStr) -> c_int {
    *LAST_ERROR.lock().unwrap() = text;
    code
}

fn datatype(code: usize) -> DataType {
    DataType::from_name(TYPES[code]).unwrap()
}

fn join(out: Out<Comm>, ranks: c_int, id: UniqueId, rank: c_int) -> Result<(), c_int> {
    if has_fault("no-shm") {
        return Err(fail(SYSTEM_ERROR, c"no room for a segment in /dev/shm"));
    }
    let (scalars, registrations, async_error) = Default::default();
    let (team, rank, ranks, device) = (id.0, rank as usize, ranks as usize, DEVICE.get());
    let own = Communicator { team, rank, ranks, device, scalars, registrations, async_error };
    let own: Comm = Box::leak(Box::new(own));
    grouped(|group| group.joining.push(own));
    give(out, own)
}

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
        assert!(peer < self.comm.ranks, "there is no such rank");
        let width = datatype(self.datatype as usize).bytes();
        (peer, address + first * width..address + (first + count) * width)
    }

    fn one(self, peer: c_int, address: usize) -> Vec<Part> {
        vec![self.part(peer as usize, address, 0, self.count)]
    }

    /// The same memory for every rank.
    fn all(self, address: usize) -> Vec<Part> {
        (0..self.comm.ranks).map(|peer| self.part(peer, address, 0, self.count)).collect()
    }

    /// A block for each rank.
    fn blocks(self, address: usize) -> Vec<Part> {
        let block = |peer| self.part(peer, address, peer * self.count, self.count);
        (0..self.comm.ranks).map(block).collect()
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
        let fp8 = if setting("FP8", String::new()) == "ocp" { Fp8::Ocp } else { Fp8::Fnuz };
        let encoding = Encoding { datatype: datatype(self.datatype as usize), fp8 };
        Ok(Reduction {
            arithmetic: Arithmetic {
                encoding,
                op: op.unwrap_or(Op::Sum),
                ranks: self.comm.ranks as u32,
            },
            scalar: created.map(|index| self.comm.scalars.lock().unwrap()[index].clone()),
        })
    }

    fn issue(self, sends: Vec<Part>, receives: Vec<Part>, op: Option<u32>) -> Result<(), c_int> {
        let (communicator, stream) = (self.comm, Stream::or_null(self.stream, self.comm.device));
        let reduction = op.map(|op| self.reduction(op)).transpose()?;
        if communicator.rank == 1 && has_fault("async") {
            stream.push(Arc::new(move || {
                let code = fail(REMOTE_ERROR, c"connection refused by a peer");
                communicator.async_error.store(code, SeqCst);
                loop {
                    std::thread::park();
                }
            }));
        }
        let operation = Operation { communicator, sends, receives, reduction };
        grouped(|group| group.operations.push((stream, operation)));
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(code: c_int) -> *const c_char {
    match code {
        SYSTEM_ERROR => c"unhandled system error".as_ptr(),
        INVALID_ARGUMENT => c"invalid argument".as_ptr(),
        REMOTE_ERROR => c"remote error".as_ptr(),
        _ => c"unknown result code".as_ptr(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_comm: Option<Comm>) -> *const c_char {
    LAST_ERROR.lock().unwrap().as_ptr()
}

export! {
    fn ncclGetVersion(version: Out<c_int>) { give(version, setting("VERSION", 22_707)) }
    fn ncclGetUniqueId(id: Out<[u8; 128]>) {
        let mut bytes = [0; 128];
        bytes[..8].copy_from_slice(&(Box::into_raw(Box::<Team>::default()) as usize).to_ne_bytes());
        give(id, bytes)
    }

    fn ncclCommInitRank(out: Out<Comm>, ranks: c_int, id: UniqueId, rank: c_int) {
        join(out, ranks, id, rank)
    }

    fn ncclCommInitRankConfig(out: Out<Comm>, ranks: c_int, id: UniqueId, rank: c_int, config: &Config) {
        assert!(config.magic == 0xcafe_beef && config.size >= 48, "the settings are not initialised");
        join(out, ranks, id, rank)
    }

    fn ncclCommDestroy(comm: Comm) {
        assert_eq!(comm.registrations.load(SeqCst), 0, "buffers are still registered");
        Ok(())
    }

    fn ncclCommGetAsyncError(comm: Comm, error: Out<c_int>) { give(error, comm.async_error.load(SeqCst)) }
    fn ncclMemAlloc(out: Out<usize>, bytes: usize) { hip::allocate(out, bytes, false).or(Err(1)) }

    fn ncclMemFree(address: usize) {
        memory::release(address, false);
        Ok(())
    }

    fn ncclCommRegister(comm: Comm, address: usize, bytes: usize, handle: Out<usize>) {
        comm.registrations.fetch_add(1, SeqCst);
        give(handle, memory::with(comm.device, address..address + bytes, |_| address))
    }

    fn ncclCommDeregister(comm: Comm, handle: usize) {
        memory::with(comm.device, handle..handle, |_| comm.registrations.fetch_sub(1, SeqCst));
        Ok(())
    }

    fn ncclGroupStart() {
        communicator::start_group();
        Ok(())
    }

    fn ncclGroupEnd() {
        communicator::end_group();
        if has_fault("non-blocking") { Err(IN_PROGRESS) } else { Ok(()) }
    }

    fn ncclRedOpCreatePreMulSum(op: Out<u32>, scalar: *const u8, code: u32, residence: c_int, comm: Comm) {
        assert_eq!(residence, 1, "the scalar must be on the host");
        // SAFETY: it points to one element.
        let scalar = unsafe { std::slice::from_raw_parts(scalar, datatype(code as usize).bytes()) };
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
            (0..comm.ranks).map(part).collect()
        };
        call.issue(parts(from, send_offsets, send_counts), parts(to, recv_offsets, recv_counts), None)
    }

    fn ncclSend(from: usize, count: usize, datatype: u32, peer: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(call.one(peer, from), Vec::new(), None)
    }

    fn ncclRecv(to: usize, count: usize, datatype: u32, peer: c_int, comm: Comm, stream: MaybeStream) {
        let call = Call { count, datatype, comm, stream };
        call.issue(Vec::new(), call.one(peer, to), None)
    }
}
