//! What moves and checks the data: devices, streams, buffers and communicators.
//!
//! A rank has buffers, and any number of streams and communicators. Buffers outlive the
//! communicators that use them.

mod cpu;
pub mod gpu;
mod handle;
pub mod nccl;
mod spec;
mod work;

use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use collectives::Address;
pub use cpu::{Host, MpiBackend};
pub use nccl::Nccl;
use serde::{Deserialize, Serialize};
pub use spec::*;
pub use work::{GraphStep, Layout, Role, Span, Step};

pub trait Backend: Send + Sync {
    fn library(&self) -> Library;

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Those that this process can see; at least one.
    fn devices(&self) -> Vec<DeviceInfo>;

    fn device(&self, index: usize) -> Result<Arc<dyn Device>>;

    /// Called by one rank of a communicator. The others need the id's bytes to connect.
    fn unique_id(&self) -> Result<UniqueId>;

    /// Sets up a communicator for each of `ranks`, while the spec's other ranks do the same.
    fn connect(&self, spec: &CommSpec, ranks: &[RankSpec]) -> Result<Vec<Box<dyn Communicator>>>;

    /// Steps that `enqueue` puts on any streams start together.
    fn group(&self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        enqueue()
    }

    /// False if a job of one process may exit without destroying its communicators.
    fn needs_teardown(&self) -> bool {
        true
    }
}

/// What sets a backend apart, for those who plan its work.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    /// Whether a first operation may block while the library connects to its peers.
    pub connects_lazily: bool,
    /// Why the library has no 8-bit floats, if it has none.
    pub no_fp8: Option<String>,
    /// Why the ranks of one process can't share a device, if they can't.
    pub no_device_sharing: Option<String>,
}

pub trait Device: Send + Sync {
    /// The longest that each of two buffers may be, for each of the ranks that share the device.
    fn max_buffer_bytes(&self, sharers: usize) -> Result<usize>;

    fn free_bytes(&self) -> Result<usize>;

    /// Dropping the buffer frees it, which may wait for all work on the device.
    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>>;

    fn stream(&self, spec: &StreamSpec) -> Result<Box<dyn Stream>>;
}

pub trait Buffer: Any + Send + Sync {
    fn bytes(&self) -> usize;
}

/// A rank's send and receive buffers.
#[derive(Clone)]
pub struct Buffers(Arc<[Arc<dyn Buffer>; 2]>);

impl Buffers {
    pub fn allocate(device: &dyn Device, bytes: usize) -> Result<Self> {
        Ok(Self(Arc::new([device.allocate(bytes)?, device.allocate(bytes)?])))
    }

    /// Both, as the backend that made them knows them.
    fn both<T: Any>(&self) -> [&T; 2] {
        self.0.each_ref().map(|buffer| own(&**buffer as &dyn Any))
    }

    fn check_bounds(&self, at: Address, bytes: usize) -> Result<()> {
        let length = self.0[at.buffer as usize].bytes();
        let fits = at.offset.checked_add(bytes).is_some_and(|end| end <= length);
        ensure!(fits, "{bytes} bytes at {at:?} lie outside a buffer of {length}");
        Ok(())
    }

    /// The buffer that holds `bytes` from `at`.
    fn holding<T: Any>(&self, at: Address, bytes: usize) -> Result<&T> {
        self.check_bounds(at, bytes).map(|()| self.both()[at.buffer as usize])
    }
}

fn own<T: Any>(value: &dyn Any) -> &T {
    value.downcast_ref().expect("a backend is given only what it made")
}

/// Does its work in order. A call may return before the work is done.
pub trait Stream: Any + Send {
    fn fill(&mut self, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()>;

    fn verify(&mut self, buffers: &Buffers, layout: &Arc<Layout>) -> Result<()>;

    /// Notes the time under this number.
    fn record(&mut self, event: usize) -> Result<()>;

    fn graph(&mut self, step: GraphStep) -> Result<()>;

    /// Whether all work is done. It may wait for that, if waiting costs no accuracy.
    fn is_idle(&mut self) -> Result<bool>;

    /// The wrong elements that the last `verify` found. The stream must have been seen idle.
    fn wrong(&mut self) -> u64;

    /// The time between two events. The stream must have been seen idle.
    fn elapsed(&mut self, start: usize, stop: usize) -> Result<Duration>;

    /// Waits for all work, then copies from a buffer.
    fn read(&mut self, buffers: &Buffers, at: Address, out: &mut [u8]) -> Result<()>;

    /// Waits for all work, then copies to a buffer.
    fn write(&mut self, buffers: &Buffers, at: Address, data: &[u8]) -> Result<()>;
}

/// One rank's end of a communicator. Dropping it leaks it, since closing may wait for other ranks.
pub trait Communicator: Send {
    fn enqueue(&mut self, stream: &mut dyn Stream, step: &Step) -> Result<()>;

    /// Fails if work that was enqueued has gone wrong since.
    fn check_async_error(&self) -> Result<()> {
        Ok(())
    }

    /// Makes another communicator from this one, with the same buffers, as `rank` of `spec`.
    fn derive(&self, how: &Derivation, _: &CommSpec, _rank: u32) -> Result<Box<dyn Communicator>> {
        bail!("this backend has nothing like {how:?}; use --backend nccl")
    }

    /// The id by which more ranks may join in a [`Derivation::Grow`].
    fn id_for_growth(&self) -> Result<UniqueId> {
        bail!("this backend can't grow a communicator; use --backend nccl")
    }

    /// Does the part of closing that needs the other ranks, which `destroy` would do otherwise.
    fn finalize(&mut self) -> Result<()> {
        Ok(())
    }

    fn destroy(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    fn abort(self: Box<Self>) -> Result<()> {
        self.destroy()
    }
}

#[derive(Default)]
pub struct UniqueId {
    pub bytes: Vec<u8>,
    /// Must live until the rank that made the id has connected.
    _kept: Option<Box<dyn Any + Send + Sync>>,
}

#[derive(Clone, Debug, Default)]
pub struct Library {
    pub name: String,
    pub version: String,
    /// What `ncclGetVersion` says.
    pub nccl_code: Option<i32>,
    pub file: Option<PathBuf>,
    /// What `LD_PRELOAD` put in its place, or in front of it.
    pub preloaded: Option<PathBuf>,
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceInfo {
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

/// The library would not take a call, and the communicator is unharmed.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

fn own_stream<T: Any>(stream: &mut dyn Stream) -> &mut T {
    (stream as &mut dyn Any).downcast_mut().expect("a backend is given only what it made")
}
