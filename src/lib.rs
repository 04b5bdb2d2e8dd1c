//! Checked benchmarks of collective operations.
//!
//! Each module uses only those after it in this list.

pub mod cli;

mod bench;
mod comm_ops;
mod doctor;
mod render;
mod scan;

mod job;

mod measure;
