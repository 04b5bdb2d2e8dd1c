//! NCCL and RCCL.

mod collectives;
mod communicator;
mod group;
mod lifecycle;
mod meeting;
mod operation;
mod post;
mod shm_file;
mod socket;
mod windows;

use std::ffi::{CStr, c_char, c_int};
use std::sync::Mutex;

pub use group::has_run;
use verifiable::DataType;

use crate::gpu::memory;
use crate::settings::{is_amd, setting};
use crate::{Out, give};

const CUDA_ERROR: c_int = 1;
const SYSTEM_ERROR: c_int = 2;
const INVALID_ARGUMENT: c_int = 4;
const INVALID_USAGE: c_int = 5;
const REMOTE_ERROR: c_int = 6;
const IN_PROGRESS: c_int = 7;

/// What the initialisers of the library's structs write after the size.
const MAGIC: u32 = 0xcafe_beef;

static LAST_ERROR: Mutex<&CStr> = Mutex::new(c"");

fn fail(code: c_int, text: &'static CStr) -> c_int {
    *LAST_ERROR.lock().unwrap() = text;
    code
}

fn version() -> c_int {
    setting("VERSION", if is_amd() { 22_707 } else { 23_203 })
}

/// By `ncclDataType_t`.
fn datatype(code: u32) -> DataType {
    const NAMES: [&str; 12] = [
        "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float", "double",
        "bfloat16", "f8e4m3", "f8e5m2",
    ];
    DataType::from_name(NAMES[code as usize]).unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(code: c_int) -> *const c_char {
    match code {
        CUDA_ERROR => c"unhandled cuda error".as_ptr(),
        SYSTEM_ERROR => c"unhandled system error".as_ptr(),
        INVALID_ARGUMENT => c"invalid argument".as_ptr(),
        INVALID_USAGE => c"invalid usage".as_ptr(),
        REMOTE_ERROR => c"remote error".as_ptr(),
        _ => c"unknown result code".as_ptr(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_comm: usize) -> *const c_char {
    LAST_ERROR.lock().unwrap().as_ptr()
}

export! {
    fn ncclGetVersion(out: Out<c_int>) { give(out, version()) }
    fn ncclMemAlloc(out: Out<usize>, bytes: usize) { memory::allocate(out, bytes, false).or(Err(CUDA_ERROR)) }
    fn ncclMemFree(address: usize) { memory::release(memory::owner(address), address, false) }
}
