//! How each encoding is read as a number of the host, and written back.

use std::fmt::Debug;

use bytemuck::Pod;
use half::{bf16, f16};

use crate::Float8;

/// A type that the processor computes in. Integers wrap.
pub(super) trait Number: Copy + PartialOrd + Debug {
    const LOWEST: Self;
    const HIGHEST: Self;

    fn from_small(small: u32) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, divisor: u32) -> Self;
}

macro_rules! integers {
    ($($integer:ty => $wide:ty),*) => {$(
        impl Number for $integer {
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            #[inline(always)]
            fn from_small(small: u32) -> Self {
                small as Self
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
            #[inline(always)]
            fn over(self, divisor: u32) -> Self {
                (self as $wide / divisor as $wide) as Self
            }
        }
    )*};
}
integers!(i8 => i32, u8 => u32, i32 => i32, u32 => u32, i64 => i64, u64 => u64);

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Number for $float {
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            #[inline(always)]
            fn from_small(small: u32) -> Self {
                small as Self
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
            #[inline(always)]
            fn over(self, divisor: u32) -> Self {
                self / divisor as Self
            }
        }
    )*};
}
floats!(f32, f64);

pub(super) trait Element {
    /// An array of bytes, so that data needs no alignment.
    type Bytes: Pod;
    type Number: Number;

    fn read(bytes: Self::Bytes) -> Self::Number;
    fn write(number: Self::Number) -> Self::Bytes;
}

macro_rules! natives {
    ($($native:ty),*) => {$(
        impl Element for $native {
            type Bytes = [u8; size_of::<$native>()];
            type Number = Self;

            #[inline(always)]
            fn read(bytes: Self::Bytes) -> Self {
                Self::from_ne_bytes(bytes)
            }
            #[inline(always)]
            fn write(number: Self) -> Self::Bytes {
                number.to_ne_bytes()
            }
        }
    )*};
}
natives!(i8, u8, i32, u32, i64, u64, f32, f64);

macro_rules! halves {
    ($($half:ty),*) => {$(
        impl Element for $half {
            type Bytes = [u8; 2];
            type Number = f32;

            // The `const` conversions are plain code, which can be inlined and vectorised.
            #[inline(always)]
            fn read(bytes: [u8; 2]) -> f32 {
                Self::from_ne_bytes(bytes).to_f32_const()
            }
            #[inline(always)]
            fn write(number: f32) -> [u8; 2] {
                Self::from_f32_const(number).to_ne_bytes()
            }
        }
    )*};
}
halves!(f16, bf16);

impl<const MANTISSA: u32, const FNUZ: bool> Element for Float8<MANTISSA, FNUZ> {
    type Bytes = u8;
    type Number = f32;

    #[inline(always)]
    fn read(byte: u8) -> f32 {
        Self(byte).to_f32()
    }
    #[inline(always)]
    fn write(number: f32) -> u8 {
        Self::from_f32(number).0
    }
}
