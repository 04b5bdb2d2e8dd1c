//! The files that hold records.

pub(crate) mod cells;
mod context;
mod csv_reader;
pub mod csv_writer;
pub mod destination;
mod devices;
mod ending;
mod field;
mod input;
mod json_reader;
mod log_reader;
pub mod overlap;

pub use context::ReadContext;
pub(crate) use csv_reader::find_header;
pub(crate) use input::{SCAN_VERSION_COLUMN, is_scan, name_of, runs_in};
pub use input::{STANDARD_INPUT, parse_runs, read_runs, read_text};
