//! Checked benchmarks of collective operations.

pub mod commands;
pub mod failure;
pub mod formats;
pub mod gate;
pub mod record;
pub mod units;
