//! The contract of `docs/data.md`, held against plain arithmetic.

mod faults;
mod job;
mod reductions;
mod streams;
mod witness;
