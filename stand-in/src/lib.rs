//! HIP and RCCL for the ranks of one process, with threads for streams and host memory for GPUs.
//!
//! It moves and reduces real data, and aborts on a misuse. It tells standard error of the first call
//! to each function. Variables set it up:
//!
//! | `STAND_IN_` | default | |
//! | --- | --- | --- |
//! | `GPUS` | 4 | |
//! | `MEMORY` | 1 GiB | bytes of each GPU |
//! | `ARCH` | gfx942 | |
//! | `VERSION` | 22707 | RCCL's |
//! | `FP8` | fnuz | or ocp; the family that it computes in |
//! | `FAULT` | | hang, crash, no-peers, no-shm, no-prod, non-blocking, async or corrupt |

use std::str::FromStr;

/// Exports C functions whose bodies give a `Result<(), c_int>`.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> std::ffi::c_int {
            static FIRST_CALL: std::sync::Once = std::sync::Once::new();
            FIRST_CALL.call_once(|| eprintln!(concat!("stand-in: ", stringify!($name), "()")));
            #[allow(clippy::too_many_arguments)]
            fn call($($argument: $type),*) -> Result<(), std::ffi::c_int> $body
            call($($argument),*).err().unwrap_or(0)
        }
    )*};
}

mod communicator;
mod hip;
mod memory;
mod rccl;
mod stream;

fn setting<T: FromStr>(name: &str, default: T) -> T {
    let value = std::env::var(format!("STAND_IN_{name}"));
    value.map_or(default, |text| text.parse().ok().expect("a setting has the wrong form"))
}

fn has_fault(name: &str) -> bool {
    setting("FAULT", String::new()) == name
}
