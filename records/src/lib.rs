//! The results of busbw: what a run measured, the files that hold it, and the verdict on it.
//!
//! Nothing here needs a GPU or a job, so a live run and a saved file are judged by the same code.

#![forbid(unsafe_code)]

pub mod compare;
pub mod failure;
pub mod formats;
pub mod gate;
pub mod inputs;
pub mod plan;
pub mod record;
pub mod scan;
pub mod setup;
pub mod text;
pub mod tuning;
pub mod units;
pub mod verdict;
