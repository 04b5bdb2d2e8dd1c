//! The schedule and the verdict of a scan, without a job.

mod exact;
mod fleet;
mod limits;
mod noisy;
