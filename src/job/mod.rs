//! From a configuration to a job whose processes know each other, their library and their devices.

mod config;
pub mod evidence;
mod rank_map;
mod session;
mod split;
mod sweep;
mod variables;

pub use config::*;
pub use rank_map::{RankInfo, RankMap};
pub use session::Session;
pub use sweep::{Choice, Sweep};
pub use variables::{Variables, integer};
