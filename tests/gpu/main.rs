//! Tests that need an NVIDIA GPU and NCCL 2.30 or later. `scripts/gpu-tests` runs them.

mod benchmarks;
mod failures;
mod kernels;
#[path = "../launch/mod.rs"]
mod launch;
