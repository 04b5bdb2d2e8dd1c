//! AMD's GPUs, through the HIP runtime.

use std::ffi::{CStr, c_int};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use verifiable::{DataType, Op};

use super::hip_api::{self as api, Runtime, hip};
use super::staged::StagedChecker;
use super::{Checker, Driver, Handle, Inventory, Specification, WITHOUT_A_GPU};
use crate::backend::Device;
use crate::plan::{Amd, MemoryType};

/// The collective library that the runtime will serve.
#[derive(Clone, Copy)]
pub struct Rccl<'a> {
    pub file: &'a Path,
    pub version: i32,
}

#[derive(Clone)]
pub struct Hip {
    runtime: Arc<Runtime>,
    devices: Vec<Device>,
    options: Amd,
}

impl Hip {
    pub fn load(rccl: Option<Rccl>, options: &Amd) -> Result<Self> {
        let runtime = Runtime::load(rccl.map(|rccl| rccl.file))
            .map_err(|error| anyhow!("{error}. {WITHOUT_A_GPU}"))?;
        let count = hip!(runtime, count => hipGetDeviceCount(count)).and_then(|count: c_int| {
            runtime
                .check(if count > 0 { 0 } else { api::NO_DEVICE }, "finding devices")
                .map(|()| count)
        });
        let count = count.map_err(|error| anyhow!("no usable GPU: {error}. {WITHOUT_A_GPU}"))?;
        let version = rccl.map_or(0, |rccl| rccl.version);
        let devices = (0..count).map(|device| describe(&runtime, device, version));
        let devices = devices.collect::<Result<_>>()?;
        Ok(Self { runtime: Arc::new(runtime), devices, options: options.clone() })
    }

    /// The addresses of host and managed buffers do not lie on the device.
    fn direction(&self, on_device: c_int) -> c_int {
        match self.options.memory_type {
            MemoryType::Coarse | MemoryType::Fine => on_device,
            MemoryType::Host | MemoryType::Managed => api::BY_ADDRESS,
        }
    }
}

fn describe(runtime: &Runtime, device: c_int, rccl_version: i32) -> Result<Device> {
    const LENGTH: c_int = 256;
    let (mut name, mut bus) = ([0u8; LENGTH as usize], [0u8; LENGTH as usize]);
    hip!(runtime, hipDeviceGetName(name.as_mut_ptr().cast(), LENGTH - 1, device))?;
    hip!(runtime, hipDeviceGetPCIBusId(bus.as_mut_ptr().cast(), LENGTH - 1, device))?;
    let text =
        |bytes| CStr::from_bytes_until_nul(bytes).map(|text| text.to_string_lossy().into_owned());
    let (name, bus, architecture) = (text(&name)?, text(&bus)?, runtime.architecture(device)?);
    let uuid = u128::from_be_bytes(hip!(runtime, uuid => hipDeviceGetUuid(uuid, device))?);
    let fnuz = fp8_is_fnuz(&architecture, rccl_version);
    Ok(Device {
        index: device as usize,
        // Some GPUs have no UUID, and the partitions of one GPU may share an address.
        identity: format!("{bus} {uuid:032x}"),
        bus: bus.split('.').next().unwrap_or_default().into(),
        model: if name.is_empty() { architecture } else { name },
        has_fp8: fnuz.is_some(),
        fp8_is_fnuz: fnuz == Some(true),
    })
}

/// Up to 2.22, RCCL has only FNUZ. Later it takes the GPU's own family, and on GPUs that have none
/// it emulates whichever its build chose, which cannot be asked.
fn fp8_is_fnuz(architecture: &str, rccl_version: i32) -> Option<bool> {
    if rccl_version < 22_300 || architecture.starts_with("gfx94") {
        return Some(true);
    }
    ["gfx95", "gfx12"].iter().any(|family| architecture.starts_with(family)).then_some(false)
}

impl Driver for Hip {
    fn devices(&self) -> &[Device] {
        &self.devices
    }

    fn inventory(&self) -> Result<Inventory> {
        let (runtime, all) = (&self.runtime, 0..self.devices.len() as c_int);
        let version: c_int = hip!(runtime, version => hipRuntimeGetVersion(version))?;
        let specify = |device| {
            let reaches = |peer| -> Result<bool> {
                Ok(device == peer
                    || hip!(runtime, can => hipDeviceCanAccessPeer(can, device, peer))? != 0)
            };
            Ok(Specification {
                architecture: runtime.architecture(device)?,
                memory: hip!(runtime, bytes => hipDeviceTotalMem(bytes, device))?,
                reaches: all.clone().map(reaches).collect::<Result<_>>()?,
            })
        };
        Ok(Inventory {
            version: (version / 10_000_000, version / 100_000 % 100),
            devices: all.clone().map(specify).collect::<Result<_>>()?,
        })
    }

