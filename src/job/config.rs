//! What a job is asked to do, as one typed value that is checked before any device is touched.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use backend::{CommOptions, GpuSpec, Implementation, Vendor};
use collectives::{Collective, Problem, Traffic};
use control::launch::MpiUse;
use control::watchdog::Timeouts;
use itertools::Itertools;
use records::failure::usage;
use records::formats::overlap::refuse_overwrites;
use records::gate::GateSpec;
use serde::{Deserialize, Serialize};

use super::{Choice, Sweep, Variables};
use crate::measure::{Blocking, Injection, Method};

const MOST_RANKS: u64 = 65_536;

/// Returns a usage error if the condition holds.
macro_rules! refuse_if {
    ($condition:expr, $($message:tt)+) => {
        if $condition {
            return Err(records::failure::usage(format!($($message)+)));
        }
    };
}
pub(crate) use refuse_if;

#[derive(Clone)]
pub struct Config {
    pub selection: Selection,
    pub sweep: Sweep,
    pub layout: RankLayout,
    pub backend: BackendKind,
    /// Only for a backend that uses GPUs.
    pub gpu: Option<GpuSpec>,
    pub comm: CommOptions,
    pub method: Method,
    pub timeouts: Timeouts,
    pub seed: Option<u64>,
    pub injections: Vec<Injection>,
    pub output: OutputConfig,
    pub gate: GateSpec,
    pub variables: Variables,
    pub fingerprint: ConfigFingerprint,
    /// The flags that change how one case runs, as they were given.
    pub flags_for_a_case: Vec<String>,
}

