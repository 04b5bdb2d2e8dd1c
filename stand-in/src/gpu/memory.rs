//! Memory that knows its GPU, its bounds and who uses it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use super::stream::Stream;
use super::{OUT_OF_MEMORY, device};
use crate::settings::setting;
use crate::{Out, Status, give};

/// Memory that was used under a lease must not be freed while the lease lives.
pub struct Lease;

struct Allocation {
    device: i32,
    is_pinned: bool,
    length: usize,
    bytes: Mutex<Vec<u8>>,
    leases: Mutex<Vec<Weak<Lease>>>,
}

/// By address. Nothing is mapped there, so a caller that reads device memory directly crashes.
static ALLOCATIONS: Mutex<BTreeMap<usize, Arc<Allocation>>> = Mutex::new(BTreeMap::new());
const SPACING: usize = 1 << 40;
const LOWEST: usize = 1 << 62;
/// Fresh memory is not zero, so that nothing can rely on it.
pub const GARBAGE: u8 = 0xa5;

pub fn total() -> usize {
    setting("MEMORY", 1 << 30)
}

/// On the current device.
pub fn free() -> usize {
    let (all, device) = (ALLOCATIONS.lock().unwrap(), device::current());
    let own = all.values().filter(|each| each.device == device && !each.is_pinned);
    total().saturating_sub(own.map(|each| each.length).sum())
}

pub fn allocate(out: Out<usize>, length: usize, is_pinned: bool) -> Status {
    static NEXT: AtomicUsize = AtomicUsize::new(LOWEST);
    if !is_pinned && length > free() {
        return Err(OUT_OF_MEMORY);
    }
    let allocation = Allocation {
        device: device::current(),
        is_pinned,
        length,
        bytes: Mutex::new(vec![GARBAGE; length]),
        leases: Mutex::default(),
    };
    let address = NEXT.fetch_add(SPACING, SeqCst);
    ALLOCATIONS.lock().unwrap().insert(address, Arc::new(allocation));
    give(out, address)
}

/// Like the real calls, it waits for all work on the device.
pub fn release(device: i32, address: usize, is_pinned: bool) -> Status {
    let (allocation, _) = find(device, &(address..address));
    assert_eq!(allocation.is_pinned, is_pinned, "the wrong call frees it");
    assert!(
        allocation.leases.lock().unwrap().iter().all(|lease| lease.strong_count() == 0),
        "a buffer is freed before the communicator that used it is destroyed"
    );
    Stream::wait_for_device(device);
    ALLOCATIONS.lock().unwrap().remove(&address).expect("no allocation starts there");
    Ok(())
}

pub fn is_ours(address: usize) -> bool {
    address >= LOWEST
}

fn holding(address: usize) -> Arc<Allocation> {
    let found = ALLOCATIONS.lock().unwrap().get(&(address - address % SPACING)).cloned();
    found.unwrap_or_else(|| panic!("{address:#x} is not device memory, or it was freed"))
}

pub fn owner(address: usize) -> i32 {
    holding(address).device
}

/// The allocation, and the offsets within it.
fn find(device: i32, addresses: &Range<usize>) -> (Arc<Allocation>, Range<usize>) {
    let allocation = holding(addresses.start);
    device::require_same("memory", allocation.device, device);
    let start = addresses.start % SPACING;
    let (offsets, length) = (start..start + addresses.len(), allocation.length);
    assert!(offsets.end <= length, "bytes {offsets:?} lie outside an allocation of {length}");
    (allocation, offsets)
}

pub fn lend(device: i32, addresses: &Range<usize>, lease: &Arc<Lease>) {
    let ((allocation, _), lease) = (find(device, addresses), Arc::downgrade(lease));
    let mut leases = allocation.leases.lock().unwrap();
    if !leases.iter().any(|known| known.ptr_eq(&lease)) {
        leases.push(lease);
    }
}

/// The addresses must lie in one allocation of this device.
pub fn with<T>(device: i32, addresses: Range<usize>, work: impl FnOnce(&mut [u8]) -> T) -> T {
    let (allocation, offsets) = find(device, &addresses);
    work(&mut allocation.bytes.lock().unwrap()[offsets])
}

pub fn read(device: i32, addresses: Range<usize>) -> Vec<u8> {
    with(device, addresses, |data| data.to_vec())
}

pub fn write(device: i32, address: usize, data: &[u8]) {
    with(device, address..address + data.len(), |out| out.copy_from_slice(data));
}

/// # Safety
/// The memory holds `count` valid values.
pub unsafe fn read_table<T>(device: i32, address: usize, count: usize) -> Vec<T> {
    let bytes = read(device, address..address + count * size_of::<T>());
    let entries = bytes.chunks_exact(size_of::<T>());
    // SAFETY: each entry has the size of a value, and the caller vouches for its contents.
    entries.map(|entry| unsafe { entry.as_ptr().cast::<T>().read_unaligned() }).collect()
}
