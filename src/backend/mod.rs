//! What moves and checks the data. A backend implements [`Backend`], and [`Rank`] for its ranks.

mod cpu;
pub mod gpu;
mod intercept;
pub mod nccl;
mod work;

use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use collectives::Address;
use serde::{Deserialize, Serialize};
use verifiable::{DataType, Op};

use crate::plan::{BackendKind, Plan};
use crate::roster::Member;
pub use intercept::intercept;
pub use work::{Layout, Role, Span, Step, Work};

pub trait Backend: Send + Sync {
    fn library(&self) -> Library;

    /// Those that this process can see; at least one.
    fn devices(&self) -> &[Device];

    /// Why the library cannot run this pair, if it cannot.
    fn lacks(&self, _datatype: DataType, _op: Op) -> Option<String> {
        None
    }

    /// The longest that each of two buffers may be for each of `members`.
    fn room(&self, members: &[Member]) -> Result<usize>;

    /// Called by one member of a team. The others need the ticket to connect.
    fn invite(&self) -> Result<Invitation>;

    /// Sets up some of this process's ranks, while the rest of the team does the same.
    fn connect(&self, team: &Team, members: &[Member]) -> Result<Vec<Box<dyn Rank>>>;

    /// False if closing the ranks would only take time, once the process is about to end.
    fn must_close(&self) -> bool {
        true
    }

    /// Steps that one thread submits between these two calls start together.
    fn group_start(&self) -> Result<()> {
        Ok(())
    }

    fn group_end(&self) -> Result<()> {
        Ok(())
    }
}

/// One rank: two buffers, and a stream that does its work in order.
pub trait Rank: Send {
    /// May return before the work is done.
    fn submit(&mut self, work: &Work) -> Result<()>;

    /// Whether all work is done. It may wait for that, if waiting costs no accuracy.
    fn is_idle(&mut self) -> Result<bool>;

    /// The wrong elements that the last [`Work::Verify`] found. The rank must be idle.
    fn wrong(&mut self) -> u64;

    /// The time between two [`Work::Mark`]s. The rank must be idle.
    fn between(&mut self, start: usize, stop: usize) -> Result<Duration>;

    /// Waits for all work, then copies from a buffer.
    fn read(&mut self, at: Address, out: &mut [u8]) -> Result<()>;

    /// Waits for all work, then copies to a buffer.
    fn write(&mut self, at: Address, data: &[u8]) -> Result<()>;

    fn memory_use(&mut self) -> Result<MemoryUse> {
        Ok(MemoryUse::default())
    }

    /// Leaves the team. It may wait for the other ranks to do so.
    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// The ranks of one communicator.
#[derive(Clone, Debug)]
pub struct Team {
    /// Their ranks in the whole job, rising.
    pub ranks: Vec<u32>,
    pub ticket: Vec<u8>,
    pub buffer_bytes: usize,
}

impl Team {
    pub fn size(&self) -> u32 {
        self.ranks.len() as u32
    }

    pub fn rank_of(&self, member: &Member) -> u32 {
        self.ranks.binary_search(&member.rank).expect("only members connect") as u32
    }
}

#[derive(Default)]
pub struct Invitation {
    pub ticket: Vec<u8>,
    /// Must live until the inviting member has connected.
    pub _kept: Option<Box<dyn Any + Send + Sync>>,
}

#[derive(Clone, Debug)]
pub struct Library {
    pub name: String,
    pub version: String,
    /// What `ncclGetVersion` says.
    pub nccl_code: Option<i32>,
    pub file: Option<PathBuf>,
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Device {
    /// Among those that its process sees.
    pub index: usize,
    /// The same in every process of a host.
    pub identity: String,
    /// PCI domain, bus and device.
    pub bus: String,
    pub model: String,
    pub has_fp8: bool,
    pub fp8_is_fnuz: bool,
}

/// Bytes of device memory, by what took them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MemoryUse {
    pub communicator: i64,
    pub buffers: i64,
    pub operations: i64,
}

/// The library would not take a call, and the communicator is unharmed.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// Sets the variables that a library reads as it loads. No other thread may be running.
pub fn prepare_environment(plan: &Plan) {
    if plan.options.ranks.share_device {
        nccl::allow_shared_devices(plan.ranks_per_process());
    }
}

pub fn load(plan: &Plan) -> Result<Box<dyn Backend>> {
    Ok(match plan.options.ranks.backend {
        BackendKind::Nccl | BackendKind::Rccl => Box::new(nccl::Nccl::load(plan)?),
        BackendKind::Host => Box::new(cpu::Host::new(plan)),
        #[cfg(feature = "mpi")]
        BackendKind::Mpi => Box::new(cpu::Mpi::new(plan)),
        #[cfg(not(feature = "mpi"))]
        BackendKind::Mpi => unreachable!("the plan refuses it"),
    })
}
