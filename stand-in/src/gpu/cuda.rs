//! The calls of NVIDIA's driver.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::event::Event;
use super::graph::Graph;
use super::kernel::{Kernel, Module};
use super::stream::{MaybeStream, Stream};
use super::{NO_DEVICE, NOT_READY, OUT_OF_MEMORY, device, give_text, host_memory, memory};
use crate::settings::setting;
use crate::{Out, Status, give, leak, nccl};

const INVALID_VALUE: c_int = 1;
const NOT_FOUND: c_int = 500;

const ERRORS: [(c_int, &CStr); 10] = [
    (0, c"CUDA_SUCCESS"),
    (INVALID_VALUE, c"CUDA_ERROR_INVALID_VALUE"),
    (OUT_OF_MEMORY, c"CUDA_ERROR_OUT_OF_MEMORY"),
    (NO_DEVICE, c"CUDA_ERROR_NO_DEVICE"),
    (214, c"CUDA_ERROR_ECC_UNCORRECTABLE"),
    (220, c"CUDA_ERROR_NVLINK_UNCORRECTABLE"),
    (226, c"CUDA_ERROR_CONTAINED"),
    (NOT_FOUND, c"CUDA_ERROR_NOT_FOUND"),
    (NOT_READY, c"CUDA_ERROR_NOT_READY"),
    (802, c"CUDA_ERROR_SYSTEM_NOT_READY"),
];

static IS_INITIALISED: AtomicBool = AtomicBool::new(false);

struct Context {
    device: i32,
}

fn error_name(code: c_int) -> Option<&'static CStr> {
    ERRORS.iter().find(|(known, _)| *known == code).map(|(_, name)| *name)
}

/// For a code that it does not know, the driver writes null and fails.
fn give_words(out: Out<*const c_char>, words: Option<&'static CStr>) -> Status {
    out.write(words.map_or(std::ptr::null(), CStr::as_ptr));
    words.map(drop).ok_or(INVALID_VALUE)
}

/// By `CUdevice_attribute`.
fn attribute(code: c_int, device: c_int) -> Option<c_int> {
    const MULTIPROCESSORS: c_int = 16;
    const PCI_BUS: c_int = 33;
    const PCI_DEVICE: c_int = 34;
    const PCI_DOMAIN: c_int = 50;
    const CAPABILITY_MAJOR: c_int = 75;
    const CAPABILITY_MINOR: c_int = 76;
    match code {
        MULTIPROCESSORS => Some(2),
        PCI_BUS => Some(device::bus(device)),
        CAPABILITY_MAJOR => Some(9),
        PCI_DEVICE | PCI_DOMAIN | CAPABILITY_MINOR => Some(0),
        _ => None,
    }
}

