//! Checked benchmarks of collective operations.

pub mod backend;
pub mod commands;
pub mod compare;
mod diagnosis;
mod doctor;
pub mod failure;
pub mod formats;
pub mod gate;
mod harness;
mod inject;
mod output;
mod plan;
pub mod plot;
pub mod record;
pub mod report;
mod roster;
pub mod scan;
mod session;
mod supervisor;
mod threads;
mod tuning;
pub mod units;
mod waiting;
mod world;
