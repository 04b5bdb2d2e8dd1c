//! The calls of the HIP runtime.

use std::ffi::{c_char, c_int, c_uint};

use super::event::Event;
use super::graph::Graph;
use super::stream::{MaybeStream, Stream};
use super::{NO_DEVICE, OUT_OF_MEMORY, device, give_text, host_memory, memory};
use crate::settings::setting;
use crate::{Out, Status, give};

fn give_properties(out: *mut u8, architecture_at: usize) -> Status {
    let name = setting("ARCH", String::from("gfx942")) + ":sramecc+:xnack-";
    give_text(out.wrapping_add(architecture_at), 256, &name)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: c_int) -> *const c_char {
    match code {
        OUT_OF_MEMORY => c"hipErrorOutOfMemory".as_ptr(),
        NO_DEVICE => c"hipErrorNoDevice".as_ptr(),
        _ => c"hipErrorUnknown".as_ptr(),
    }
}

export! {
    fn hipRuntimeGetVersion(version: Out<c_int>) { give(version, 60_443_482) }
    fn hipGetDeviceCount(count: Out<c_int>) { give(count, device::count()?) }
    fn hipDeviceGetName(name: *mut u8, room: c_int, _device: c_int) { give_text(name, room, device::NAME) }
    fn hipDeviceGetPCIBusId(bus: *mut u8, room: c_int, device: c_int) { give_text(bus, room, &device::bus_id(device)) }
    // Some of AMD's GPUs have none.
    fn hipDeviceGetUuid(uuid: Out<[u8; 16]>, _device: c_int) { give(uuid, [0; 16]) }
    fn hipDeviceTotalMem(bytes: Out<usize>, _device: c_int) { give(bytes, memory::total()) }
    fn hipGetDeviceProperties(out: *mut u8, _device: c_int) { give_properties(out, 396) }
    fn hipGetDevicePropertiesR0600(out: *mut u8, _device: c_int) { give_properties(out, 1160) }

    fn hipDeviceCanAccessPeer(can: Out<c_int>, device: c_int, peer: c_int) {
        give(can, device::reaches(device, peer).into())
    }

    fn hipSetDevice(device: c_int) {
        device::bind(Some(device));
        Ok(())
    }

    fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) {
        give(free, memory::free()).and(give(total, memory::total()))
    }

    fn hipMalloc(out: Out<usize>, bytes: usize) { memory::allocate(out, bytes, false) }
    fn hipHostMalloc(out: Out<usize>, bytes: usize, _flags: c_uint) { memory::allocate(out, bytes, true) }
    fn hipMallocManaged(out: Out<usize>, bytes: usize, _flags: c_uint) { memory::allocate(out, bytes, false) }
    fn hipExtMallocWithFlags(out: Out<usize>, bytes: usize, _flags: c_uint) { memory::allocate(out, bytes, false) }
    fn hipFree(address: usize) { memory::release(device::current(), address, false) }
    fn hipHostFree(address: usize) { memory::release(device::current(), address, true) }

    fn hipMemcpyAsync(to: usize, from: usize, bytes: usize, kind: c_int, stream: MaybeStream) {
        let direction = 2 * c_int::from(memory::is_ours(from)) + c_int::from(memory::is_ours(to));
        assert!(kind == direction || kind == 4, "the copy's kind is not its direction");
        // SAFETY: HIP's caller keeps even pageable memory until the stream is done.
        unsafe { host_memory::copy(Stream::bound(stream), to, from, bytes) };
        Ok(())
    }

    fn hipStreamCreateWithFlags(stream: Out<&Stream>, _flags: c_uint) { give(stream, Stream::new(device::current())) }

    fn hipExtStreamCreateWithCUMask(stream: Out<&Stream>, words: u32, mask: *const u32) {
        // SAFETY: the caller's mask has that many words.
        let mask = unsafe { std::slice::from_raw_parts(mask, words as usize) };
        let words = format!("{mask:x?}");
        eprintln!("stand-in: compute units {words}");
        give(stream, Stream::new(device::current()))
    }

    fn hipStreamDestroy(stream: MaybeStream) { Stream::destroy(stream) }
    fn hipStreamQuery(stream: MaybeStream) { Stream::bound(stream).query() }
    fn hipStreamSynchronize(stream: MaybeStream) { Stream::bound(stream).synchronize() }

    fn hipEventCreateWithFlags(event: Out<&Event>, flags: c_uint) { Event::create(event, flags) }
    fn hipEventRecord(event: &'static Event, stream: MaybeStream) { event.record(stream) }
    fn hipEventElapsedTime(time: Out<f32>, start: &Event, stop: &Event) { Event::elapsed(time, start, stop) }
    fn hipEventDestroy(event: &Event) { event.destroy() }

    fn hipStreamBeginCapture(stream: MaybeStream, _mode: c_int) { Graph::begin_capture(stream) }
    fn hipStreamEndCapture(stream: MaybeStream, graph: Out<&Graph>) { Graph::end_capture(stream, graph) }
    fn hipGraphInstantiateWithFlags(out: Out<&Graph>, graph: &Graph, _flags: u64) { graph.instantiate(out) }
    fn hipGraphLaunch(graph: &Graph, stream: MaybeStream) { graph.launch(stream) }
    fn hipGraphDestroy(graph: &Graph) { graph.destroy(false) }
    fn hipGraphExecDestroy(graph: &Graph) { graph.destroy(true) }
}
