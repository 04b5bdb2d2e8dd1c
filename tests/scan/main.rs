//! `busbw scan`: run for real, simulated at scale, and read back from its files.

mod files;
#[path = "../launch/mod.rs"]
mod launch;
mod live;
mod simulated;
#[allow(dead_code)]
#[path = "../libraries/stand_in.rs"]
mod stand_in;
