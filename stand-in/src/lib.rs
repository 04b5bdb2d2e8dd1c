//! CUDA and NCCL, or HIP and RCCL, with threads for streams and host memory for GPUs.
//!
//! It moves and reduces real data, between threads and between the processes of one machine. It
//! aborts on a misuse, so that a caller cannot ignore one, and it is stricter than the real drivers
//! about the current context. It tells standard error of the first call to each function.
//!
//! It plays AMD's part if its file is named `librccl*`, and otherwise NVIDIA's. There,
//! `libcuda.so.1` and `libnccl.so.2` must be the same file, because they share their state.
//!
//! | `STAND_IN_` | default | |
//! | --- | --- | --- |
//! | `GPUS` | 4 | before `CUDA_VISIBLE_DEVICES` or `HIP_VISIBLE_DEVICES` chooses among them |
//! | `MEMORY` | 1 GiB | bytes of each GPU |
//! | `ARCH` | gfx942 | of AMD's GPUs |
//! | `VERSION` | 23203 or 22707 | NCCL's or RCCL's |
//! | `FP8` | ocp or fnuz | the family that NCCL or RCCL computes in |
//! | `DELAY_US` | 0 | a stream's time for each collective, and for a group's sends, receives and puts together |
//! | `EVENT_US` | | the time between any two events, in place of the clock's |
//! | `SETUP_MS` | 0 | how long making a communicator blocks, and its first operation again |
//! | `CUDA_ERROR` | 0 | what `cuStreamQuery` returns once an operation has run |
//! | `FAULT` | | any of the following, with commas between them |
//!
//! | fault | |
//! | --- | --- |
//! | `hang`, `crash` | the driver does so when it counts its devices |
//! | `no-peers` | no GPU reaches GPU 3 |
//! | `no-shm` | making a communicator fails |
//! | `leave-shm` | each communicator keeps a file in `/dev/shm` until it is destroyed or aborted |
//! | `shared-buffers` | a buffer is in use until all of a process's ranks are destroyed, as with direct peer access |
//! | `no-prod` | products are refused |
//! | `no-host-rma` | puts are refused |
//! | `non-blocking` | a group's end returns `ncclInProgress` |
//! | `async` | rank 1 stops with an asynchronous error |
//! | `corrupt` | the last byte that rank 1 receives is wrong |

use std::ffi::c_int;

/// Exports C functions whose bodies give a [`Status`].
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> std::ffi::c_int {
            static FIRST_CALL: std::sync::Once = std::sync::Once::new();
            FIRST_CALL.call_once(|| eprintln!(concat!("stand-in: ", stringify!($name), "()")));
            #[allow(clippy::too_many_arguments)]
            fn call($($argument: $type),*) -> $crate::Status $body
            call($($argument),*).err().unwrap_or(0)
        }
    )*};
}

mod gpu;
mod nccl;
mod settings;

/// The error is the library's code.
type Status = Result<(), c_int>;
/// Where a call writes a result.
type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

fn give<T>(out: Out<T>, value: T) -> Status {
    out.write(value);
    Ok(())
}

/// Handles are never freed, so that one used after its end can say so.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// A panic that ended only its own thread would look like a hang.
fn spawn(work: impl FnOnce() + Send + 'static) {
    std::thread::spawn(move || {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
            std::process::abort();
        }
    });
}
