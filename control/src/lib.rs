//! How the processes of a job find, follow and stop each other. No benchmark data passes here.

mod clock_sync;
mod connection;
pub mod launch;
mod leftovers;
mod rendezvous;
mod thread_group;
pub mod watchdog;
mod world;

pub use leftovers::Leftovers;
pub use thread_group::{Barrier, ThreadComm, ThreadGroup};
pub use world::World;
