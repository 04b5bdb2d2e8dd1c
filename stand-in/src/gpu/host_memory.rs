//! The caller's own memory: pinning it, and copies that may touch it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::memory::{self, GARBAGE};
use super::stream::Stream;

/// By address. The words keep it aligned.
static PINNED: Mutex<BTreeMap<usize, Vec<u128>>> = Mutex::new(BTreeMap::new());

pub fn allocate_pinned(bytes: usize) -> usize {
    let mut words = vec![u128::from_ne_bytes([GARBAGE; 16]); bytes.div_ceil(16).max(1)];
    let address = words.as_mut_ptr() as usize;
    PINNED.lock().unwrap().insert(address, words);
    address
}

pub fn release_pinned(device: i32, address: usize) {
    Stream::wait_for_device(device);
    PINNED.lock().unwrap().remove(&address).expect("no pinned allocation starts there");
}

pub fn is_pinned(address: usize, bytes: usize) -> bool {
    let all = PINNED.lock().unwrap();
    let Some((start, words)) = all.range(..=address).next_back() else { return false };
    let end = start + size_of_val(&words[..]);
    assert!(address >= end || address + bytes <= end, "a copy runs past its pinned allocation");
    address < end
}

/// # Safety
/// An address that is not a device's must stay valid for that many bytes until the stream is done.
pub unsafe fn copy(stream: &Stream, to: usize, from: usize, bytes: usize) {
    let device = stream.device;
    stream.push(move || {
        let data = match memory::is_ours(from) {
            true => memory::read(device, from..from + bytes),
            // SAFETY: the caller keeps its memory until the stream is done.
            false => unsafe { std::slice::from_raw_parts(from as *const u8, bytes) }.to_vec(),
        };
        match memory::is_ours(to) {
            true => memory::write(device, to, &data),
            // SAFETY: as above.
            false => unsafe { (to as *mut u8).copy_from(data.as_ptr(), bytes) },
        }
    });
}
