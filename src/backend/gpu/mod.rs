//! The device layer: what a collective library needs from a GPU's driver.

pub mod cuda;
mod cuda_inventory;
mod cuda_kernels;
pub mod hip;
mod hip_api;
mod staged;
mod stream;

use std::ffi::c_void;
use std::path::PathBuf;

use anyhow::Result;
use collectives::Address;
use verifiable::{DataType, Op};

use super::{Device, Layout};
pub use stream::Stream;

const WITHOUT_A_GPU: &str = "To run without a GPU, add --backend host.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

pub fn rocm_folder() -> PathBuf {
    std::env::var_os("ROCM_PATH")
        .filter(|path| !path.is_empty())
        .unwrap_or("/opt/rocm".into())
        .into()
}

/// A stream, event, graph or the like, which only its library looks into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub *mut c_void);

// SAFETY: the libraries let any thread use their handles, and we never read through one.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

/// A rank's send and receive buffers.
#[derive(Clone, Copy, Debug)]
pub struct Buffers {
    pub bases: [u64; 2],
    pub bytes: usize,
}

impl Buffers {
    pub fn locate(&self, at: Address, bytes: usize) -> u64 {
        assert!(at.offset + bytes <= self.bytes);
        self.bases[at.buffer as usize] + at.offset as u64
    }
}

pub struct Inventory {
    /// Of CUDA or HIP: major and minor.
    pub version: (i32, i32),
    pub devices: Vec<Specification>,
}

pub struct Specification {
    pub architecture: String,
    pub memory: usize,
    /// For each device, whether this one can use its memory.
    pub reaches: Vec<bool>,
}

/// Apart from the first three, each call acts on the device that the thread last bound.
pub trait Driver: Send + Sync {
    fn devices(&self) -> &[Device];
    fn inventory(&self) -> Result<Inventory>;
    fn bind(&self, device: usize) -> Result<()>;

    /// Free and total bytes.
    fn memory(&self) -> Result<(usize, usize)>;
    fn allocate(&self, bytes: usize) -> Result<u64>;
    fn release(&self, address: u64) -> Result<()>;
    fn copy(&self, stream: Handle, from: u64, to: u64, bytes: usize) -> Result<()>;
    /// Returns when `data` has arrived.
    fn upload(&self, stream: Handle, data: &[u8], to: u64) -> Result<()>;
    /// Returns when `out` is filled.
    fn download(&self, stream: Handle, from: u64, out: &mut [u8]) -> Result<()>;

    /// A stream that does not wait for the null stream.
    fn new_stream(&self) -> Result<Handle>;
    fn destroy_stream(&self, stream: Handle) -> Result<()>;
    fn is_idle(&self, stream: Handle) -> Result<bool>;
    fn synchronize(&self, stream: Handle) -> Result<()>;

    fn new_event(&self) -> Result<Handle>;
    fn record(&self, event: Handle, stream: Handle) -> Result<()>;
    fn elapsed_ms(&self, start: Handle, stop: Handle) -> Result<f32>;

    /// In thread-local mode, since the library may allocate meanwhile.
    fn begin_capture(&self, stream: Handle) -> Result<()>;
    fn end_capture(&self, stream: Handle) -> Result<Handle>;
    /// Consumes the graph.
    fn instantiate(&self, graph: Handle) -> Result<Handle>;
    fn launch_graph(&self, executable: Handle, stream: Handle) -> Result<()>;
    fn destroy_executable(&self, executable: Handle) -> Result<()>;

    /// Does all that is slow now, for these pairs and a team of this size.
    fn checker(
        &self,
        device: usize,
        pairs: &[(DataType, Op)],
        ranks: u32,
    ) -> Result<Box<dyn Checker>>;

    /// The kernels of `-D`. Each peer is its send buffer, receive buffer and flags, as seen from here.
    fn peer_kernels(
        &self,
        _datatypes: &[DataType],
        _peers: &[[u64; 3]],
        _stream: Handle,
    ) -> Result<Box<dyn PeerKernels>> {
        anyhow::bail!(records::failure::usage("-D has no kernels for these GPUs; drop it"))
    }
}

/// Fills and verifies one rank's buffers, in order with its stream.
pub trait Checker: Send {
    fn fill(&mut self, stream: Handle, buffers: &Buffers, layout: &Layout) -> Result<()>;
    fn verify(&mut self, stream: Handle, buffers: &Buffers, layout: &Layout) -> Result<()>;
    /// Called whenever the stream is found idle, for what a checker leaves until then.
    fn catch_up(&mut self, _stream: Handle) -> Result<()> {
        Ok(())
    }
    /// What the last `verify` found, once the stream is idle.
    fn wrong(&self) -> u64;

    /// Frees what it holds on the bound device. Not left to `Drop`, since freeing waits for kernels.
    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

pub struct PeerCall {
    pub is_all_reduce: bool,
    pub is_vectorised: bool,
    pub datatype: DataType,
    pub rank: u32,
    pub blocks: u32,
    pub send: Address,
    pub recv: Address,
    pub count: usize,
}

pub trait PeerKernels: Send {
    fn launch(&self, stream: Handle, call: &PeerCall) -> Result<()>;
}