/// The collectives that were asked for.
#[derive(Clone)]
pub enum Selection {
    /// That of a `*_perf` binary.
    Binary(&'static dyn Collective),
    Named(Vec<&'static dyn Collective>),
    /// All that the rank count and the flags allow.
    Every,
}

impl Selection {
    pub fn collectives(&self) -> &[&'static dyn Collective] {
        match self {
            Self::Binary(collective) => std::slice::from_ref(collective),
            Self::Named(collectives) => collectives,
            Self::Every => collectives::ALL,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct RankLayout {
    pub threads: u32,
    pub per_thread: u32,
    pub parallel_init: bool,
    pub share_device: bool,
    /// Whether this process is the whole job, whatever a launcher says.
    pub is_local: bool,
    pub has_one_communicator: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    Nccl,
    Rccl,
    Host,
    Mpi,
}

impl BackendKind {
    pub const fn name(self) -> &'static str {
        ["nccl", "rccl", "host", "mpi"][self as usize]
    }

    pub fn uses_gpus(self) -> bool {
        self.vendor().is_some()
    }

    pub fn mpi_use(self) -> MpiUse {
        if self == Self::Mpi { MpiUse::Data } else { MpiUse::Nothing }
    }

    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Nccl => Some(Vendor::Nvidia),
            Self::Rccl => Some(Vendor::Amd),
            Self::Host | Self::Mpi => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct OutputConfig {
    pub csv: Option<PathBuf>,
    pub json: Option<PathBuf>,
    pub exclude_file: Option<PathBuf>,
    pub label: Option<String>,
    pub cpu_time: bool,
    pub timestamps: bool,
    pub memory: bool,
}

/// Whatever all processes of a job must agree about, each with its name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConfigFingerprint(Vec<(String, Option<String>)>);

impl ConfigFingerprint {
    pub fn add(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.into(), Some(value.to_string())));
    }

    /// For what only rank 0 acts on. The others may leave it out, but must not ask for more.
    pub fn add_for_root(&mut self, name: &str, value: Option<String>) {
        self.0.push((name.into(), value));
    }

    /// The name of the first entry in which `other` differs from this, which is rank 0's, and its
    /// value on each side.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<(&'a str, &'a str, &'a str)> {
        self.0.iter().zip(&other.0).find_map(|((name, own), (_, other))| {
            let (own, other) = (own.as_deref().unwrap_or("unset"), other.as_deref()?);
            (own != other).then_some((name.as_str(), own, other))
        })
    }
}

impl Config {
    pub fn ranks_per_process(&self) -> u32 {
        self.layout.threads * self.layout.per_thread
    }

    pub fn mpi_use(&self) -> MpiUse {
        match (self.backend.mpi_use(), self.method.blocking) {
            (MpiUse::Nothing, Blocking::WaitAndBarrier) => MpiUse::Barrier,
            (usage, _) => usage,
        }
    }

    pub fn ranks_of(&self, process: u32) -> Range<u32> {
        process * self.ranks_per_process()..(process + 1) * self.ranks_per_process()
    }

    /// No file that the job writes may also be an input, or be named twice.
    pub fn check_output_files(&self) -> Result<()> {
        let OutputConfig { csv, json, exclude_file, .. } = &self.output;
        let inputs = self.gate.inputs().into_iter().chain(self.variables.matrix_file.clone());
        let own = [csv, json, exclude_file].into_iter().filter_map(Option::as_deref);
        refuse_overwrites(inputs, self.gate.outputs().into_iter().chain(own))
    }

    pub fn check_rank_total(&self, processes: u32) -> Result<u64> {
        let total = u64::from(processes) * u64::from(self.ranks_per_process());
        refuse_if!(total > MOST_RANKS, "{total} ranks are more than the limit of {MOST_RANKS}");
        Ok(total)
    }

    /// Checks what depends on the size of the job. `groups` holds each group's rank count.
    pub fn check_ranks(&self, processes: u32, groups: &[u32]) -> Result<()> {
        let last = self.check_rank_total(processes)? - 1;
        for injection in &self.injections {
            refuse_if!(
                u64::from(injection.highest_rank()) > last,
                "--inject {injection} names no rank of this job; its ranks are 0 to {last}"
            );
        }
        for (&ranks, &collective) in groups.iter().cartesian_product(self.selection.collectives()) {
            if let (true, Choice::One(root)) = (collective.has_root(), self.sweep.root) {
                refuse_if!(root >= ranks, "-r {root} is no rank; give 0 to {}, or all", ranks - 1);
            }
            match self.cannot_run(collective, ranks) {
                Some(reason) if !matches!(self.selection, Selection::Every) => {
                    return Err(usage(reason));
                }
                _ => {}
            }
        }
        groups.iter().try_for_each(|&ranks| self.check_matrix(ranks))
    }

    /// Why `collective` cannot run with these flags and this many ranks.
    pub fn cannot_run(&self, collective: &dyn Collective, ranks: u32) -> Option<String> {
        let name = collective.name();
        let (flag_has, offered): (_, &[&str]) = match self.comm.implementation {
            Implementation::Library => ("", &[name]),
            Implementation::PeerKernels { .. } => ("-D has kernels", &["all_reduce", "alltoall"]),
            Implementation::HostRma { .. } => (
                "-H has puts",
                &["sendrecv", "alltoall", "all_gather", "broadcast", "gather", "scatter"],
            ),
        };
        if let Some((last, others)) = offered.split_last().filter(|_| !offered.contains(&name)) {
            return Some(format!(
                "{flag_has} for {} and {last}, and none for {name}",
                others.join(", ")
            ));
        }
        collective
            .refuses(ranks)
            .map(|reason| format!("{name} cannot run with {ranks} ranks: {reason}"))
    }

    fn check_matrix(&self, ranks: u32) -> Result<()> {
        let traffic @ Traffic::Matrix(matrix) = &self.variables.traffic else { return Ok(()) };
        let (width, max) = (matrix.width(), self.sweep.max);
        refuse_if!(
            width < ranks as usize,
            "the traffic matrix has {width} rows, and {ranks} ranks need one each"
        );
        let needed = traffic.largest_total(&Problem { ranks, bytes: 0, element_bytes: 1, traffic });
        refuse_if!(
            needed > max.get(),
            "the traffic matrix needs buffers of {needed} bytes, more than -e {max}; raise -b and -e"
        );
        Ok(())
    }
}
