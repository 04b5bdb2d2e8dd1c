use super::{Construction, Draw, Seat};
use crate::{Op, Pattern, format::Format, lanes::Lanes};

/// `max` and `min`: the leader holds the result, and every other rank something strictly worse.
///
/// Values are drawn as unsigned scores, of which the highest wins, and then mapped to the type.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Extreme {
    lanes: Lanes,
    /// Set in the leader's score and clear in the others'.
    margin: u64,
    /// The bits under the margin, where the others' scores are free.
    free: u64,
    /// Turns a score into a signed or unsigned integer that is ordered as the op needs.
    reorder: u64,
    /// For floats, whose negative magnitudes run backwards: the bits of the magnitude.
    backwards: u64,
    /// The random bits of a value, and what is added to them.
    varying: u64,
    floor: u64,
}

impl Extreme {
    pub(super) fn new(pattern: &Pattern, lanes: Lanes, format: Option<Format>) -> Self {
        let margin = lanes.one << (lanes.bits / 4);
        let sign = if pattern.encoding.datatype.is_unsigned() { 0 } else { lanes.top };
        let reorder = if pattern.op == Op::Min { !sign } else { sign };
        let free = margin - lanes.one;
        let integer = Self { lanes, margin, free, reorder, backwards: 0, varying: !0, floor: 0 };
        format.map_or(integer, |format| {
            let exponents = format.ordinary_exponents();
            let magnitudes = lanes.splat(format.magnitudes(exponents));
            let floor = lanes.splat(format.power(exponents.lowest));
            Self { backwards: magnitudes, varying: sign | magnitudes, floor, ..integer }
        })
    }

    #[inline(always)]
    fn value(&self, score: u64) -> u64 {
        let ordered = score ^ self.reorder;
        ((ordered ^ (self.lanes.below_top(ordered) & self.backwards)) & self.varying) + self.floor
    }
}

impl Construction for Extreme {
    #[inline(always)]
    fn reduced(&self, result: u64) -> u64 {
        self.value(result | self.margin)
    }

    #[inline(always)]
    fn input(&self, seat: Seat, draw: Draw) -> u64 {
        self.value(match seat.position {
            0 => draw.result | self.margin,
            _ => draw.next & (draw.result | self.free) & !self.margin,
        })
    }
}
