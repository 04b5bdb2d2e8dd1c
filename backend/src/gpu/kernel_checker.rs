//! Filling and verifying with our own kernels.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use system::threads::in_parallel;
use verifiable::{DataType, Op};

use super::cuda::Kernel;
use super::device::Direction;
use super::stream::{Checker, Queue};
use super::{Gpu, Memory};
use crate::handle::Slot;
use crate::{Buffer, Buffers, Layout, MemoryType, StreamSpec};

/// The fill and verify kernels of one device. Many pairs share a module.
///
/// They are all loaded before the first operation: loading waits for running kernels, and those of a
/// collective wait for the ranks that it would be holding up.
#[derive(Default)]
pub struct Modules(Mutex<HashMap<(DataType, Op), Module>>);

type Module = Arc<Vec<Slot<Kernel>>>;

const FILL: usize = 0;
const VERIFY: usize = 1;

fn load_modules(gpu: &Gpu, pairs: &[(DataType, Op)]) -> Result<()> {
    let mut loaded = gpu.modules.0.lock().unwrap();
    let missing = pairs.iter().filter(|pair| !loaded.contains_key(pair));
    let by_text = missing.into_group_map_by(|&&(datatype, op)| kernels::ptx(datatype, op));
    let compiled = in_parallel(by_text, |(ptx, pairs)| {
        let module = Arc::new(gpu.bind_cuda()?.kernels(ptx, &[kernels::FILL, kernels::VERIFY])?);
        Ok(pairs.into_iter().map(|&pair| (pair, module.clone())).collect_vec())
    })?;
    loaded.extend(compiled.into_iter().flatten());
    Ok(())
}

pub struct KernelChecker {
    /// The count of wrong elements, and after it the table of spans.
    on_device: Memory,
    /// In pinned host memory, so that reading the count back does not block.
    count: Memory,
    /// Tables that the stream may not have copied yet. They are dropped after `on_device`, whose
    /// release waits for the stream.
    uploading: Vec<Vec<kernels::Span>>,
    multiprocessors: u32,
}

impl KernelChecker {
    const TABLE_OFFSET: usize = 256;

    pub fn new(gpu: &Arc<Gpu>, spec: &StreamSpec) -> Result<Self> {
        load_modules(gpu, &spec.checked)?;
        // An input and an output for each peer, and the guards between and around.
        let table_bytes = (2 * spec.most_ranks as usize + 16) * size_of::<kernels::Span>();
        Ok(Self {
            on_device: gpu.allocate(Self::TABLE_OFFSET + table_bytes, MemoryType::Coarse)?,
            count: gpu.allocate(size_of::<u64>(), MemoryType::Host)?,
            uploading: Vec::new(),
            multiprocessors: gpu.bind_cuda()?.multiprocessors(gpu.index)?,
        })
    }

    fn run(
        &mut self,
        entry: usize,
        queue: &Queue,
        buffers: &Buffers,
        layout: &Layout,
    ) -> Result<()> {
        let (gpu, datatype) = (&queue.gpu, layout.pattern.encoding.datatype);
        let spans = layout.spans.iter().map(|span| {
            let address = Memory::locate(buffers, span.at, span.bytes)?;
            Ok(kernels::Span::new(address, (span.bytes / datatype.bytes()) as u64, &span.content))
        });
        let spans = self.uploading.push_mut(spans.collect::<Result<_>>()?);
        let (counter, table_bytes) = (self.on_device.address(), size_of_val(&spans[..]));
        ensure!(Self::TABLE_OFFSET + table_bytes <= self.on_device.bytes(), "too many spans");
        let table = counter + Self::TABLE_OFFSET as u64;
        let job = kernels::Job::new(&layout.pattern, spans, table, counter, self.multiprocessors);
        if job.blocks() == 0 {
            return Ok(());
        }
        let modules = gpu.modules.0.lock().unwrap();
        let module = modules.get(&(datatype, layout.pattern.op));
        let kernel = &module.context("the stream was not set up for this type and op")?[entry];
        // SAFETY: the table fits, and `uploading` keeps it until the stream is idle. The kernel
        // takes a job, and touches only the counter and the spans, which lie in the buffers.
        unsafe {
            gpu.copy(
                Direction::ToDevice,
                (spans.as_ptr() as u64, table),
                table_bytes,
                queue.raw(),
            )?;
            gpu.bind_cuda()?.launch(kernel, (job.blocks(), kernels::THREADS), queue.raw(), job)
        }
    }
}

impl Checker for KernelChecker {
    fn fill(&mut self, queue: &Queue, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        self.run(FILL, queue, buffers, layout)
    }

    fn verify(&mut self, queue: &Queue, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()> {
        let (cuda, counter) = (queue.gpu.bind_cuda()?, self.on_device.address());
        // SAFETY: the counter is ours, and this long.
        let code = unsafe { (cuda.set_bytes)(counter, 0, size_of::<u64>(), queue.raw()) };
        cuda.check(code, "clearing a counter")?;
        self.run(VERIFY, queue, buffers, layout)?;
        let ends = (counter, self.count.address());
        // SAFETY: both are ours, and this long, and freeing them waits for the copy.
        unsafe { queue.gpu.copy(Direction::ToHost, ends, size_of::<u64>(), queue.raw()) }
    }

    fn catch_up(&mut self, _: &Queue) -> Result<()> {
        self.uploading.clear();
        Ok(())
    }

    fn wrong(&self) -> u64 {
        assert!(self.uploading.is_empty(), "the stream was not seen idle");
        // SAFETY: it is host memory of ours, and the copy into it has finished.
        unsafe { (self.count.address() as *const u64).read_volatile() }
    }
}
