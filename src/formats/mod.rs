//! The files that hold records.

mod csv_reader;
pub mod csv_writer;
pub mod destination;
mod field;
mod input;
pub mod overlap;

pub use input::{Inputs, read_runs, read_text};
