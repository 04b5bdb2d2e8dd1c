//! The contract of `docs/data.md`, held against plain arithmetic.

mod job;
mod reductions;