export! {
    fn cuGetErrorName(code: c_int, name: Out<*const c_char>) { give_words(name, error_name(code)) }

    // The same words for all, so that a test can tell that any advice is the caller's own.
    fn cuGetErrorString(code: c_int, text: Out<*const c_char>) {
        give_words(text, error_name(code).and(Some(c"the stand-in's description")))
    }

    fn cuDriverGetVersion(version: Out<c_int>) { give(version, 13_000) }
    fn cuInit(_flags: c_uint) { device::count().map(|_| IS_INITIALISED.store(true, SeqCst)) }

    fn cuDeviceGetCount(count: Out<c_int>) {
        assert!(IS_INITIALISED.load(SeqCst), "cuInit must come first");
        give(count, device::count()?)
    }

    fn cuDeviceGetName(name: *mut u8, room: c_int, _device: c_int) { give_text(name, room, device::NAME) }
    fn cuDeviceGetPCIBusId(bus: *mut u8, room: c_int, device: c_int) { give_text(bus, room, &device::bus_id(device)) }
    fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: c_int) { give(uuid, [0xa0 + device::physical(device) as u8; 16]) }
    fn cuDeviceTotalMem_v2(bytes: Out<usize>, _device: c_int) { give(bytes, memory::total()) }

    fn cuDeviceGetAttribute(value: Out<c_int>, code: c_int, device: c_int) {
        give(value, attribute(code, device).ok_or(INVALID_VALUE)?)
    }

    fn cuDeviceCanAccessPeer(can: Out<c_int>, device: c_int, peer: c_int) {
        give(can, device::reaches(device, peer).into())
    }

    fn cuDevicePrimaryCtxRetain(context: Out<&Context>, device: c_int) {
        assert!((0..device::count()?).contains(&device), "there is no such device");
        give(context, leak(Context { device }))
    }

    fn cuCtxSetCurrent(context: Option<&Context>) {
        device::bind(context.map(|context| context.device));
        Ok(())
    }

    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        give(free, memory::free()).and(give(total, memory::total()))
    }

    fn cuMemAlloc_v2(out: Out<usize>, bytes: usize) {
        if bytes == 0 { Err(INVALID_VALUE) } else { memory::allocate(out, bytes, false) }
    }

    fn cuMemFree_v2(address: usize) { memory::release(device::current(), address, false) }

    fn cuMemHostAlloc(out: Out<usize>, bytes: usize, _flags: c_uint) {
        // Any context will do, but there must be one.
        device::current();
        give(out, host_memory::allocate_pinned(bytes))
    }

    fn cuMemFreeHost(address: usize) {
        host_memory::release_pinned(device::current(), address);
        Ok(())
    }

    fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: MaybeStream) {
        let stream = Stream::bound(stream);
        stream.push(move || memory::write(stream.device, to, &memory::read(stream.device, from..from + bytes)));
        Ok(())
    }

    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: MaybeStream) {
        assert!(memory::is_ours(to) && !memory::is_ours(from), "the copy is not from host to device");
        let stream = Stream::bound(stream);
        if host_memory::is_pinned(from, bytes) {
            // SAFETY: the caller keeps pinned memory until the stream is done.
            unsafe { host_memory::copy(stream, to, from, bytes) };
        } else {
            // SAFETY: the caller's memory has that many bytes during the call.
            let data = unsafe { std::slice::from_raw_parts(from as *const u8, bytes) }.to_vec();
            stream.push(move || memory::write(stream.device, to, &data));
        }
        Ok(())
    }

    fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, bytes: usize, stream: MaybeStream) {
        assert!(memory::is_ours(from) && !memory::is_ours(to), "the copy is not from device to host");
        let stream = Stream::bound(stream);
        // SAFETY: the caller keeps pinned memory until the stream is done, and for any other we wait.
        unsafe { host_memory::copy(stream, to, from, bytes) };
        if host_memory::is_pinned(to, bytes) { Ok(()) } else { stream.synchronize() }
    }

    fn cuMemsetD8Async(to: usize, value: u8, bytes: usize, stream: MaybeStream) {
        let stream = Stream::bound(stream);
        stream.push(move || memory::with(stream.device, to..to + bytes, |out| out.fill(value)));
        Ok(())
    }

    fn cuStreamCreate(stream: Out<&Stream>, _flags: c_uint) { give(stream, Stream::new(device::current())) }
    fn cuStreamDestroy_v2(stream: MaybeStream) { Stream::destroy(stream) }
    fn cuStreamSynchronize(stream: MaybeStream) { Stream::bound(stream).synchronize() }

    fn cuStreamQuery(stream: MaybeStream) {
        let status = Stream::bound(stream).query();
        match setting("CUDA_ERROR", 0) {
            code if code != 0 && nccl::has_run() => Err(code),
            _ => status,
        }
    }

    fn cuEventCreate(event: Out<&Event>, flags: c_uint) { Event::create(event, flags) }
    fn cuEventRecord(event: &'static Event, stream: MaybeStream) { event.record(stream) }
    fn cuEventElapsedTime(time: Out<f32>, start: &Event, stop: &Event) { Event::elapsed(time, start, stop) }
    fn cuEventDestroy_v2(event: &Event) { event.destroy() }

    fn cuStreamBeginCapture_v2(stream: MaybeStream, _mode: c_int) { Graph::begin_capture(stream) }
    fn cuStreamEndCapture(stream: MaybeStream, graph: Out<&Graph>) { Graph::end_capture(stream, graph) }
    fn cuGraphInstantiateWithFlags(out: Out<&Graph>, graph: &Graph, _flags: u64) { graph.instantiate(out) }
    fn cuGraphLaunch(graph: &Graph, stream: MaybeStream) { graph.launch(stream) }
    fn cuGraphDestroy(graph: &Graph) { graph.destroy(false) }
    fn cuGraphExecDestroy(graph: &Graph) { graph.destroy(true) }

    fn cuModuleLoadData(module: Out<&Module>, ptx: *const c_char) {
        // SAFETY: PTX is passed as a C string.
        give(module, leak(Module::load(unsafe { CStr::from_ptr(ptx) })))
    }

    fn cuModuleGetFunction(kernel: Out<&Kernel>, module: &'static Module, name: *const c_char) {
        // SAFETY: the name is a C string.
        give(kernel, leak(module.kernel(unsafe { CStr::from_ptr(name) }).ok_or(NOT_FOUND)?))
    }

    fn cuLaunchKernel(
        kernel: &'static Kernel, blocks: c_uint, grid_y: c_uint, grid_z: c_uint,
        threads: c_uint, block_y: c_uint, block_z: c_uint, _shared_bytes: c_uint,
        stream: MaybeStream, parameters: &*const c_void, _extra: usize
    ) {
        assert!(blocks > 0 && [grid_y, grid_z, block_y, block_z] == [1; 4], "the grid is not a row of blocks");
        // SAFETY: the caller passes the kernel's own parameter, and has filled the table that it names.
        unsafe { kernel.launch(Stream::bound(stream), threads, *parameters) };
        Ok(())
    }
}
