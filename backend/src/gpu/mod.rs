//! GPUs, through NVIDIA's driver or AMD's HIP runtime.

mod api;
mod cuda;
mod device;
mod hip;
mod kernel_checker;
mod peer_kernels;
mod staged_checker;
mod stream;

use std::ffi::{CStr, c_int};

use anyhow::{Result, anyhow};
use system::dynamic::Library;

pub(crate) use self::api::{Code, RawStream};
use self::cuda::Cuda;
pub(crate) use self::device::{Gpu, Memory};
use self::hip::Hip;
pub use self::hip::rocm_folder;
pub(crate) use self::peer_kernels::PeerKernels;
pub(crate) use self::stream::{GpuStream, Queue};
use crate::{DeviceInfo, Vendor};

const WITHOUT_A_GPU: &str = "To run without a GPU, add --backend host.";

/// The calls that the two vendors do not have in common.
enum Platform {
    Cuda(Cuda),
    Hip(Hip),
}

pub struct Driver {
    functions: api::Functions,
    platform: Platform,
    count: c_int,
}

pub struct DeviceDetails {
    /// Such as `sm_90` or `gfx942`.
    pub architecture: String,
    pub memory: usize,
    /// For each device, whether this one can use its memory.
    pub reaches: Vec<bool>,
}

impl Driver {
    pub fn cuda() -> Result<&'static Self> {
        let (library, cuda) = Cuda::open().map_err(|error| anyhow!("{error}. {WITHOUT_A_GPU}"))?;
        Self::start(library, Vendor::Nvidia, Platform::Cuda(cuda))
    }

    /// `rccl` is the library that the runtime will serve, and its version.
    pub fn hip(rccl: Option<(Library, i32)>) -> Result<&'static Self> {
        let (library, hip) =
            Hip::open(rccl).map_err(|error| anyhow!("{error}. {WITHOUT_A_GPU}"))?;
        Self::start(library, Vendor::Amd, Platform::Hip(hip))
    }

    fn start(library: Library, vendor: Vendor, platform: Platform) -> Result<&'static Self> {
        let mut driver = Self { functions: api::load(library, vendor)?, platform, count: 0 };
        driver.count = driver
            .count_devices()
            .map_err(|error| anyhow!("no usable GPU: {error}. {WITHOUT_A_GPU}"))?;
        Ok(Box::leak(Box::new(driver)))
    }

    fn count_devices(&self) -> Result<c_int> {
        if let Platform::Cuda(cuda) = &self.platform {
            cuda.check((cuda.init)(0), "cuInit")?;
        }
        let count =
            self.ask("counting the devices", |count| (self.functions.device_count)(count))?;
        self.check(if count > 0 { 0 } else { api::NO_DEVICE }, "counting the devices")?;
        Ok(count)
    }

    fn check(&self, code: Code, action: &str) -> Result<()> {
        match &self.platform {
            Platform::Cuda(cuda) => cuda.check(code, action),
            Platform::Hip(hip) => hip.check(code, action),
        }
    }

    /// What a call writes to its output argument.
    fn ask<T: Default>(&self, action: &str, call: impl FnOnce(&mut T) -> Code) -> Result<T> {
        let mut value = T::default();
        self.check(call(&mut value), action).map(|()| value)
    }

    /// Of CUDA or HIP: major and minor.
    pub fn version(&self) -> Result<(i32, i32)> {
        let code = self.ask("asking the version", |code| (self.functions.version)(code))?;
        Ok(match self.platform {
            Platform::Cuda(_) => (code / 1000, code % 1000 / 10),
            Platform::Hip(_) => (code / 10_000_000, code / 100_000 % 100),
        })
    }

    pub fn devices(&self) -> Result<Vec<DeviceInfo>> {
        (0..self.count).map(|device| self.describe(device)).collect()
    }

    fn describe(&self, device: c_int) -> Result<DeviceInfo> {
        let text = |get: api::GetText| -> Result<String> {
            let mut text = [0u8; 256];
            // SAFETY: there is room for that many bytes.
            self.check(unsafe { get(text.as_mut_ptr(), 255, device) }, "describing a device")?;
            Ok(CStr::from_bytes_until_nul(&text)?.to_string_lossy().into())
        };
        let (name, bus) = (text(self.functions.device_name)?, text(self.functions.pci_bus_id)?);
        let uuid = self.ask("describing a device", |uuid| (self.functions.uuid)(uuid, device))?;
        let fp8_is_fnuz = match &self.platform {
            Platform::Cuda(cuda) => (cuda.compute_capability(device)? >= (9, 0)).then_some(false),
            Platform::Hip(hip) => hip.fp8_is_fnuz(device)?,
        };
        Ok(DeviceInfo {
            index: device as usize,
            // Some GPUs have no UUID, and the partitions of one GPU may share an address.
            identity: format!("{bus} {:032x}", u128::from_be_bytes(uuid)),
            bus: bus.split('.').next().unwrap_or_default().to_lowercase(),
            model: if name.is_empty() { self.architecture(device)? } else { name },
            has_fp8: fp8_is_fnuz.is_some(),
            fp8_is_fnuz: fp8_is_fnuz == Some(true),
        })
    }

    fn architecture(&self, device: c_int) -> Result<String> {
        match &self.platform {
            Platform::Cuda(cuda) => {
                cuda.compute_capability(device).map(|(major, minor)| format!("sm_{major}{minor}"))
            }
            Platform::Hip(hip) => hip.architecture(device),
        }
    }

    /// What the driver says of a GPU without opening it.
    pub fn details(&self, index: usize) -> Result<DeviceDetails> {
        let (functions, device) = (&self.functions, index as c_int);
        let reaches = |peer| -> Result<bool> {
            let ask = |can: &mut c_int| (functions.can_access_peer)(can, device, peer);
            Ok(device == peer || self.ask("asking about peer access", ask)? != 0)
        };
        Ok(DeviceDetails {
            architecture: self.architecture(device)?,
            memory: self
                .ask("describing a device", |bytes| (functions.total_memory)(bytes, device))?,
            reaches: (0..self.count).map(reaches).collect::<Result<_>>()?,
        })
    }
}
