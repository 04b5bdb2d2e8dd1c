//! Gates, comparisons and the exit status, on made-up runs.

mod baseline;
#[allow(dead_code, reason = "the tests of the commands use the rest")]
mod desk;
mod evidence;
mod flags;
mod limits;
mod live;
mod properties;
mod rule_file;
#[allow(dead_code, reason = "the tests of the commands use the rest")]
mod runs;
