//! The files that hold records.

mod csv_reader;
pub mod csv_writer;
pub mod destination;
mod devices;
mod ending;
mod field;
mod input;
mod json_reader;
mod log_reader;
mod reading;

pub use input::{Inputs, parse_runs, read_runs, read_text};
pub use reading::Reading;
