//! The backend for NCCL, and for libraries that speak its interface.

mod api;
mod calls;
mod comm;
mod connect;
mod features;
mod remedy;
mod rma;
pub mod search;
mod uneven;

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use system::threads::both;

pub use self::api::Api;
use self::api::Flavour;
pub use self::features::Feature;
use crate::gpu::{Driver, Gpu, GpuStream, Memory};
use crate::*;

/// How the names of the library's shared-memory files begin.
pub const SHARED_MEMORY_PREFIX: &str = "/dev/shm/nccl-";

/// The variables that let NCCL put several ranks on one GPU. It reads them as it loads.
pub fn variables_for_shared_devices(ranks_in_process: u32) -> Vec<(&'static str, String)> {
    // NCCL takes processes for separate hosts, and then does not mind that their GPU is the same.
    let mut variables =
        vec![("NCCL_HOSTID", format!("{}-{}", system::host_name(), std::process::id()))];
    if ranks_in_process > 1 {
        // The ranks wait for each other, so all their kernels must fit on the GPU at once.
        let blocks_each = (64 / ranks_in_process).clamp(1, 8);
        variables.extend([
            ("NCCL_MULTI_RANK_GPU_ENABLE", "1".into()),
            ("NCCL_MAX_CTAS", blocks_each.to_string()),
            ("CUDA_DEVICE_MAX_CONNECTIONS", "32".into()),
        ]);
    }
    variables
}

/// The vendor's driver, and its collective library. Either may be there without the other.
pub fn open(spec: &GpuSpec) -> Result<(Result<&'static Driver>, Result<Api>)> {
    let find = || search::find(spec.vendor, spec.library.as_deref());
    if spec.vendor == Vendor::Nvidia {
        return both(Driver::cuda, find);
    }
    let api = find();
    Ok((Driver::hip(api.as_ref().ok().map(|api| (api.library, api.version))), api))
}

pub struct Nccl {
    api: &'static Api,
    driver: &'static Driver,
    spec: GpuSpec,
    devices: Vec<DeviceInfo>,
    opened: Vec<Mutex<Option<Arc<NcclDevice>>>>,
}

impl Nccl {
    /// `options` are those that its communicators will have.
    pub fn load(spec: &GpuSpec, options: &CommOptions) -> Result<Self> {
        let (driver, api) = open(spec)?;
        // What the library lacks is said even without a GPU: one run then shows all that is wrong.
        let api = api.and_then(|api| api.require(options).map(|()| api));
        let (driver, api) = match (driver, api) {
            (Err(driver), Err(library)) => bail!("{driver:#}\n{library:#}"),
            (driver, api) => (driver?, Box::leak(Box::new(api?))),
        };
        let mut devices = driver.devices()?;
        devices.iter_mut().for_each(|device| device.has_fp8 |= api.flavour == Flavour::Msccl);
        let opened = devices.iter().map(|_| Mutex::default()).collect();
        Ok(Self { api, driver, spec: spec.clone(), devices, opened })
    }
}

impl Backend for Nccl {
    fn library(&self) -> Library {
        let api = self.api;
        Library {
            name: api.flavour.name().into(),
            version: api.version_text(),
            nccl_code: Some(api.version),
            file: Some(api.file.clone()),
            preloaded: api.preloaded.clone(),
        }
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            connects_lazily: true,
            no_fp8: self.api.unsupported(Feature::Fp8),
            no_device_sharing: self.api.unsupported(Feature::RanksSharingAGpu),
        }
    }

    fn devices(&self) -> Vec<DeviceInfo> {
        self.devices.clone()
    }

    fn device(&self, index: usize) -> Result<Arc<dyn Device>> {
        let mut opened = self.opened[index].lock().unwrap();
        if let Some(device) = &*opened {
            return Ok(device.clone());
        }
        let gpu = Gpu::open(self.driver, index, &self.spec)?;
        let device = NcclDevice { api: self.api, gpu, memory_type: self.spec.memory_type };
        Ok(opened.insert(Arc::new(device)).clone())
    }

    fn unique_id(&self) -> Result<UniqueId> {
        let mut id = api::UniqueId([0; _]);
        self.api.check((self.api.functions.unique_id)(&mut id), "unique_id")?;
        Ok(UniqueId { bytes: id.0.into(), _kept: None })
    }

    fn connect(&self, spec: &CommSpec, ranks: &[RankSpec]) -> Result<Vec<Box<dyn Communicator>>> {
        connect::connect(self.api, spec, ranks)
    }

    fn group(&self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.api.group(enqueue)
    }

    /// NCCL idles for half a second in teardown. That is worth it only if something records it.
    fn needs_teardown(&self) -> bool {
        let is_observer = |(name, value): (String, String)| {
            ["PLUGIN", "INJECTION", "LD_PRELOAD"].iter().any(|sign| name.contains(sign))
                || (name == "NCCL_DEBUG" && !value.eq_ignore_ascii_case("VERSION"))
        };
        let mapped = std::fs::read_to_string("/proc/self/maps").ok();
        let may_have_plugin = mapped.is_none_or(|files| files.contains("libnccl-"));
        self.api.flavour != Flavour::Nccl
            || system::environment().into_iter().any(is_observer)
            || may_have_plugin
    }
}

/// A GPU whose buffers come from the library, where it has an allocator.
struct NcclDevice {
    api: &'static Api,
    gpu: Arc<Gpu>,
    memory_type: MemoryType,
}

fn allocate(api: &Api, gpu: &Arc<Gpu>, bytes: usize, kind: MemoryType) -> Result<Memory> {
    let (Some(allocate), Some(free), MemoryType::Coarse) =
        (api.functions.allocate, api.functions.free, kind)
    else {
        return gpu.allocate(bytes, kind);
    };
    let mut address = 0;
    gpu.bind()?;
    api.check(allocate(&mut address, bytes), "allocate")?;
    // SAFETY: it was just allocated, by the counterpart of `free`.
    Ok(unsafe { Memory::adopt(gpu, address, bytes, free) })
}

impl Device for NcclDevice {
    fn max_buffer_bytes(&self, sharers: usize) -> Result<usize> {
        const GIB: usize = 1 << 30;
        let (free, total) = self.gpu.memory_info()?;
        // The library takes more as it connects, and more on larger machines.
        let reserve = (total / 16).min(4 * GIB) + sharers * (total / 64).min(GIB);
        Ok(free.saturating_sub(reserve) / sharers / 2)
    }

    fn free_bytes(&self) -> Result<usize> {
        Ok(self.gpu.memory_info()?.0)
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(allocate(self.api, &self.gpu, bytes, self.memory_type)?))
    }

    fn stream(&self, spec: &StreamSpec) -> Result<Box<dyn Stream>> {
        Ok(Box::new(GpuStream::new(&self.gpu, spec)?))
    }
}
