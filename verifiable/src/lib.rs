//! What element `i` holds on rank `r`, and what the result of a collective must be.

#![cfg_attr(not(feature = "cpu"), no_std)]
#![cfg_attr(not(target_arch = "nvptx64"), forbid(unsafe_code))]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch))]

#[cfg(target_endian = "big")]
compile_error!("elements are laid out in little-endian words");

pub mod construction;
#[cfg(feature = "cpu")]
pub mod cpu;
mod datatype;
mod float8;
mod format;
mod lanes;
mod limit;
mod noise;
mod op;
mod pattern;
#[cfg(feature = "cpu")]
pub mod plain;
pub mod recipe;
mod rotation;

pub use datatype::{DataType, Encoding, Fp8};
pub use float8::Float8;
pub use limit::Limit;
pub use op::Op;
pub use pattern::{Content, Pattern, Source, VECTOR_BYTES};
