//! How elements are added. Types narrower than 32 bits are summed wide and narrowed once.

use core::num::Wrapping;
use core::ops::Add;

use verifiable::Float8;

use crate::machine::Machine;

pub(crate) trait Summand {
    const BYTES: u64;
    type Sum: Copy + Default + Add<Output = Self::Sum>;

    /// Reads the low [`Self::BYTES`] of `bits`.
    fn widen<M: Machine>(bits: u64) -> Self::Sum;
    /// The element's bits, with zeros above them.
    fn narrow<M: Machine>(sum: Self::Sum) -> u64;
}

macro_rules! summands {
    ($($name:ident($bytes:literal, $sum:ty): |$bits:ident| $widen:expr, |$total:ident| $narrow:expr;)*) => {$(
        pub(crate) struct $name;

        impl Summand for $name {
            const BYTES: u64 = $bytes;
            type Sum = $sum;

            #[inline(always)]
            fn widen<M: Machine>($bits: u64) -> $sum {
                $widen
            }
            #[inline(always)]
            fn narrow<M: Machine>($total: $sum) -> u64 {
                u64::from($narrow)
            }
        }
    )*};
}

summands! {
    Int8(1, Wrapping<u32>): |bits| Wrapping(bits as u32), |sum| sum.0 as u8;
    Int32(4, Wrapping<u32>): |bits| Wrapping(bits as u32), |sum| sum.0;
    Int64(8, Wrapping<u64>): |bits| Wrapping(bits), |sum| sum.0;
    Half(2, f32): |bits| M::half_to_f32(bits as u16), |sum| M::f32_to_half(sum);
    Float(4, f32): |bits| f32::from_bits(bits as u32), |sum| sum.to_bits();
    Double(8, f64): |bits| f64::from_bits(bits), |sum| sum.to_bits();
    Bfloat16(2, f32): |bits| f32::from_bits((bits as u32) << 16), |sum| to_bfloat16(sum);
    F8e4m3(1, f32): |bits| Float8::<3, false>(bits as u8).to_f32(), |sum| Float8::<3, false>::from_f32(sum).0;
    F8e5m2(1, f32): |bits| Float8::<2, false>(bits as u8).to_f32(), |sum| Float8::<2, false>::from_f32(sum).0;
}

/// Rounds to nearest even. `sm_70` has no instruction for it.
#[inline(always)]
fn to_bfloat16(value: f32) -> u16 {
    let bits = value.to_bits();
    if value.is_nan() { 0x7fff } else { ((bits + 0x7fff + ((bits >> 16) & 1)) >> 16) as u16 }
}
