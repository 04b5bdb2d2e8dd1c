//! GPUs, and the two drivers' calls to them.

mod cuda;
pub mod device;
mod event;
mod graph;
mod hip;
mod host_memory;
mod kernel;
pub mod memory;
mod peer_kernel;
pub mod stream;

use std::ffi::c_int;

// CUDA and HIP number these alike.
const OUT_OF_MEMORY: c_int = 2;
const NO_DEVICE: c_int = 100;
const NOT_READY: c_int = 600;

fn give_text(out: *mut u8, room: c_int, text: &str) -> crate::Status {
    assert!(text.len() < room as usize);
    // SAFETY: the caller has that much room.
    unsafe { out.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
    Ok(())
}
