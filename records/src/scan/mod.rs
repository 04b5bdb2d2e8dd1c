//! Finding the slow or corrupting part of a fleet.
//!
//! `schedule` and `retest` choose the tests. Their [`results`], live or read back by [`mod@file`],
//! are judged in steps: `fleet_stats` sets the limits, `evidence` holds each pair to them, `blame`
//! names what is at fault, `caveats` says what could not be seen, and [`verdict`] sums up.

pub mod blame;
mod caveats;
pub mod evidence;
pub mod file;
pub mod fleet_stats;
pub mod results;
mod retest;
pub mod schedule;
pub mod verdict;
