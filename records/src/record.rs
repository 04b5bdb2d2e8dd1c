//! What a run measured. Every output renders these, and every reader yields them.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use verifiable::{DataType, Op};

pub use crate::setup::Setup;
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
    /// The size that the sweep asked for, before the collective rounded it down.
    pub requested_size: Option<Bytes>,
    /// Missing only from a log or JSON file that was written with `-C 1`. Where `group_times_us`
    /// has times, this and the bandwidths are the worst group's.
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
    /// Each group's own time, under `NCCL_TESTS_SPLIT`.
    pub group_times_us: Vec<f64>,
    pub iterations: Option<IterationStats>,
}

impl Record {
    /// With no time, no bandwidth, and its data not checked.
    pub fn new(case: Case, placement: Placement) -> Self {
        Self {
            case,
            placement,
            requested_size: None,
            time_us: None,
            cpu_time_us: None,
            algbw_gb_s: 0.0,
            busbw_gb_s: 0.0,
            wrong: None,
            measured_at: None,
            rank_times_us: Vec::new(),
            group_times_us: Vec::new(),
            iterations: None,
        }
    }
}

/// The statistics of `-I`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub struct IterationStats {
    pub min_us: f64,
    pub max_us: f64,
    pub p99_us: f64,
    pub cv_pct: f64,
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
    /// The CSV has gaps in the numbers of its records.
    LostRows,
}

impl End {
    pub const ALL: [Self; 10] = [
        Self::Complete,
        Self::Interrupted,
        Self::TimedOut,
        Self::Failed,
        Self::CutOff,
        Self::WrongData,
        Self::BelowMinBw,
        Self::RankDied,
        Self::Interleaved,
        Self::LostRows,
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
            Self::LostRows => "lost_rows",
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
