//! NVIDIA's driver, through cudarc's raw calls: its safe ones order allocations by stream.

use std::ffi::{CStr, c_char, c_int};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use verifiable::{DataType, Op};

use super::cuda_kernels::{KernelChecker, Modules, PeerLauncher};
use super::{Checker, Driver, Handle, PeerKernels, WITHOUT_A_GPU};
use crate::backend::Device;

/// Calls the driver and names the call if it fails. With `out =>`, gives what the call writes there.
macro_rules! cuda {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: the driver is present, handles are its own, and pointers are valid for what the call does.
        let result = unsafe { cudarc::driver::sys::$function($($argument),*) };
        $crate::backend::gpu::cuda::check(result, stringify!($function))
    }};
    ($out:ident => $($call:tt)+) => {{
        // SAFETY: every output of the driver is a number, a pointer or an array of bytes.
        let mut value = unsafe { std::mem::zeroed() };
        let $out = &raw mut value;
        cuda!($($call)+).map(|()| value)
    }};
}
pub(super) use cuda;

pub(super) fn check(result: CUresult, call: &str) -> Result<()> {
    let remedy = match result {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            "; lower -e, or stop what else uses the GPU (see nvidia-smi)"
        }
        CUresult::CUDA_ERROR_NO_DEVICE => {
            "; check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container was given its GPUs"
        }
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            "; take the CUDA toolkit's `stubs` folder out of LD_LIBRARY_PATH"
        }
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "; libcuda and the kernel module differ, so reboot or reinstall the driver"
        }
        CUresult::CUDA_ERROR_SYSTEM_NOT_READY => "; start nvidia-fabricmanager",
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => "; the driver is too old, so update it",
        _ => "",
    };
    Err(anyhow!("{call} failed with {result:?}{remedy}"))
}

#[derive(Default)]
struct Context {
    handle: OnceLock<Handle>,
    modules: Arc<Modules>,
}

pub struct Cuda {
    devices: Vec<Device>,
    contexts: Vec<Context>,
}

impl Cuda {
    pub fn load() -> Result<Self> {
        ensure!(
            cfg!(target_os = "linux"),
            "the nccl backend needs Linux, where NVIDIA's driver and NCCL run. {WITHOUT_A_GPU}"
        );
        // SAFETY: loading NVIDIA's library has no conditions.
        let is_present = unsafe { sys::is_culib_present() };
        ensure!(
            is_present,
            "no NVIDIA driver: libcuda.so.1 is not in the loader's path. Install the driver, or give the container its GPUs. {WITHOUT_A_GPU}"
        );
        let count = cuda!(cuInit(0)).and_then(|()| cuda!(count => cuDeviceGetCount(count)));
        let count: c_int =
            count.map_err(|error| anyhow!("no usable GPU: {error}. {WITHOUT_A_GPU}"))?;
        ensure!(
            count > 0,
            "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES. {WITHOUT_A_GPU}"
        );
        let devices = (0..count).map(describe).collect::<Result<Vec<_>>>()?;
        Ok(Self { contexts: devices.iter().map(|_| Context::default()).collect(), devices })
    }
}

pub(super) fn attribute(device: usize, attribute: Attribute) -> Result<c_int> {
    cuda!(value => cuDeviceGetAttribute(value, attribute, device as c_int))
}

