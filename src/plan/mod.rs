//! Flags and variables as one checked value, made before any device is touched.

mod amd;
mod conflicts;
mod options;
mod sizes;
mod split;
mod terms;
mod values;
mod variables;

use std::time::Duration;

use anyhow::Result;
use collectives::{Collective, Problem};
use itertools::Itertools;
use verifiable::{DataType, Op};

use crate::supervisor::Patience;
pub use amd::{Amd, MemoryType};
pub use options::*;
pub use terms::Terms;
pub use values::{Choice, spelling};
pub use variables::Variables;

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

#[derive(Clone)]
pub struct Plan {
    pub selection: Selection,
    pub options: Options,
    pub variables: Variables,
}

impl Plan {
    pub fn new(selection: Selection, options: Options) -> Result<Self> {
        let runs_alltoallv = selection.collectives().iter().any(|each| each.has_traffic());
        let plan = Self { variables: Variables::read(runs_alltoallv)?, selection, options };
        plan.check_flags()?;
        Ok(plan)
    }

    pub fn ranks_per_process(&self) -> u32 {
        self.options.ranks.threads * self.options.ranks.per_thread
    }

    pub fn patience(&self) -> Patience {
        match self.options.health.timeout {
            None => Patience::Default,
            Some(0) => Patience::Endless,
            Some(seconds) => Patience::Limit(Duration::from_secs(seconds.into())),
        }
    }

    /// Whether the run ends with a summary of its repeats.
    pub fn is_soak(&self) -> bool {
        self.options.sweep.duration.is_some() || self.options.sweep.cycles == 0
    }

    /// The types and ops of one collective's table. Where nothing is reduced, the op is not used.
    pub fn pairs(&self, collective: &dyn Collective) -> Vec<(DataType, Op)> {
        let sweep = &self.options.sweep;
        let ops = if collective.reduces() { sweep.op.among(Op::ALL) } else { vec![Op::Sum] };
        itertools::iproduct!(sweep.datatype.among(DataType::ALL), ops).collect()
    }

    /// Every pair whose data is checked.
    pub fn checked_pairs(&self) -> Vec<(DataType, Op)> {
        let checked =
            self.selection.collectives().iter().filter(|_| self.options.method.checks > 0);
        checked.flat_map(|&collective| self.pairs(collective)).unique().collect()
    }

    /// How many times each rank notes in one timed loop.
    pub fn marks(&self) -> usize {
        let method = &self.options.method;
        match (method.per_iteration, method.blocking) {
            (false, _) => 0,
            (true, Blocking::UntimedBarrier) => 2 * method.iterations as usize,
            (true, _) => method.iterations as usize + 1,
        }
    }

    /// Whether a pair that the library lacks is skipped. One that was named is an error.
    pub fn skips_pairs(&self, collective: &dyn Collective) -> bool {
        let sweep = &self.options.sweep;
        sweep.datatype.is_all() || (collective.reduces() && sweep.op.is_all())
    }

    pub fn problem(&self, ranks: u32, bytes: usize, datatype: DataType) -> Problem<'_> {
        Problem { ranks, bytes, element_bytes: datatype.bytes(), traffic: &self.variables.traffic }
    }
}
