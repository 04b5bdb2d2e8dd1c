use super::{Construction, Draw, Seat};
use crate::{Pattern, format::Format, lanes::Lanes};

/// Floating `prod`: the leader holds the result, its followers 1/2, 1 or 2, and the rest 1.
/// Each link may negate both of its ranks.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct FloatProduct {
    sign: u64,
    /// The random bits of the result, and what is added to them.
    varying: u64,
    floor: u64,
    unit: u64,
    /// The lowest bit of the exponent.
    doubling: u64,
    followers: u32,
}

impl FloatProduct {
    pub(super) fn new(pattern: &Pattern, lanes: Lanes, format: Format) -> Self {
        let exponents = format.ordinary_exponents();
        let above = format.max_exponent + 1 - (exponents.lowest + exponents.count);
        Self {
            sign: lanes.top,
            varying: lanes.top | lanes.splat(format.magnitudes(exponents)),
            floor: lanes.splat(format.power(exponents.lowest)),
            unit: lanes.splat(format.power(format.bias)),
            doubling: lanes.splat(format.power(1)),
            // At most half of them double, and as many halve, so every subset stays normal.
            followers: (pattern.ranks - 1).min(2 * above.min(exponents.lowest - 1)),
        }
    }
}

impl Construction for FloatProduct {
    #[inline(always)]
    fn reduced(&self, result: u64) -> u64 {
        (result & self.varying) + self.floor
    }

    #[inline(always)]
    fn input(&self, seat: Seat, draw: Draw) -> u64 {
        let (previous, next) = draw.links_among(self.followers, seat, self.doubling);
        let factor = match seat.position {
            0 => self.reduced(draw.result),
            _ => self.unit + next - previous,
        };
        factor ^ ((draw.previous ^ draw.next) & self.sign)
    }
}
