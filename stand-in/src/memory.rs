//! Memory that knows its GPU and its bounds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use crate::setting;

struct Allocation {
    device: i32,
    is_pinned: bool,
    bytes: Vec<u8>,
}

/// By address. Nothing is mapped there, so a caller that reads device memory directly crashes.
static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());
const SPACING: usize = 1 << 40;
const LOWEST: usize = 1 << 62;

/// Free and total bytes.
pub fn room(device: i32) -> (usize, usize) {
    let (all, total) = (ALLOCATIONS.lock().unwrap(), setting("MEMORY", 1 << 30));
    let own = all.values().filter(|each| each.device == device && !each.is_pinned);
    (total - own.map(|each| each.bytes.len()).sum::<usize>(), total)
}

pub fn allocate(device: i32, bytes: usize, is_pinned: bool) -> Option<usize> {
    (is_pinned || bytes <= room(device).0).then(|| {
        let mut all = ALLOCATIONS.lock().unwrap();
        let address = all.last_key_value().map_or(LOWEST, |(last, _)| last + SPACING);
        all.insert(address, Allocation { device, is_pinned, bytes: vec![0; bytes] });
        address
    })
}

pub fn release(address: usize, is_pinned: bool) {
    let allocation = ALLOCATIONS.lock().unwrap().remove(&address).expect("it was not allocated");
    assert_eq!(allocation.is_pinned, is_pinned, "the wrong call frees it");
}

pub fn is_ours(address: usize) -> bool {
    address >= LOWEST
}

/// The addresses must lie in one allocation of this device.
pub fn with<T>(device: i32, addresses: Range<usize>, work: impl FnOnce(&mut [u8]) -> T) -> T {
    let (mut all, offset) = (ALLOCATIONS.lock().unwrap(), addresses.start % SPACING);
    let allocation = all.get_mut(&(addresses.start - offset)).expect("it is not device memory");
    assert_eq!(allocation.device, device, "it is another GPU's memory");
    work(&mut allocation.bytes[offset..][..addresses.len()])
}
