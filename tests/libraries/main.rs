//! The GPU libraries without a GPU: finding them, examining them, and running over a stand-in.
#![cfg(target_os = "linux")]

#[path = "../launch/mod.rs"]
mod launch;

mod doctor;
mod failures;
mod nccl;
mod rccl;
mod releases;
mod stand_in;
mod timing;
