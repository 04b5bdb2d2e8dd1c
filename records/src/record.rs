//! What a run measured. Every output renders these, and every reader yields them.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use verifiable::{DataType, Op};

use crate::units::Bytes;
pub use collectives::Placement;

/// One row of a table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Case {
    /// Without `_perf`.
    pub collective: Arc<str>,
    pub datatype: DataType,
    pub op: Option<Op>,
    pub root: Option<u32>,
    /// The larger of a rank's send and receive lengths.
    pub size: Bytes,
    pub count: u64,
}

impl Case {
    pub fn op_name(&self) -> &'static str {
        self.op.map_or("none", Op::name)
    }

    pub fn with_placement(&self, placement: Placement) -> String {
        format!("{self}, {}", placement_words(placement))
    }

    pub fn root_or_minus_one(&self) -> i64 {
        self.root.map_or(-1, i64::from)
    }
}

pub fn placement_words(placement: Placement) -> String {
    placement.name().replace('_', " ")
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {}", self.collective, self.size, self.datatype.name())?;
        self.op.map_or(Ok(()), |op| write!(f, " {}", op.name()))?;
        self.root.map_or(Ok(()), |root| write!(f, " root {root}"))
    }
}

/// What was measured of one case in one placement.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub case: Case,
    pub placement: Placement,
    /// Missing only from a log or JSON file that was written with `-C 1`.
    pub time_us: Option<f64>,
    /// The time to issue an operation, under `-C 1`.
    pub cpu_time_us: Option<f64>,
    pub algbw_gb_s: f64,
    pub busbw_gb_s: f64,
    /// Wrong elements over all ranks; missing when nothing was checked.
    pub wrong: Option<u64>,
    pub measured_at: Option<Timestamp>,
    /// Each rank's own time, under `--per-rank`.
    pub rank_times_us: Vec<f64>,
}

/// What was measured on. An old log may leave any of it unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Setup {
    /// Tells this run from others in the same file.
    pub run_id: String,
    pub backend: Option<String>,
    /// The ranks of one communicator.
    pub ranks: Option<u32>,
    /// How many communicators ran side by side.
    pub groups: Option<u32>,
    pub nodes: Option<u32>,
    /// The GPU model, or several joined by ` + `.
    pub device: Option<String>,
    /// Such as `NCCL 2.28.3`.
    pub library_version: Option<String>,
    /// Whether several ranks took turns on one GPU, and so measured no interconnect.
    pub shared_device: Option<bool>,
    /// The `--inject` values, joined by spaces; empty if no fault was injected.
    pub injected: String,
    /// The host of rank 0.
    pub first_host: Option<String>,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Every case ran. Whether its data was right is in the records.
    Complete,
    Interrupted,
    TimedOut,
    Failed,
    /// The file stops before it says how the run ended.
    CutOff,
    /// The footer reports wrong data, and no record counts it.
    WrongData,
    /// The footer says that the average missed `NCCL_TESTS_MIN_BW`.
    BelowMinBw,
    /// The launcher or the shell says that a process died, perhaps after the footer.
    RankDied,
    /// Several jobs wrote to one stream, so no row can be told to be one job's.
    Interleaved,
}

impl End {
    pub const ALL: [Self; 9] = [
        Self::Complete,
        Self::Interrupted,
        Self::TimedOut,
        Self::Failed,
        Self::CutOff,
        Self::WrongData,
        Self::BelowMinBw,
        Self::RankDied,
        Self::Interleaved,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Interrupted => "interrupted",
            Self::TimedOut => "timed_out",
            Self::Failed => "failed",
            Self::CutOff => "cut_off",
            Self::WrongData => "wrong_data",
            Self::BelowMinBw => "below_min_bw",
            Self::RankDied => "rank_died",
            Self::Interleaved => "interleaved",
        }
    }

    pub fn words(self) -> String {
        self.name().replace('_', " ")
    }
}

/// One launch, as read back from a file. A case repeats if the sweep did.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The name of the file that it came from.
    pub source: String,
    pub setup: Setup,
    pub records: Vec<Record>,
    pub end: End,
}

/// Each run's file, and its place there if the file has several.
pub fn run_names(runs: &[Run]) -> Vec<String> {
    let files = runs.chunk_by(|a, b| a.source == b.source);
    let names = files.flat_map(|runs| {
        (1..).zip(runs).map(|(place, run)| match runs.len() {
            1 => run.source.clone(),
            _ => format!("{} run {place}", run.source),
        })
    });
    names.collect()
}