    fn bind(&self, device: usize) -> Result<()> {
        hip!(self.runtime, hipSetDevice(device as c_int))
    }

    fn memory(&self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        hip!(self.runtime, hipMemGetInfo(&mut free, &mut total)).map(|()| (free, total))
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let runtime = &self.runtime;
        match self.options.memory_type {
            MemoryType::Coarse => hip!(runtime, at => hipMalloc(at, bytes)),
            MemoryType::Fine => {
                hip!(runtime, at => hipExtMallocWithFlags(at, bytes, api::FINE_GRAINED))
            }
            MemoryType::Host => hip!(runtime, at => hipHostMalloc(at, bytes, 0)),
            MemoryType::Managed => {
                hip!(runtime, at => hipMallocManaged(at, bytes, api::ATTACH_GLOBAL))
            }
        }
    }

    fn release(&self, address: u64) -> Result<()> {
        match self.options.memory_type {
            MemoryType::Host => hip!(self.runtime, hipHostFree(address)),
            _ => hip!(self.runtime, hipFree(address)),
        }
    }

    fn copy(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()> {
        let direction = self.direction(api::DEVICE_TO_DEVICE);
        hip!(self.runtime, hipMemcpyAsync(to, from, bytes, direction, stream))
    }

    /// HIP does not promise to have read pageable memory when the call returns.
    fn upload(&self, stream: Handle, data: &[u8], to: u64) -> Result<()> {
        let (from, direction) = (data.as_ptr() as u64, self.direction(api::HOST_TO_DEVICE));
        hip!(self.runtime, hipMemcpyAsync(to, from, data.len(), direction, stream))?;
        self.synchronize(stream)
    }

    fn download(&self, stream: Handle, from: u64, out: &mut [u8]) -> Result<()> {
        let (to, direction) = (out.as_mut_ptr() as u64, self.direction(api::DEVICE_TO_HOST));
        hip!(self.runtime, hipMemcpyAsync(to, from, out.len(), direction, stream))?;
        self.synchronize(stream)
    }

    fn new_stream(&self) -> Result<Handle> {
        match &self.options.compute_units[..] {
            [] => hip!(self.runtime, stream => hipStreamCreateWithFlags(stream, api::NON_BLOCKING)),
            mask => {
                hip!(self.runtime, stream => hipExtStreamCreateWithCUMask(stream, mask.len() as u32, mask.as_ptr()))
            }
        }
    }

    fn destroy_stream(&self, stream: Handle) -> Result<()> {
        hip!(self.runtime, hipStreamDestroy(stream))
    }

    fn is_idle(&self, stream: Handle) -> Result<bool> {
        // SAFETY: the stream is the runtime's own.
        match unsafe { (self.runtime.hipStreamQuery)(stream) } {
            api::NOT_READY => Ok(false),
            code => self.runtime.check(code, "work on the GPU").map(|()| true),
        }
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        hip!(self.runtime, hipStreamSynchronize(stream))
    }

    fn new_event(&self) -> Result<Handle> {
        hip!(self.runtime, event => hipEventCreate(event))
    }

    fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        hip!(self.runtime, hipEventRecord(event, stream))
    }

    fn elapsed_ms(&self, start: Handle, stop: Handle) -> Result<f32> {
        hip!(self.runtime, time => hipEventElapsedTime(time, start, stop))
    }

    fn begin_capture(&self, stream: Handle) -> Result<()> {
        hip!(self.runtime, hipStreamBeginCapture(stream, api::THREAD_LOCAL_CAPTURE))
    }

    fn end_capture(&self, stream: Handle) -> Result<Handle> {
        hip!(self.runtime, graph => hipStreamEndCapture(stream, graph))
    }

    fn instantiate(&self, graph: Handle) -> Result<Handle> {
        let executable = hip!(self.runtime, made => hipGraphInstantiate(made, graph, null_mut(), null_mut(), 0))?;
        hip!(self.runtime, hipGraphDestroy(graph)).map(|()| executable)
    }

    fn launch_graph(&self, executable: Handle, stream: Handle) -> Result<()> {
        hip!(self.runtime, hipGraphLaunch(executable, stream))
    }

    fn destroy_executable(&self, executable: Handle) -> Result<()> {
        hip!(self.runtime, hipGraphExecDestroy(executable))
    }

    fn checker(&self, device: usize, _: &[(DataType, Op)], _: u32) -> Result<Box<dyn Checker>> {
        Ok(Box::new(StagedChecker::new(self.clone(), device)))
    }
}