fn describe(ordinal: c_int) -> Result<Device> {
    let index = ordinal as usize;
    let mut name = [0u8; 256];
    cuda!(cuDeviceGetName(name.as_mut_ptr().cast::<c_char>(), name.len() as c_int, ordinal))?;
    let uuid: sys::CUuuid = cuda!(uuid => cuDeviceGetUuid_v2(uuid, ordinal))?;
    Ok(Device {
        index,
        identity: uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        bus: format!(
            "{:04x}:{:02x}:{:02x}",
            attribute(index, Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
            attribute(index, Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
            attribute(index, Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?
        ),
        model: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into(),
        has_fp8: attribute(index, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? >= 9,
        fp8_is_fnuz: false,
    })
}

fn handle<T>(pointer: *mut T) -> Handle {
    Handle(pointer.cast())
}

impl Driver for Cuda {
    fn devices(&self) -> &[Device] {
        &self.devices
    }

    fn inventory(&self) -> Result<super::Inventory> {
        super::cuda_inventory::inventory(self.devices.len())
    }

    /// NCCL works in the primary context, so we do too.
    fn bind(&self, device: usize) -> Result<()> {
        let known = &self.contexts[device].handle;
        let context = match known.get() {
            Some(&context) => context,
            None => {
                let retained =
                    handle(cuda!(context => cuDevicePrimaryCtxRetain(context, device as c_int))?);
                *known.get_or_init(|| retained)
            }
        };
        cuda!(cuCtxSetCurrent(context.0.cast()))
    }

    fn memory(&self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        cuda!(cuMemGetInfo_v2(&mut free, &mut total)).map(|()| (free, total))
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        cuda!(address => cuMemAlloc_v2(address, bytes))
    }

    fn release(&self, address: u64) -> Result<()> {
        cuda!(cuMemFree_v2(address))
    }

    fn copy(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()> {
        cuda!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream.0.cast()))
    }

    fn upload(&self, stream: Handle, data: &[u8], to: u64) -> Result<()> {
        cuda!(cuMemcpyHtoDAsync_v2(to, data.as_ptr().cast(), data.len(), stream.0.cast()))?;
        self.synchronize(stream)
    }

    fn download(&self, stream: Handle, from: u64, out: &mut [u8]) -> Result<()> {
        cuda!(cuMemcpyDtoHAsync_v2(out.as_mut_ptr().cast(), from, out.len(), stream.0.cast()))?;
        self.synchronize(stream)
    }

    fn new_stream(&self) -> Result<Handle> {
        cuda!(stream => cuStreamCreate(stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))
            .map(handle)
    }

    fn destroy_stream(&self, stream: Handle) -> Result<()> {
        cuda!(cuStreamDestroy_v2(stream.0.cast()))
    }

    fn is_idle(&self, stream: Handle) -> Result<bool> {
        // SAFETY: the stream is the driver's own.
        match unsafe { sys::cuStreamQuery(stream.0.cast()) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check(result, "work on the GPU").map(|()| true),
        }
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        cuda!(cuStreamSynchronize(stream.0.cast()))
    }

    fn new_event(&self) -> Result<Handle> {
        cuda!(event => cuEventCreate(event, 0)).map(handle)
    }

    fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        cuda!(cuEventRecord(event.0.cast(), stream.0.cast()))
    }

    fn elapsed_ms(&self, start: Handle, stop: Handle) -> Result<f32> {
        cuda!(time => cuEventElapsedTime(time, start.0.cast(), stop.0.cast()))
    }

    fn begin_capture(&self, stream: Handle) -> Result<()> {
        cuda!(cuStreamBeginCapture_v2(
            stream.0.cast(),
            sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        ))
    }

    fn end_capture(&self, stream: Handle) -> Result<Handle> {
        cuda!(graph => cuStreamEndCapture(stream.0.cast(), graph)).map(handle)
    }

    fn instantiate(&self, graph: Handle) -> Result<Handle> {
        let executable =
            cuda!(executable => cuGraphInstantiateWithFlags(executable, graph.0.cast(), 0))?;
        cuda!(cuGraphDestroy(graph.0.cast())).map(|()| handle(executable))
    }

    fn launch_graph(&self, executable: Handle, stream: Handle) -> Result<()> {
        cuda!(cuGraphLaunch(executable.0.cast(), stream.0.cast()))
    }

    fn destroy_executable(&self, executable: Handle) -> Result<()> {
        cuda!(cuGraphExecDestroy(executable.0.cast()))
    }

    fn checker(
        &self,
        device: usize,
        pairs: &[(DataType, Op)],
        ranks: u32,
    ) -> Result<Box<dyn Checker>> {
        let modules = self.contexts[device].modules.clone();
        modules.load(pairs, || self.bind(device))?;
        Ok(Box::new(KernelChecker::new(modules, device, ranks)?))
    }

    fn peer_kernels(
        &self,
        datatypes: &[DataType],
        peers: &[[u64; 3]],
        stream: Handle,
    ) -> Result<Box<dyn PeerKernels>> {
        Ok(Box::new(PeerLauncher::new(datatypes, peers, stream)?))
    }
}
