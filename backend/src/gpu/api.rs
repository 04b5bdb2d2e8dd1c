//! The calls that CUDA's driver and HIP have in common, under their two names.
//!
//! Results are integers, since a newer driver has codes that no list of ours holds.

use std::ffi::{c_int, c_uint};

use anyhow::{Result, anyhow};
use system::dynamic::Library;

use crate::Vendor;
use crate::handle::{Destroy, Raw, Slot};

pub type Code = c_int;
pub const OUT_OF_MEMORY: Code = 2;
pub const NO_DEVICE: Code = 100;
pub const NOT_READY: Code = 600;

pub const NON_BLOCKING: c_uint = 1;
pub const THREAD_LOCAL_CAPTURE: c_int = 1;

#[derive(Clone, Copy)]
pub enum Stream {}
pub enum Event {}
pub enum Graph {}
pub enum Executable {}

pub type RawStream<'a> = Raw<'a, Stream>;
pub type GetText = unsafe extern "C" fn(*mut u8, c_int, c_int) -> Code;
/// Device addresses are `u64`, which 64-bit platforms pass as they do pointers.
pub type Free = unsafe extern "C" fn(u64) -> Code;

system::functions! {
    pub struct Functions {
        version = "cuDriverGetVersion" | "hipRuntimeGetVersion": extern "C" fn(&mut c_int) -> Code;
        device_count = "cuDeviceGetCount" | "hipGetDeviceCount": extern "C" fn(&mut c_int) -> Code;
        device_name = "cuDeviceGetName" | "hipDeviceGetName": GetText;
        pci_bus_id = "cuDeviceGetPCIBusId" | "hipDeviceGetPCIBusId": GetText;
        uuid = "cuDeviceGetUuid_v2" | "hipDeviceGetUuid": extern "C" fn(&mut [u8; 16], c_int) -> Code;
        total_memory = "cuDeviceTotalMem_v2" | "hipDeviceTotalMem": extern "C" fn(&mut usize, c_int) -> Code;
        can_access_peer = "cuDeviceCanAccessPeer" | "hipDeviceCanAccessPeer": extern "C" fn(&mut c_int, c_int, c_int) -> Code;
        memory_info = "cuMemGetInfo_v2" | "hipMemGetInfo": extern "C" fn(&mut usize, &mut usize) -> Code;
        allocate = "cuMemAlloc_v2" | "hipMalloc": extern "C" fn(&mut u64, usize) -> Code;
        free = "cuMemFree_v2" | "hipFree": Free;
        create_stream = "cuStreamCreate" | "hipStreamCreateWithFlags": extern "C" fn(&mut Slot<Stream>, c_uint) -> Code;
        destroy_stream = "cuStreamDestroy_v2" | "hipStreamDestroy": Destroy<Stream>;
        query = "cuStreamQuery" | "hipStreamQuery": extern "C" fn(RawStream) -> Code;
        synchronize = "cuStreamSynchronize" | "hipStreamSynchronize": extern "C" fn(RawStream) -> Code;
        create_event = "cuEventCreate" | "hipEventCreateWithFlags": extern "C" fn(&mut Slot<Event>, c_uint) -> Code;
        destroy_event = "cuEventDestroy_v2" | "hipEventDestroy": Destroy<Event>;
        record = "cuEventRecord" | "hipEventRecord": extern "C" fn(Raw<Event>, RawStream) -> Code;
        elapsed_ms = "cuEventElapsedTime" | "hipEventElapsedTime": extern "C" fn(&mut f32, Raw<Event>, Raw<Event>) -> Code;
        begin_capture = "cuStreamBeginCapture_v2" | "hipStreamBeginCapture": extern "C" fn(RawStream, c_int) -> Code;
        end_capture = "cuStreamEndCapture" | "hipStreamEndCapture": extern "C" fn(RawStream, &mut Slot<Graph>) -> Code;
        destroy_graph = "cuGraphDestroy" | "hipGraphDestroy": Destroy<Graph>;
        instantiate = "cuGraphInstantiateWithFlags" | "hipGraphInstantiateWithFlags": extern "C" fn(&mut Slot<Executable>, Raw<Graph>, u64) -> Code;
        launch_graph = "cuGraphLaunch" | "hipGraphLaunch": extern "C" fn(Raw<Executable>, RawStream) -> Code;
        destroy_executable = "cuGraphExecDestroy" | "hipGraphExecDestroy": Destroy<Executable>;
    }
}

pub fn load(library: Library, vendor: Vendor) -> Result<Functions> {
    // SAFETY: the types above are those of both vendors' headers.
    unsafe { Functions::load(|names| library.symbol(names[vendor as usize])) }
        .map_err(|names| too_old(&names[vendor as usize..]))
}

pub fn too_old(names: &[&str]) -> anyhow::Error {
    anyhow!("the GPU driver lacks {}; update it", names[0])
}
