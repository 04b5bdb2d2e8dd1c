//! What element `i` holds on rank `r`, and what the result of a collective must be.

#![cfg_attr(not(feature = "cpu"), no_std)]

mod datatype;
mod op;
mod pattern;

pub use datatype::{DataType, Encoding, Fp8};
pub use op::Op;
pub use pattern::{Content, Pattern, Source, VECTOR_BYTES};
