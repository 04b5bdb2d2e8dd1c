//! The flags of a benchmark. Those with a letter are nccl-tests' own, and keep its long names.

mod conflicts;
mod rccl;
mod to_config;
pub mod values;

use std::path::PathBuf;
use std::time::Duration;

use backend::{CtaPolicy, Registration};
use clap::{ArgAction, Args};
use records::units::Bytes;
use verifiable::{DataType, Op};

pub use self::to_config::Given;
use self::values::{count, count_or_truth, one_of};
use super::gate::GateOptions;
use crate::job::{BackendKind, Choice};
use crate::measure::{Average, Blocking, Injection};

#[derive(Args, Clone, Debug)]
#[command(args_override_self = true, infer_long_args = true, mut_args = values::with_either_separator)]
pub struct Options {
    #[command(flatten)]
    pub sweep: SweepFlags,
    #[command(flatten)]
    pub ranks: RankFlags,
    #[command(flatten)]
    pub method: MethodFlags,
    #[command(flatten)]
    pub gpu: GpuFlags,
    #[command(flatten)]
    pub health: HealthFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub gate: GateOptions,
    #[command(flatten)]
    pub rccl: rccl::RcclFlags,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "What to run")]
pub struct SweepFlags {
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
pub struct RankFlags {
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
    #[arg(long, default_value = values::BACKENDS[0].0, value_parser = one_of(values::BACKENDS))]
    pub backend: BackendKind,
    /// The library, or its folder [default: LD_PRELOAD, LD_LIBRARY_PATH, NCCL_HOME, the system's, ROCM_PATH for rccl, then Python's wheel]
    #[arg(long, value_name = "PATH")]
    pub nccl_lib: Option<PathBuf>,
    /// Let ranks share GPUs. This tests correctness, not the interconnect
    #[arg(long)]
    pub share_device: bool,
    /// Run this machine alone, whatever launcher variables are set
    #[arg(long)]
    pub local: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Measuring")]
pub struct MethodFlags {
    /// Timed iterations
    #[arg(short = 'n', long = "iters", value_name = "N", default_value = "20", value_parser = count(1..=u32::MAX))]
    pub iterations: u32,
    /// Operations in each iteration, issued as one group
    #[arg(short = 'm', long = "agg_iters", value_name = "N", default_value = "1", value_parser = count(1..=1 << 20))]
    pub aggregated: u32,
    /// Warm-up operations at each doubling of the size
    #[arg(short = 'w', long = "warmup_iters", value_name = "N", default_value = "1", value_parser = count(0..=u32::MAX))]
    pub warmup: u32,
    /// Checked operations for each result; 0 checks nothing
    #[arg(short = 'c', long = "check", value_name = "N", default_value = "1", value_parser = count_or_truth(0..=u32::MAX))]
    pub checks: u32,
    /// Which time to report
    #[arg(short = 'a', long, value_name = "N", default_value = "1", value_parser = one_of(values::AVERAGES))]
    pub average: Average,
    /// Waiting inside the timed loop
    #[arg(short = 'z', long, value_name = "N", default_value = "0", value_parser = one_of(values::BLOCKING))]
    pub blocking: Blocking,
    /// Capture the timed loop as a graph, and launch it this often
    #[arg(short = 'G', long = "cudagraph", value_name = "N", default_value = "0", value_parser = count(0..=u32::MAX))]
    pub graph_launches: u32,
    /// Time each iteration too, and add its minimum, maximum, p99 and variation
    #[arg(short = 'I', long = "per_iter_timing", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub per_iteration: bool,
    /// Leading iterations that the statistics of -I leave out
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
pub struct GpuFlags {
    /// Use the null stream
    #[arg(short = 'y', long = "stream_null", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub null_stream: bool,
    /// Register the buffers with the library
    #[arg(short = 'R', long = "local_register", value_name = "N", default_value = "0", value_parser = one_of(values::REGISTRATIONS))]
    pub registration: Registration,
    /// The communicator's CTA policy
    #[arg(short = 'x', long = "cta_policy", value_name = "N", value_parser = one_of(values::CTA_POLICIES))]
    pub cta_policy: Option<CtaPolicy>,
    /// Run all_reduce or alltoall as a kernel over peer memory, with -R 2: 1 scalar, 2 vectorised
    #[arg(short = 'D', long = "device_implementation", value_name = "N", default_value = "0", value_parser = values::device_kernel)]
    pub device_kernel: u32,
    /// Thread blocks of the -D kernel
    #[arg(short = 'V', long = "device_cta_count", value_name = "N", default_value = "16", value_parser = count(1..=128))]
    pub kernel_blocks: u32,
    /// Run as one-sided puts over this many RMA contexts, with -R 2; 0 uses the library's collective
    #[arg(short = 'H', long = "host_rma_implementation", value_name = "N", default_value = "0", value_parser = count_or_truth(0..=1024))]
    pub rma_contexts: u32,
    /// Report the GPU memory used
    #[arg(short = 'M', long = "memory", alias = "memory_report", value_name = "0|1", default_value = "0", action = ArgAction::Set, value_parser = values::switch)]
    pub memory_report: bool,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Failures")]
pub struct HealthFlags {
    /// Give up when operations make no progress for this many seconds, or a time such as 5m; 0 never does
    #[arg(short = 'T', long, value_name = "TIME", default_value = values::DEFAULT_TIMEOUT, value_parser = values::timeout)]
    pub timeout: Duration,
    /// The same for start-up, connecting and teardown [default: 600, or -T if that is longer]
    #[arg(long, value_name = "TIME", value_parser = values::timeout)]
    pub setup_timeout: Option<Duration>,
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
pub struct OutputFlags {
    /// Write each result to a CSV file, at full precision. - is standard output, and sends the table to standard error
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Your own name for the run, which its results keep
    #[arg(long, value_name = "TEXT", value_parser = values::label)]
    pub label: Option<String>,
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
