use super::{Construction, Draw, Seat};
use crate::{Op, Pattern, lanes::Lanes};

/// Integer `sum`, `avg` and `mulsum`: the links are running totals, and a rank holds the
/// difference between its two. The link from the last rank to the first is the result itself,
/// which spares each input a third draw.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct IntegerSum {
    lanes: Lanes,
    /// The bits in which running totals differ.
    varying: u64,
    /// The bits that all running totals share. For `mulsum`, the lowest: differences are even.
    shared: u64,
    /// Subtracted from the result, to make half of the signed averages negative.
    offset: u64,
    /// The running total before rank 0: `offset` times `divisor`.
    opening: u64,
    /// Running totals are multiples of this, so the rounding of `avg` cannot matter.
    divisor: u32,
    /// 1 if odd ranks hold half of their share.
    halving: u32,
}

impl IntegerSum {
    pub(super) fn new(pattern: &Pattern, lanes: Lanes) -> Self {
        let sum =
            Self { lanes, varying: !0, shared: 0, offset: 0, opening: 0, divisor: 1, halving: 0 };
        match pattern.op {
            Op::MulSum => Self { varying: !lanes.one, shared: lanes.one, halving: 1, ..sum },
            Op::Avg => {
                let quotients = Self::quotients(pattern);
                let unsigned = pattern.encoding.datatype.is_unsigned();
                let offset = if unsigned { 0 } else { lanes.splat((quotients / 2) as u64) };
                Self {
                    varying: lanes.splat((quotients - 1) as u64),
                    offset,
                    opening: offset * u64::from(pattern.ranks),
                    divisor: pattern.ranks,
                    ..sum
                }
            }
            _ => sum,
        }
    }

    /// How many values an average takes: a power of two, such that each total fits the type.
    pub(crate) fn quotients(pattern: &Pattern) -> u128 {
        let datatype = pattern.encoding.datatype;
        let (totals, ranks) = (1u128 << (8 * datatype.bytes()), u128::from(pattern.ranks));
        let fitting = if datatype.is_unsigned() { totals.div_ceil(ranks) } else { totals / ranks };
        1 << fitting.max(1).ilog2()
    }
}

impl Construction for IntegerSum {
    #[inline(always)]
    fn reduced(&self, result: u64) -> u64 {
        self.lanes.sub(result & (self.varying | self.shared), self.offset)
    }

    #[inline(always)]
    fn input(&self, seat: Seat, draw: Draw) -> u64 {
        let total = |link: u64, bits: u64| (link & bits) * u64::from(self.divisor);
        let if_first = |bits: u64| if seat.rank == 0 { bits } else { 0 };
        let before =
            total(draw.previous, self.varying ^ if_first(self.varying)) | if_first(self.opening);
        // Shared bits cancel in every difference but the first rank's.
        let after = total(draw.next, self.varying) | (draw.previous & if_first(self.shared));
        self.lanes.sub(after, before) >> (seat.rank & self.halving)
    }
}
