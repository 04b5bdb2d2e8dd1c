//! The GPU kernels, and what the host needs to launch them.
//!
//! For the host this crate holds the committed PTX and the kernels' parameters. For `nvptx64`,
//! which only `scripts/regenerate-ptx` builds, it holds the kernels themselves. Their logic is
//! written against a `Machine`, so that the tests run it on the CPU.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(target_arch = "nvptx64"), forbid(unsafe_code))]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch))]
// Each PTX module uses only part of the crate.
#![cfg_attr(target_arch = "nvptx64", allow(dead_code, unused_imports))]

#[cfg(target_arch = "nvptx64")]
mod device;
#[cfg(feature = "inspect")]
mod inspect;
mod job;
#[cfg(any(test, target_arch = "nvptx64"))]
mod machine;
pub mod peer;
#[cfg(test)]
mod simulator;
#[cfg(any(test, target_arch = "nvptx64"))]
mod walk;

use core::ffi::CStr;

pub use job::{Job, Span};
use verifiable::{DataType, Op};

/// Writes every span of a [`Job`].
pub const FILL: &CStr = c"fill";
/// Adds the number of wrong elements in the spans of a [`Job`] to its counter.
pub const VERIFY: &CStr = c"verify";
/// The threads in a block of [`FILL`] and [`VERIFY`].
pub const THREADS: u32 = 256;

/// The module with [`FILL`] and [`VERIFY`] for a pair, in either family of fp8.
///
/// Five modules cover all pairs. Each serves `Source::Payload` of every type.
#[cfg(not(target_arch = "nvptx64"))]
pub fn ptx(datatype: DataType, op: Op) -> &'static str {
    match (op, datatype.is_float()) {
        (Op::Sum | Op::Avg | Op::MulSum, false) => include_str!("../ptx/integer_sum.ptx"),
        (Op::Sum | Op::Avg | Op::MulSum, true) => include_str!("../ptx/float_sum.ptx"),
        (Op::Prod, false) => include_str!("../ptx/integer_product.ptx"),
        (Op::Prod, true) => include_str!("../ptx/float_product.ptx"),
        (Op::Max | Op::Min, _) => include_str!("../ptx/extreme.ptx"),
    }
}
