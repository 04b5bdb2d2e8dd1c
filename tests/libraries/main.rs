//! The GPU libraries without a GPU: finding them, examining them, and running over a stand-in.
#![cfg(target_os = "linux")]

#[path = "../launch/mod.rs"]
mod launch;

mod comm_ops;
mod doctor;
mod driver_errors;
mod failures;
mod leftovers;
mod mpi;
mod nccl;
mod one_sided;
mod rccl;
mod releases;
mod search;
mod stand_in;
mod timeouts;
mod timing;
