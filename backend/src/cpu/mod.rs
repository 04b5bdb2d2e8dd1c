//! Backends whose buffers are in host memory. They differ only in their transport.

mod host;
mod memory;
mod mpi;
mod segment;
mod stream;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub use self::host::Host;
use self::memory::HostMemory;
pub use self::mpi::MpiBackend;
use self::stream::CpuStream;
use crate::{
    Buffer, Buffers, Communicator, Device, DeviceInfo, Step, Stream, StreamSpec, own_stream,
};

fn processor() -> Vec<DeviceInfo> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let cpu = system.as_ref().ok().and_then(|system| system.cpus().first());
    let brand = cpu.map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
    let (bus, model) = ("0000:00:00".into(), brand.unwrap_or("CPU").into());
    vec![DeviceInfo { bus, model, has_fp8: true, ..DeviceInfo::default() }]
}

struct Cpu {
    /// Whether other processes can map its buffers.
    shares_memory: bool,
    /// How many times a buffer's length each rank needs, scratch space included.
    buffers_per_rank: usize,
}

impl Device for Cpu {
    fn max_buffer_bytes(&self, sharers: usize) -> Result<usize> {
        Ok(self.free_bytes()? / 10 * 8 / sharers / self.buffers_per_rank)
    }

    fn free_bytes(&self) -> Result<usize> {
        let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted)?;
        let in_cgroup = system.cgroup_limits().map(|it| it.total_memory.saturating_sub(it.rss));
        Ok(system.available_memory().min(in_cgroup.unwrap_or(u64::MAX)) as usize)
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(HostMemory::new(bytes, self.shares_memory)?))
    }

    fn stream(&self, spec: &StreamSpec) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CpuStream::new(spec)?))
    }
}

trait Transport: Send + 'static {
    /// Returns when the step is done.
    ///
    /// # Safety
    ///
    /// The step lies within the buffers, and nothing but the transport uses those meanwhile.
    unsafe fn run(&mut self, buffers: [&HostMemory; 2], step: &Step) -> Result<()>;

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

struct CpuComm<T> {
    transport: Arc<(Mutex<T>, Buffers)>,
    size: u32,
}

fn communicator(transport: impl Transport, buffers: &Buffers, size: u32) -> Box<dyn Communicator> {
    Box::new(CpuComm { transport: Arc::new((Mutex::new(transport), buffers.clone())), size })
}

impl<T: Transport> Communicator for CpuComm<T> {
    fn enqueue(&mut self, stream: &mut dyn Stream, step: &Step) -> Result<()> {
        step.check_bounds(&self.transport.1, self.size)?;
        let (shared, step) = (self.transport.clone(), step.clone());
        own_stream::<CpuStream>(stream).push(move |_| {
            let (transport, buffers) = (&shared.0, shared.1.both::<HostMemory>());
            let _exclusive = buffers.map(HostMemory::lock);
            // SAFETY: the bounds were checked, and the buffers are locked.
            unsafe { transport.lock().unwrap().run(buffers, &step) }
        })
    }

    fn destroy(self: Box<Self>) -> Result<()> {
        self.transport.0.lock().unwrap().close()
    }
}
