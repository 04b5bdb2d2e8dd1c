//! The calls of the HIP runtime.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::stream::{Stream, Task};
use crate::{has_fault, memory, setting};

const OUT_OF_MEMORY: c_int = 2;
const NO_DEVICE: c_int = 100;
const NOT_READY: c_int = 600;

pub type MaybeStream = Option<&'static Stream>;
type Event = &'static Mutex<Option<Instant>>;
/// Graphs are never freed.
type Graph = &'static Vec<Task>;
/// Where a call writes a result.
pub type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

thread_local! {
    pub static DEVICE: Cell<i32> = const { Cell::new(0) };
}

pub fn give<T>(out: Out<T>, value: T) -> Result<(), c_int> {
    out.write(value);
    Ok(())
}

fn give_text(out: *mut u8, room: c_int, text: &str) -> Result<(), c_int> {
    assert!(text.len() < room as usize);
    // SAFETY: the caller has that much room.
    unsafe { out.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    Ok(())
}

fn give_properties(out: *mut u8, architecture_at: usize) -> Result<(), c_int> {
    let name = setting("ARCH", String::from("gfx942")) + ":sramecc+:xnack-";
    give_text(out.wrapping_add(architecture_at), 256, &name)
}

pub fn allocate(out: Out<usize>, bytes: usize, is_pinned: bool) -> Result<(), c_int> {
    give(out, memory::allocate(DEVICE.get(), bytes, is_pinned).ok_or(OUT_OF_MEMORY)?)
}

fn bound(stream: MaybeStream) -> &'static Stream {
    Stream::or_null(stream, DEVICE.get())
}

fn copy(device: i32, to: usize, from: usize, bytes: usize) {
    let data = match memory::is_ours(from) {
        true => memory::with(device, from..from + bytes, |data| data.to_vec()),
        // SAFETY: the caller keeps its memory until the stream is done.
        false => unsafe { std::slice::from_raw_parts(from as *const u8, bytes) }.to_vec(),
    };
    match memory::is_ours(to) {
        true => memory::with(device, to..to + bytes, |out| out.copy_from_slice(&data)),
        // SAFETY: as above.
        false => unsafe { (to as *mut u8).copy_from(data.as_ptr(), bytes) },
    }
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

    fn hipGetDeviceCount(count: Out<c_int>) {
        while has_fault("hang") {
            std::thread::park();
        }
        assert!(!has_fault("crash"), "the driver was told to crash");
        give(count, Some(setting("GPUS", 4)).filter(|&count| count > 0).ok_or(NO_DEVICE)?)
    }

    fn hipDeviceGetName(name: *mut u8, room: c_int, _device: c_int) {
        give_text(name, room, "Stand-in GPU")
    }

    fn hipDeviceGetPCIBusId(bus: *mut u8, room: c_int, device: c_int) {
        give_text(bus, room, &format!("0000:{:02x}:00.0", 0x10 + device))
    }

    fn hipDeviceGetUuid(uuid: Out<[u8; 16]>, _device: c_int) { give(uuid, [0; 16]) }
    fn hipDeviceTotalMem(bytes: Out<usize>, device: c_int) { give(bytes, memory::room(device).1) }
    fn hipGetDeviceProperties(out: *mut u8, _device: c_int) { give_properties(out, 396) }
    fn hipGetDevicePropertiesR0600(out: *mut u8, _device: c_int) { give_properties(out, 1160) }

    fn hipDeviceCanAccessPeer(can: Out<c_int>, device: c_int, peer: c_int) {
        give(can, (device != peer && !(has_fault("no-peers") && peer == 3)).into())
    }

    fn hipSetDevice(device: c_int) {
        DEVICE.set(device);
        Ok(())
    }

    fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) {
        let room = memory::room(DEVICE.get());
        give(free, room.0).and(give(total, room.1))
    }

    fn hipMalloc(out: Out<usize>, bytes: usize) { allocate(out, bytes, false) }
    fn hipHostMalloc(out: Out<usize>, bytes: usize, _flags: c_uint) { allocate(out, bytes, true) }
    fn hipMallocManaged(out: Out<usize>, bytes: usize, _flags: c_uint) { allocate(out, bytes, false) }
    fn hipExtMallocWithFlags(out: Out<usize>, bytes: usize, _flags: c_uint) { allocate(out, bytes, false) }

    fn hipFree(address: usize) {
        memory::release(address, false);
        Ok(())
    }

    fn hipHostFree(address: usize) {
        memory::release(address, true);
        Ok(())
    }

    fn hipMemcpyAsync(to: usize, from: usize, bytes: usize, kind: c_int, stream: MaybeStream) {
        let direction = 2 * c_int::from(memory::is_ours(from)) + c_int::from(memory::is_ours(to));
        assert!(kind == direction || kind == 4, "the copy's kind is not its direction");
        let stream = bound(stream);
        stream.push(Arc::new(move || copy(stream.device, to, from, bytes)));
        Ok(())
    }

    fn hipStreamCreateWithFlags(stream: Out<&Stream>, _flags: c_uint) {
        give(stream, Stream::new(DEVICE.get()))
    }

    fn hipExtStreamCreateWithCUMask(stream: Out<&Stream>, words: u32, mask: *const u32) {
        // SAFETY: the caller's mask has that many words.
        let mask = unsafe { std::slice::from_raw_parts(mask, words as usize) };
        let words = format!("{mask:x?}");
        eprintln!("stand-in: compute units {words}");
        give(stream, Stream::new(DEVICE.get()))
    }

    fn hipStreamDestroy(stream: MaybeStream) {
        bound(stream).wait();
        Ok(())
    }

    fn hipStreamQuery(stream: MaybeStream) { bound(stream).is_idle().then_some(()).ok_or(NOT_READY) }

    fn hipStreamSynchronize(stream: MaybeStream) {
        bound(stream).wait();
        Ok(())
    }

    fn hipEventCreate(event: Out<Event>) { give(event, Box::leak(Box::default())) }

    fn hipEventRecord(event: Event, stream: MaybeStream) {
        *event.lock().unwrap() = None;
        bound(stream).push(Arc::new(move || *event.lock().unwrap() = Some(Instant::now())));
        Ok(())
    }

    fn hipEventElapsedTime(milliseconds: Out<f32>, start: Event, stop: Event) {
        let time = |event: Event| event.lock().unwrap().ok_or(NOT_READY);
        give(milliseconds, (time(stop)? - time(start)?).as_secs_f32() * 1e3)
    }

    fn hipStreamBeginCapture(stream: MaybeStream, _mode: c_int) {
        *bound(stream).capture.lock().unwrap() = Some(Vec::new());
        Ok(())
    }

    fn hipStreamEndCapture(stream: MaybeStream, graph: Out<Graph>) {
        let tasks = bound(stream).capture.lock().unwrap().take().expect("no capture began");
        give(graph, Box::leak(tasks.into()))
    }

    fn hipGraphInstantiate(out: Out<Graph>, graph: Graph, _node: usize, _log: usize, _room: usize) {
        give(out, graph)
    }

    fn hipGraphLaunch(graph: Graph, stream: MaybeStream) {
        graph.iter().for_each(|task| bound(stream).push(task.clone()));
        Ok(())
    }

    fn hipGraphDestroy(_graph: Graph) { Ok(()) }
    fn hipGraphExecDestroy(_graph: Graph) { Ok(()) }
}
