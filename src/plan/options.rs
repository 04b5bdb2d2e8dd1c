//! The flags of a benchmark. Those with a letter are nccl-tests' own, and keep its long names.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use records::units::Bytes;
use verifiable::{DataType, Op};

use super::values::{self, Choice, count};
use crate::backend::gpu::Vendor;
use crate::cli::gate::GateOptions;
use crate::inject::Injection;

pub const KERNEL_BLOCKS: u32 = 16;

#[derive(Args, Clone, Debug)]
#[command(args_override_self = true, infer_long_args = true)]
pub struct Options {
    #[command(flatten)]
    pub sweep: Sweep,
    #[command(flatten)]
    pub ranks: Ranks,
    #[command(flatten)]
    pub method: Method,
    #[command(flatten)]
    pub gpu: Gpu,
    #[command(flatten)]
    pub health: Health,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub gate: GateOptions,
    #[command(flatten)]
    pub amd: super::Amd,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "What to run")]
pub struct Sweep {
    /// Smallest size. K, M and G are powers of 1,024
    #[arg(short = 'b', long = "minbytes", value_name = "SIZE", default_value = "32M")]
    pub min: Bytes,
    /// Largest size
    #[arg(short = 'e', long = "maxbytes", value_name = "SIZE", default_value = "32M")]
    pub max: Bytes,
    /// Added to each size to get the next
    #[arg(short = 'i', long = "stepbytes", value_name = "SIZE", default_value = "1M")]
    pub increment: Bytes,
    /// Multiplies each size to get the next; above 1 it wins over -i
    #[arg(short = 'f', long = "stepfactor", value_name = "N", default_value = "1", value_parser = count(0..=u32::MAX))]
    pub factor: u32,
    /// int8, uint8, int32, uint32, int64, uint64, half, float, double, bfloat16, f8e4m3, f8e5m2 or all
    #[arg(short = 'd', long, value_name = "TYPE", default_value = "float", value_parser = values::datatype)]
    pub datatype: Choice<DataType>,
    /// sum, prod, max, min, avg, mulsum or all
    #[arg(short = 'o', long, default_value = "sum", value_parser = values::op)]
    pub op: Choice<Op>,
    /// A rank, or all (also -1)
    #[arg(short = 'r', long, value_name = "RANK", default_value = "0", allow_negative_numbers = true, value_parser = values::root)]
    pub root: Choice<u32>,
    /// Repeats of each sweep; 0 is for ever
    #[arg(short = 'N', long = "run_cycles", alias = "stress_cycles", value_name = "N", default_value = "1", value_parser = count(0..=u32::MAX))]
    pub cycles: u32,
    /// Repeat with fresh data for this long, such as 8h, then summarise each case
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub duration: Option<Duration>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Ranks and library")]
pub struct Ranks {
    /// Threads in each process
    #[arg(short = 't', long = "nthreads", value_name = "N", default_value = "1", value_parser = count(1..=4096))]
    pub threads: u32,
    /// Ranks, one GPU each, in each thread
    #[arg(short = 'g', long = "ngpus", value_name = "N", default_value = "1", value_parser = count(1..=4096))]
    pub per_thread: u32,
    /// Each thread sets up its own ranks
    #[arg(short = 'p', long = "parallel_init", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub parallel_init: bool,
    /// What moves the data
    #[arg(long, value_enum, default_value_t = BackendKind::Nccl)]
    pub backend: BackendKind,
    /// The library, or its folder [default: NCCL_HOME, the loader's path, ROCM_PATH for rccl, then Python's wheel]
    #[arg(long, value_name = "PATH")]
    pub nccl_lib: Option<PathBuf>,
    /// Let ranks share GPUs. This tests correctness, not a fabric
    #[arg(long)]
    pub share_device: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Measuring")]
pub struct Method {
    /// Timed iterations
    #[arg(short = 'n', long = "iters", value_name = "N", default_value = "20", value_parser = count(1..=u32::MAX))]
    pub iterations: u32,
    /// Operations in each iteration, issued as one group
    #[arg(short = 'm', long = "agg_iters", value_name = "N", default_value = "1", value_parser = count(1..=1 << 20))]
    pub aggregated: u32,
    /// Warm-up operations at each doubling of the size
    #[arg(short = 'w', long = "warmup_iters", value_name = "N", default_value = "1", value_parser = count(0..=u32::MAX))]
    pub warmup: u32,
    /// Checked operations for each figure; 0 checks nothing
    #[arg(short = 'c', long = "check", value_name = "N", default_value = "1", value_parser = count(0..=u32::MAX))]
    pub checks: u32,
    /// Which time to report
    #[arg(short = 'a', long, value_enum, value_name = "N", default_value_t = Average::Mean)]
    pub average: Average,
    /// Waiting inside the timed loop
    #[arg(short = 'z', long, value_enum, value_name = "N", default_value_t = Blocking::Never)]
    pub blocking: Blocking,
    /// Capture the timed loop as a graph, and launch it this often
    #[arg(short = 'G', long = "cudagraph", value_name = "N", default_value = "0", value_parser = count(0..=u32::MAX))]
    pub graph_launches: u32,
    /// Time each iteration too, and add its minimum, maximum, p99 and variation
    #[arg(short = 'I', long = "per_iter_timing", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub per_iteration: bool,
    /// Leading iterations that the figures of -I leave out
    #[arg(short = 'K', long = "per_iter_skip", value_name = "N", default_value = "0", value_parser = count(0..=u32::MAX))]
    pub skipped_iterations: u32,
    /// Shift both buffers by this many elements
    #[arg(short = 'u', long, value_name = "N", default_value = "0", value_parser = count(0..=1 << 24))]
    pub unalign: u32,
    /// Report each rank's times, and name ranks that keep arriving late
    #[arg(long)]
    pub per_rank: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "GPU backends only")]
pub struct Gpu {
    /// Use the null stream
    #[arg(short = 'y', long = "stream_null", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub null_stream: bool,
    /// Register the buffers with the library
    #[arg(short = 'R', long = "local_register", value_enum, value_name = "N", default_value_t = Registration::None)]
    pub registration: Registration,
    /// The communicator's CTA policy
    #[arg(short = 'x', long = "cta_policy", value_enum, value_name = "N")]
    pub cta_policy: Option<CtaPolicy>,
    /// Run all_reduce or alltoall as a kernel over peer memory, with -R 2: 1 scalar, 2 vectorised
    #[arg(short = 'D', long = "device_implementation", value_name = "N", default_value = "0", value_parser = values::implementation)]
    pub implementation: Implementation,
    /// Thread blocks of the -D kernel
    #[arg(short = 'V', long = "device_cta_count", value_name = "N", default_value_t = KERNEL_BLOCKS, value_parser = count(1..=128))]
    pub kernel_blocks: u32,
    /// Report the GPU memory used
    #[arg(short = 'M', long = "memory", alias = "memory_report", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub memory_report: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Failures")]
pub struct Health {
    /// Give up after this many seconds without progress; 0 never does [default: 600]
    #[arg(short = 'T', long, value_name = "SECONDS", value_parser = count(0..=u32::MAX))]
    pub timeout: Option<u32>,
    /// Seed of the first check's data [default: a new one each run]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Plant a fault: flip, drop, stale, swap, overrun, hang or exit, as in flip@2; or slow@2:20ms.
    /// flip@2-5 acts only while ranks 2 and 5 work together. May repeat
    #[arg(long, value_name = "KIND@RANK")]
    pub inject: Vec<Injection>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Write each figure to a CSV file, at full precision
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write nccl-tests' JSON
    #[arg(short = 'J', long = "output_file", value_name = "FILE.json")]
    pub json: Option<PathBuf>,
    /// Show the time to issue an operation, in place of its latency
    #[arg(short = 'C', long = "report_cputime", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub cpu_time: bool,
    /// Add a timestamp to each row
    #[arg(short = 'S', long = "report_timestamps", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub timestamps: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    /// NCCL or MSCCL, with NVIDIA GPUs
    Nccl,
    /// RCCL, with AMD GPUs
    Rccl,
    /// Shared memory between one machine's CPUs; needs nothing installed
    Host,
    /// The MPI library's collectives, with host buffers
    Mpi,
}

impl BackendKind {
    pub fn uses_gpus(self) -> bool {
        self.vendor().is_some()
    }

    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Nccl => Some(Vendor::Nvidia),
            Self::Rccl => Some(Vendor::Amd),
            Self::Host | Self::Mpi => None,
        }
    }
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Average {
    /// Rank 0's
    #[value(name = "0")]
    First,
    /// The mean over all threads
    #[value(name = "1")]
    Mean,
    /// The shortest
    #[value(name = "2")]
    Min,
    /// The longest
    #[value(name = "3")]
    Max,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocking {
    /// None
    #[value(name = "0")]
    Never,
    /// A wait and a barrier after each operation
    #[value(name = "1")]
    WaitAndBarrier,
    /// A wait after each operation
    #[value(name = "2")]
    Wait,
    /// A wait and an untimed barrier after each iteration
    #[value(name = "3")]
    UntimedBarrier,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    /// No
    #[value(name = "0")]
    None,
    /// As local buffers
    #[value(name = "1")]
    Local,
    /// As symmetric windows
    #[value(name = "2")]
    Symmetric,
}

/// The values are NCCL's.
#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum CtaPolicy {
    /// Default
    #[value(name = "0")]
    Default = 0,
    /// Efficiency
    #[value(name = "1")]
    Efficiency = 1,
    /// Zero CTAs
    #[value(name = "2")]
    Zero = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Implementation {
    Library,
    ScalarKernel,
    VectorKernel,
}
