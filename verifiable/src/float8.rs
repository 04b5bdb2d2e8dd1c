/// An 8-bit float with `MANTISSA` bits of mantissa, of the FNUZ or the OCP family.
///
/// Conversions round to nearest even and saturate, as GPUs do. They have no branches, so that
/// loops over them are vectorised.
#[derive(Clone, Copy)]
pub struct Float8<const MANTISSA: u32, const FNUZ: bool>(pub u8);

impl<const MANTISSA: u32, const FNUZ: bool> Float8<MANTISSA, FNUZ> {
    const BIAS: u32 = (1 << (6 - MANTISSA)) - 1 + FNUZ as u32;
    const NAN: u8 = if FNUZ { 0x80 } else { 0x7f };
    const HAS_INFINITY: bool = !FNUZ && MANTISSA == 2;
    const MAX: u32 = match (FNUZ, Self::HAS_INFINITY) {
        (true, _) => 0x7f,
        (false, false) => 0x7e,
        (false, true) => 0x7b,
    };
    /// The bits that an `f32`'s mantissa has in excess.
    const EXCESS: u32 = 23 - MANTISSA;
    /// The difference between the two biases, in the place of an `f32`'s exponent.
    const REBIAS: u32 = (127 - Self::BIAS) << 23;
    const MIN_NORMAL: f32 = f32::from_bits(Self::REBIAS + (1 << 23));
    /// The `f32` whose last place is the smallest subnormal of this type.
    const SUBNORMAL_GRID: f32 = Self::MIN_NORMAL * (1 << Self::EXCESS) as f32;

    #[inline(always)]
    pub fn to_f32(self) -> f32 {
        let bits = u32::from(self.0 & 0x7f);
        let magnitude = if bits < 1 << MANTISSA {
            f32::from_bits(Self::SUBNORMAL_GRID.to_bits() + bits) - Self::SUBNORMAL_GRID
        } else if bits <= Self::MAX {
            f32::from_bits((bits << Self::EXCESS) + Self::REBIAS)
        } else if Self::HAS_INFINITY && bits == Self::MAX + 1 {
            f32::INFINITY
        } else {
            f32::NAN
        };
        let signed = f32::from_bits(magnitude.to_bits() | u32::from(self.0 & 0x80) << 24);
        if self.0 == Self::NAN { f32::NAN } else { signed }
    }

    #[inline(always)]
    pub fn from_f32(value: f32) -> Self {
        let magnitude = value.abs();
        let bits = if magnitude < Self::MIN_NORMAL {
            (magnitude + Self::SUBNORMAL_GRID).to_bits() - Self::SUBNORMAL_GRID.to_bits()
        } else {
            let exact = magnitude.to_bits() - Self::REBIAS;
            let rounding = (1 << (Self::EXCESS - 1)) - 1 + ((exact >> Self::EXCESS) & 1);
            ((exact + rounding) >> Self::EXCESS).min(Self::MAX)
        };
        let sign = if FNUZ && bits == 0 { 0 } else { (value.to_bits() >> 24) & 0x80 };
        Self(if value.is_nan() { Self::NAN } else { (sign | bits) as u8 })
    }
}
