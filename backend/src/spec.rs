//! What a backend is asked to set up. Where a flag picks a value by number, that is its discriminant.

use std::path::PathBuf;

use verifiable::{DataType, Op};

use crate::Buffers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

/// Which collective library to load, and how its GPUs are used.
#[derive(Clone, Debug)]
pub struct GpuSpec {
    pub vendor: Vendor,
    /// A file or a folder. Without one, the usual places are searched.
    pub library: Option<PathBuf>,
    pub memory_type: MemoryType,
    pub null_stream: bool,
    /// A mask of the compute units that streams may use, on AMD's GPUs; empty for all.
    pub compute_units: Vec<u32>,
}

impl GpuSpec {
    pub fn new(vendor: Vendor, library: Option<PathBuf>) -> Self {
        let memory_type = MemoryType::Coarse;
        Self { vendor, library, memory_type, null_stream: false, compute_units: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryType {
    Coarse,
    Fine,
    Host,
    Managed,
}

#[derive(Clone, Debug, Default)]
pub struct StreamSpec {
    /// Whether its thread serves other ranks too, so that no call may wait for them.
    pub shares_thread: bool,
    pub events: usize,
    /// The types and ops that it will fill and verify, whose kernels are loaded at once.
    pub checked: Vec<(DataType, Op)>,
    /// The size of the largest communicator whose data it will fill and verify.
    pub most_ranks: u32,
}

#[derive(Clone, Debug, Default)]
pub struct CommSpec {
    /// Its ranks in the whole job, rising.
    pub ranks: Vec<u32>,
    pub init: Init,
    pub options: CommOptions,
}

impl CommSpec {
    pub fn size(&self) -> u32 {
        self.ranks.len() as u32
    }

    /// The place in it of a rank of the job.
    pub fn rank_of(&self, in_job: u32) -> u32 {
        self.ranks.binary_search(&in_job).expect("only its own ranks connect") as u32
    }

    pub(crate) fn first_id(&self) -> &[u8] {
        match &self.init {
            Init::Rank(id) | Init::Grow(id) => id,
            Init::Scalable(ids) => ids.first().map_or(&[], Vec::as_slice),
        }
    }
}

/// How the ranks of a communicator find each other, with the bytes of its unique ids.
#[derive(Clone, Debug)]
pub enum Init {
    Rank(Vec<u8>),
    /// Through several roots.
    Scalable(Vec<Vec<u8>>),
    /// By joining the ranks of a smaller communicator.
    Grow(Vec<u8>),
}

impl Default for Init {
    fn default() -> Self {
        Self::Rank(Vec::new())
    }
}

#[derive(Clone, Debug)]
pub enum Derivation {
    Split { color: u32 },
    Shrink { excluded: Vec<u32>, aborts: bool },
    Grow,
}

#[derive(Clone)]
pub struct RankSpec {
    /// Within the communicator.
    pub rank: u32,
    pub buffers: Buffers,
}

#[derive(Clone, Debug, Default)]
pub struct CommOptions {
    pub registration: Registration,
    pub implementation: Implementation,
    pub cta_policy: Option<CtaPolicy>,
    /// A promise that no rank talks to more peers than this.
    pub peer_limit: Option<u32>,
    /// Whether derived communicators use this one's resources.
    pub shares_resources: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Registration {
    #[default]
    None,
    Local,
    Symmetric,
}

/// The values are NCCL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CtaPolicy {
    Default,
    Efficiency,
    Zero,
}

/// What carries out an operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Implementation {
    #[default]
    Library,
    /// Our own kernels over peer memory, which only sum.
    PeerKernels { is_vectorised: bool, blocks: u32, datatypes: Vec<DataType> },
    /// One-sided puts and signals.
    HostRma { contexts: u32 },
}
