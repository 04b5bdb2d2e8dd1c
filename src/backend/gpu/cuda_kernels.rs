//! Loading and launching our own kernels.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use itertools::Itertools;
use kernels::peer;
use verifiable::{DataType, Op};

use super::cuda::{attribute, cuda};
use super::{Buffers, Checker, Handle, PeerCall, PeerKernels};
use crate::backend::Layout;
use crate::threads::in_parallel;

fn load<const N: usize>(ptx: &str, entries: [&CStr; N]) -> Result<[Handle; N]> {
    let text = CString::new(ptx)?;
    let module = cuda!(module => cuModuleLoadData(module, text.as_ptr().cast()))?;
    let mut functions = [Handle::NULL; N];
    for (function, entry) in functions.iter_mut().zip(entries) {
        function.0 = cuda!(found => cuModuleGetFunction(found, module, entry.as_ptr()))?.cast();
    }
    Ok(functions)
}

/// `parameter` must be the kernel's only one.
fn launch<T>(
    function: Handle,
    blocks: u32,
    threads: u32,
    stream: Handle,
    mut parameter: T,
) -> Result<()> {
    let mut parameters = [(&raw mut parameter).cast::<c_void>()];
    let (function, stream, extra) = (function.0.cast(), stream.0.cast(), std::ptr::null_mut());
    cuda!(cuLaunchKernel(
        function,
        blocks,
        1,
        1,
        threads,
        1,
        1,
        0,
        stream,
        parameters.as_mut_ptr(),
        extra
    ))
}

/// `values` must live until the stream is idle.
fn upload<T: Copy>(values: &[T], to: u64, stream: Handle) -> Result<()> {
    cuda!(cuMemcpyHtoDAsync_v2(to, values.as_ptr().cast(), size_of_val(values), stream.0.cast()))
}

/// The fill and verify kernels of one device.
///
/// They are all loaded before the first operation: loading waits for running kernels, and those of a
/// collective wait for the ranks that it would be holding up.
#[derive(Default)]
pub struct Modules(Mutex<HashMap<usize, [Handle; 2]>>);

/// Many pairs share one module, which its text's address tells apart.
fn module_of(datatype: DataType, op: Op) -> usize {
    kernels::ptx(datatype, op).as_ptr().addr()
}

impl Modules {
    pub fn load(
        &self,
        pairs: &[(DataType, Op)],
        bind: impl Fn() -> Result<()> + Sync,
    ) -> Result<()> {
        let mut loaded = self.0.lock().unwrap();
        let modules = pairs
            .iter()
            .map(|&(datatype, op)| (module_of(datatype, op), kernels::ptx(datatype, op)));
        let missing = modules
            .unique_by(|&(module, _)| module)
            .filter(|(module, _)| !loaded.contains_key(module));
        let compiled = in_parallel(missing, |(module, ptx)| {
            bind()?;
            Ok((module, load(ptx, [kernels::FILL, kernels::VERIFY])?))
        })?;
        loaded.extend(compiled);
        Ok(())
    }
}

pub struct KernelChecker {
    modules: Arc<Modules>,
    multiprocessors: u32,
    /// Tables that the stream may not have copied yet.
    uploading: Vec<Vec<kernels::Span>>,
    capacity: usize,
    /// Device memory: the count of wrong elements, and after it the table of spans.
    counter: u64,
    /// Pinned host memory, so that reading the count back does not block.
    count: Handle,
}

impl KernelChecker {
    const TABLE_OFFSET: u64 = 256;

    pub fn new(modules: Arc<Modules>, device: usize, ranks: u32) -> Result<Self> {
        // An input and an output for each peer, and the guards between and around.
        let capacity = 2 * ranks as usize + 16;
        let counter = cuda!(address => cuMemAlloc_v2(address, Self::TABLE_OFFSET as usize + capacity * size_of::<kernels::Span>()))?;
        let count = Handle(cuda!(pinned => cuMemHostAlloc(pinned, size_of::<u64>(), 0))?);
        let multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32;
        Ok(Self { modules, multiprocessors, uploading: Vec::new(), capacity, counter, count })
    }

