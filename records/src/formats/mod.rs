//! The files that hold records.

pub(crate) mod cells;
mod context;
mod csv_reader;
pub mod csv_writer;
pub mod destination;
mod devices;
mod ending;
mod field;
mod folder;
mod input;
mod json_reader;
mod log_reader;
pub mod overlap;
mod rccl_reader;
pub(crate) mod sheet;

pub use context::ReadContext;
use input::holds_results;
pub(crate) use input::{SCAN_TELLTALE, read_results};
pub use input::{STANDARD_INPUT, files_of, parse_runs, read_runs, read_text};
