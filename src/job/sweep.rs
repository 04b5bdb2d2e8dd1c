//! The sizes, types, ops and roots that a benchmark goes through.

use std::time::Duration;

use collectives::{Collective, Placement};
use records::plan::PlannedSizes;
use records::units::Bytes;
use verifiable::{DataType, Op};

/// One value, or `all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice<T> {
    One(T),
    All,
}

impl<T: Copy> Choice<T> {
    pub fn among(self, all: impl IntoIterator<Item = T>) -> Vec<T> {
        match self {
            Self::One(value) => vec![value],
            Self::All => all.into_iter().collect(),
        }
    }

    pub fn is_all(self) -> bool {
        matches!(self, Self::All)
    }
}

#[derive(Clone, Debug)]
pub struct Sweep {
    pub min: Bytes,
    pub max: Bytes,
    pub increment: Bytes,
    /// Above 1, it wins over `increment`.
    pub factor: u32,
    pub datatype: Choice<DataType>,
    pub op: Choice<Op>,
    pub root: Choice<u32>,
    pub placements: Vec<Placement>,
    /// The pause between a size's two placements.
    pub rest: Duration,
    /// 0 is for ever.
    pub cycles: u32,
    pub duration: Option<Duration>,
}

impl Sweep {
    pub fn planned_sizes(&self) -> PlannedSizes {
        PlannedSizes {
            min: self.min,
            max: self.max,
            increment: self.increment,
            factor: self.factor,
        }
    }

    pub fn sizes(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        self.planned_sizes().iter().map(Bytes::get)
    }

    pub fn warm_up_sizes(&self) -> impl Iterator<Item = usize> + use<> {
        PlannedSizes { factor: 2, ..self.planned_sizes() }.iter().map(Bytes::get)
    }

    pub fn size_count(&self) -> u64 {
        match (self.factor, self.increment.0) {
            (..2, increment @ 1..) => (self.max.0 - self.min.0) / increment + 1,
            _ => self.sizes().count() as u64,
        }
    }

    /// Whether the run ends with a summary of its repeats.
    pub fn is_soak(&self) -> bool {
        self.duration.is_some() || self.cycles == 0
    }

    /// The types and ops of one collective's table. Where nothing is reduced, the op is not used.
    pub fn pairs(&self, collective: &dyn Collective) -> Vec<(DataType, Op)> {
        let ops = if collective.reduces() { self.op.among(Op::ALL) } else { vec![Op::Sum] };
        itertools::iproduct!(self.datatype.among(DataType::ALL), ops).collect()
    }

    /// Whether a pair that the library lacks is skipped. One that was named is an error.
    pub fn skips_pairs(&self, collective: &dyn Collective) -> bool {
        self.datatype.is_all() || (collective.reduces() && self.op.is_all())
    }
}
