//! Finding the slow or corrupting part of a fleet.
//!
//! `schedule` and `retest` choose the tests. `fleet_stats`, `evidence` and `verdict` judge the
//! [`results`], live or read back by [`file`].

pub mod evidence;
pub mod file;
pub mod fleet_stats;
pub mod results;
mod retest;
pub mod schedule;
pub mod verdict;
