//! A benchmark: a sweep over sizes, with a table as it goes.

pub mod output;
