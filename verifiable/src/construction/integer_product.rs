use super::{Construction, Draw, Seat};
use crate::lanes::Lanes;

/// Integer `prod`: the leader holds the odd result, and the others factors that cancel.
///
/// With `h` half the width, `(1 + a * 2^h) * (1 + b * 2^h)` wraps to `1 + (a + b) * 2^h`, so such
/// factors telescope as sums do. Each link may also negate both of its ranks.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct IntegerProduct {
    lanes: Lanes,
    upper_half: u64,
    /// An odd element is negated by flipping these bits: all but the lowest.
    negating: u64,
}

impl IntegerProduct {
    pub(super) fn new(lanes: Lanes) -> Self {
        let upper_half = !lanes.splat((1 << (lanes.bits / 2)) - 1);
        Self { lanes, upper_half, negating: (u64::MAX >> (64 - lanes.bits)) - 1 }
    }
}

impl Construction for IntegerProduct {
    #[inline(always)]
    fn reduced(&self, result: u64) -> u64 {
        result | self.lanes.one
    }

    #[inline(always)]
    fn input(&self, seat: Seat, draw: Draw) -> u64 {
        let (previous, next) = draw.links_among(seat.ranks - 1, seat, self.upper_half);
        let one = self.lanes.one;
        // A borrow out of one element stops at the lowest bit of the next.
        let difference = (next | one).wrapping_sub(previous);
        let factor = if seat.position == 0 { draw.result } else { difference };
        let negation = ((draw.previous ^ draw.next) & one).wrapping_mul(self.negating);
        (factor | one) ^ negation
    }
}
