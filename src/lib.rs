//! Checked benchmarks of collective operations.

pub mod commands;
pub mod compare;
pub mod failure;
pub mod formats;
pub mod gate;
pub mod plot;
pub mod record;
pub mod report;
pub mod units;
