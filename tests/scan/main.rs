//! `busbw scan`: run for real, simulated at scale, and read back from its files.

mod files;
#[path = "../launch/mod.rs"]
mod launch;
mod live;
mod simulated;