    fn run(
        &mut self,
        entry: usize,
        stream: Handle,
        buffers: &Buffers,
        layout: &Layout,
    ) -> Result<()> {
        let (datatype, table) =
            (layout.pattern.encoding.datatype, self.counter + Self::TABLE_OFFSET);
        assert!(layout.spans.len() <= self.capacity);
        let spans = self.uploading.push_mut(Vec::from_iter(layout.spans.iter().map(|span| {
            kernels::Span::new(
                buffers.locate(span.at, span.bytes),
                (span.bytes / datatype.bytes()) as u64,
                &span.content,
            )
        })));
        let job =
            kernels::Job::new(&layout.pattern, spans, table, self.counter, self.multiprocessors);
        if job.blocks() == 0 {
            return Ok(());
        }
        let function =
            self.modules.0.lock().unwrap()[&module_of(datatype, layout.pattern.op)][entry];
        upload(spans, table, stream)?;
        launch(function, job.blocks(), kernels::THREADS, stream, job)
    }
}

impl Checker for KernelChecker {
    fn fill(&mut self, stream: Handle, buffers: &Buffers, layout: &Layout) -> Result<()> {
        self.run(0, stream, buffers, layout)
    }

    fn verify(&mut self, stream: Handle, buffers: &Buffers, layout: &Layout) -> Result<()> {
        cuda!(cuMemsetD8Async(self.counter, 0, size_of::<u64>(), stream.0.cast()))?;
        self.run(1, stream, buffers, layout)?;
        cuda!(cuMemcpyDtoHAsync_v2(self.count.0, self.counter, size_of::<u64>(), stream.0.cast()))
    }

    fn catch_up(&mut self, _stream: Handle) -> Result<()> {
        self.uploading.clear();
        Ok(())
    }

    fn wrong(&self) -> u64 {
        // SAFETY: the allocation is ours, and the copy into it has finished.
        unsafe { self.count.0.cast::<u64>().read_volatile() }
    }

    fn close(self: Box<Self>) -> Result<()> {
        cuda!(cuMemFree_v2(self.counter))?;
        cuda!(cuMemFreeHost(self.count.0))
    }
}

pub struct PeerLauncher {
    functions: HashMap<DataType, [Handle; 4]>,
    table: u64,
    ranks: u32,
}

impl PeerLauncher {
    pub fn new(datatypes: &[DataType], peers: &[[u64; 3]], stream: Handle) -> Result<Self> {
        let entries = [
            peer::ALL_TO_ALL_SCALAR,
            peer::ALL_TO_ALL_VECTOR,
            peer::ALL_REDUCE_SCALAR,
            peer::ALL_REDUCE_VECTOR,
        ];
        let functions =
            datatypes.iter().map(|&datatype| Ok((datatype, load(peer::ptx(datatype), entries)?)));
        let peers = peers
            .iter()
            .map(|&[send, recv, flags]| peer::Peer { buffers: [send, recv], flags })
            .collect_vec();
        let table = cuda!(address => cuMemAlloc_v2(address, size_of_val(&peers[..])))?;
        upload(&peers, table, stream)?;
        cuda!(cuStreamSynchronize(stream.0.cast()))?;
        Ok(Self { functions: functions.collect::<Result<_>>()?, table, ranks: peers.len() as u32 })
    }
}

impl PeerKernels for PeerLauncher {
    fn launch(&self, stream: Handle, call: &PeerCall) -> Result<()> {
        let exchange = peer::Exchange {
            peers: self.table,
            rank: call.rank,
            ranks: self.ranks,
            send_buffer: call.send.buffer as u32,
            recv_buffer: call.recv.buffer as u32,
            send_offset: call.send.offset as u64,
            recv_offset: call.recv.offset as u64,
            count: call.count as u64,
        };
        let function = self.functions[&call.datatype]
            [2 * usize::from(call.is_all_reduce) + usize::from(call.is_vectorised)];
        launch(function, call.blocks, peer::THREADS, stream, exchange)
    }
}
