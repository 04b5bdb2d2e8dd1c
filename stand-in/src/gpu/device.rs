//! Which GPUs a process sees, and which one a thread has bound.

use std::cell::Cell;
use std::ffi::c_int;

use super::NO_DEVICE;
use crate::settings::{has_fault, is_amd, setting};

pub const NAME: &str = "Stand-in GPU";

thread_local! {
    static CURRENT: Cell<Option<i32>> = const { Cell::new(None) };
}

/// As with the real drivers, the list ends at the first entry that is no GPU.
fn visible() -> Vec<i32> {
    let all = 0..setting("GPUS", 4);
    let variable = if is_amd() { "HIP_VISIBLE_DEVICES" } else { "CUDA_VISIBLE_DEVICES" };
    let Ok(list) = std::env::var(variable) else { return all.collect() };
    let entries = list.split(',').map_while(|entry| entry.trim().parse().ok());
    entries.take_while(|gpu| all.contains(gpu)).collect()
}

pub fn count() -> Result<c_int, c_int> {
    while has_fault("hang") {
        std::thread::park();
    }
    assert!(!has_fault("crash"), "the driver was told to crash");
    match visible().len() {
        0 => Err(NO_DEVICE),
        count => Ok(count as c_int),
    }
}

/// The number that all processes know this device by.
pub fn physical(device: i32) -> i32 {
    *visible().get(device as usize).expect("there is no such device")
}

pub fn bus(device: i32) -> i32 {
    0x10 + physical(device)
}

pub fn bus_id(device: i32) -> String {
    format!("0000:{:02x}:00.0", bus(device))
}

pub fn reaches(device: i32, peer: i32) -> bool {
    device != peer && !(has_fault("no-peers") && physical(peer) == 3)
}

pub fn bind(device: Option<i32>) {
    CURRENT.set(device);
}

/// HIP starts each thread on device 0, and CUDA with no context.
pub fn current() -> i32 {
    CURRENT.get().or(is_amd().then_some(0)).expect("no context is current")
}

#[track_caller]
pub fn require_same(what: &str, owner: i32, user: i32) {
    assert!(owner == user, "the {what} belongs to device {owner}, but is used on device {user}");
}
