use core::fmt;

use crate::{DataType, Op, Pattern, construction::IntegerSum, format::Format};

/// Why no data can make a check of some reduction conclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The check passes a healthy library, and nearly any faulty one too.
    AverageIsZero,
    /// The check catches faults, and also fails a library that holds `1 / ranks` in the element
    /// type, as NCCL and RCCL do.
    ScaleUnderflows,
}

impl Pattern {
    /// What keeps the check of [`crate::Source::Reduced`] from being conclusive, if anything.
    pub fn limit(&self) -> Option<Limit> {
        if self.op != Op::Avg {
            return None;
        }
        let Some(format) = Format::of(self.encoding) else {
            return (IntegerSum::quotients(self) == 1).then_some(Limit::AverageIsZero);
        };
        // The smallest subnormal is 2^-smallest. Twice that still rounds within the tolerance.
        let smallest = format.bias + format.mantissa_bits - 1;
        let underflows = self.encoding.datatype == DataType::F8e4m3
            && self.ranks > 1 << (smallest - 1)
            && self.ranks != 1 << smallest;
        underflows.then_some(Limit::ScaleUnderflows)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::AverageIsZero => "an 8-bit sum divided by this many ranks is always zero",
            Self::ScaleUnderflows => "f8e4m3 cannot hold 1/ranks for this many ranks",
        })
    }
}
