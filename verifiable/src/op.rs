/// A reduction, in the order of `-o all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    Sum,
    Prod,
    Max,
    Min,
    Avg,
    /// A sum in which each rank first multiplies by [`Op::premultiplier`].
    MulSum,
}

impl Op {
    pub const ALL: [Self; 6] =
        [Self::Sum, Self::Prod, Self::Max, Self::Min, Self::Avg, Self::MulSum];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Prod => "prod",
            Self::Max => "max",
            Self::Min => "min",
            Self::Avg => "avg",
            Self::MulSum => "mulsum",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|op| op.name().eq_ignore_ascii_case(name))
    }

    /// The factor of `rank` in [`Op::MulSum`]: 1 on even ranks, 2 on odd.
    pub const fn premultiplier(rank: u32) -> u32 {
        1 + (rank & 1)
    }
}
