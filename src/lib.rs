//! Checked benchmarks of collective operations.

pub mod backend;
mod bench;
pub mod cli;
mod diagnosis;
mod doctor;
mod harness;
mod inject;
mod plan;
mod render;
mod roster;
mod scan;
mod session;
mod supervisor;
mod threads;
mod waiting;
mod world;
