//! One GPU, and memory on it.

use std::ffi::c_int;
use std::sync::Arc;

use anyhow::{Result, bail};
use collectives::Address;

use super::api::{Free, RawStream};
use super::cuda::{Context, Cuda};
use super::kernel_checker::Modules;
use super::{Driver, Platform};
use crate::handle::Slot;
use crate::{Buffer, Buffers, GpuSpec, MemoryType};

pub struct Gpu {
    pub(super) driver: &'static Driver,
    pub(super) index: c_int,
    pub(super) spec: GpuSpec,
    pub(super) modules: Modules,
    /// NCCL works in the primary context, so we do too.
    context: Slot<Context>,
}

/// The values are HIP's.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    ToDevice = 1,
    ToHost = 2,
    OnDevice = 3,
}

impl Gpu {
    pub fn open(driver: &'static Driver, index: usize, spec: &GpuSpec) -> Result<Arc<Self>> {
        let (index, mut context) = (index as c_int, Slot::null());
        if let Platform::Cuda(cuda) = &driver.platform {
            cuda.check((cuda.retain_context)(&mut context, index), "opening the GPU")?;
        }
        let modules = Modules::default();
        Ok(Arc::new(Self { driver, index, spec: spec.clone(), modules, context }))
    }

    /// Makes this the calling thread's GPU, which most calls depend on. One thread may serve several.
    pub fn bind(&self) -> Result<&'static Driver> {
        let code = match &self.driver.platform {
            Platform::Cuda(cuda) => (cuda.set_context)(self.context.raw()),
            Platform::Hip(hip) => (hip.functions.set_device)(self.index),
        };
        self.driver.check(code, "selecting the GPU").map(|()| self.driver)
    }

    /// As `bind`, for what needs our kernels.
    pub(super) fn bind_cuda(&self) -> Result<&'static Cuda> {
        match &self.bind()?.platform {
            Platform::Cuda(cuda) => Ok(cuda),
            Platform::Hip(_) => bail!("busbw has no kernels for AMD GPUs"),
        }
    }

    /// Free and total bytes.
    pub fn memory_info(&self) -> Result<(usize, usize)> {
        let driver = self.bind()?;
        driver.ask("measuring free memory", |(free, total)| {
            (driver.functions.memory_info)(free, total)
        })
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize, kind: MemoryType) -> Result<Memory> {
        const FINE_GRAINED: u32 = 1;
        const ATTACH_GLOBAL: u32 = 1;
        let (driver, mut address) = (self.bind()?, 0);
        let (at, free) = (&mut address, driver.functions.free);
        let (code, free) = match (&driver.platform, kind) {
            (Platform::Hip(hip), MemoryType::Fine) => {
                ((hip.functions.allocate_fine)(at, bytes, FINE_GRAINED), free)
            }
            (Platform::Hip(hip), MemoryType::Managed) => {
                ((hip.functions.allocate_managed)(at, bytes, ATTACH_GLOBAL), free)
            }
            (Platform::Hip(hip), MemoryType::Host) => {
                ((hip.functions.allocate_pinned)(at, bytes, 0), hip.functions.free_pinned)
            }
            (Platform::Cuda(cuda), MemoryType::Host) => {
                ((cuda.allocate_pinned)(at, bytes, 0), cuda.free_pinned)
            }
            _ => ((driver.functions.allocate)(at, bytes), free),
        };
        driver.check(code, "allocating memory")?;
        // SAFETY: it was just allocated, by the counterpart of `free`.
        Ok(unsafe { Memory::adopt(self, address, bytes, free) })
    }

    /// # Safety
    ///
    /// Both stretches are valid until the stream has done the copy, and lie where `direction` says.
    pub(super) unsafe fn copy(
        &self,
        direction: Direction,
        (from, to): (u64, u64),
        bytes: usize,
        stream: RawStream,
    ) -> Result<()> {
        /// The direction follows from the addresses, which for these buffers are not the device's.
        const BY_ADDRESS: c_int = 4;
        let is_on_device = matches!(self.spec.memory_type, MemoryType::Coarse | MemoryType::Fine);
        let kind = if is_on_device { direction as c_int } else { BY_ADDRESS };
        let platform = &self.bind()?.platform;
        // SAFETY: as the caller promises.
        let code = unsafe {
            match platform {
                Platform::Hip(hip) => (hip.functions.copy)(to, from, bytes, kind, stream),
                Platform::Cuda(cuda) => match direction {
                    Direction::ToDevice => (cuda.copy_to_device)(to, from, bytes, stream),
                    Direction::ToHost => (cuda.copy_to_host)(to, from, bytes, stream),
                    Direction::OnDevice => (cuda.copy_on_device)(to, from, bytes, stream),
                },
            }
        };
        self.driver.check(code, "a copy")
    }
}

/// Dropping it frees it, which waits for the GPU's work.
pub struct Memory {
    pub gpu: Arc<Gpu>,
    address: u64,
    bytes: usize,
    free: Free,
}

impl Memory {
    /// # Safety
    ///
    /// The address is that of `bytes` which nothing else owns, and which `free` releases.
    pub unsafe fn adopt(gpu: &Arc<Gpu>, address: u64, bytes: usize, free: Free) -> Self {
        Self { gpu: gpu.clone(), address, bytes, free }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// The address of `bytes` within a rank's buffers.
    pub fn locate(buffers: &Buffers, at: Address, bytes: usize) -> Result<u64> {
        Ok(buffers.holding::<Self>(at, bytes)?.address + at.offset as u64)
    }
}

impl Buffer for Memory {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.gpu.bind().is_ok() {
            // SAFETY: as `adopt` was promised.
            unsafe { (self.free)(self.address) };
        }
    }
}
