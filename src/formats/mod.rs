//! The files that hold records.

pub mod csv_writer;
pub mod destination;
