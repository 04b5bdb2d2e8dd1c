//! Reductions in ordinary arithmetic, rounded to the element type after every step.
//!
//! This is the independent witness: it shares no code with the generators of expected values.
//! Slices hold whole elements, at any address.

mod element;

use bytemuck::{bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use element::{Element, Number};
use multiversion::multiversion;

use crate::{DataType, Encoding, Float8, Fp8, Op};

/// Calls a function that is generic over the [`Element`] of an encoding.
macro_rules! for_encoding {
    ($encoding:expr, $function:ident $arguments:tt) => {
        match ($encoding.datatype, $encoding.fp8) {
            (DataType::Int8, _) => $function::<i8> $arguments,
            (DataType::Uint8, _) => $function::<u8> $arguments,
            (DataType::Int32, _) => $function::<i32> $arguments,
            (DataType::Uint32, _) => $function::<u32> $arguments,
            (DataType::Int64, _) => $function::<i64> $arguments,
            (DataType::Uint64, _) => $function::<u64> $arguments,
            (DataType::Half, _) => $function::<half::f16> $arguments,
            (DataType::Float, _) => $function::<f32> $arguments,
            (DataType::Double, _) => $function::<f64> $arguments,
            (DataType::Bfloat16, _) => $function::<half::bf16> $arguments,
            (DataType::F8e4m3, Fp8::Ocp) => $function::<Float8<3, false>> $arguments,
            (DataType::F8e4m3, Fp8::Fnuz) => $function::<Float8<3, true>> $arguments,
            (DataType::F8e5m2, Fp8::Ocp) => $function::<Float8<2, false>> $arguments,
            (DataType::F8e5m2, Fp8::Fnuz) => $function::<Float8<2, true>> $arguments,
        }
    };
}

/// A reduction in three stages: each rank scales its input, the inputs are combined in any
/// order, and the total is finished.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    pub encoding: Encoding,
    pub op: Op,
    pub ranks: u32,
}

impl Arithmetic {
    /// The numerator and the denominator of a rank's factor.
    fn factor(&self, rank: u32) -> (u32, u32) {
        match self.op {
            Op::MulSum => (Op::premultiplier(rank), 1),
            Op::Avg if self.encoding.datatype.is_float() => (1, self.ranks),
            _ => (1, 1),
        }
    }

    /// Whether [`Self::scale`] changes anything.
    pub fn scales(&self, rank: u32) -> bool {
        self.factor(rank) != (1, 1)
    }

    /// What a rank does to its input first, for `mulsum` and floating `avg`.
    pub fn scale(&self, rank: u32, data: &mut [u8]) {
        if self.scales(rank) {
            for_encoding!(self.encoding, multiply(data, self.factor(rank)));
        }
    }

    /// Reduces `other` into `accumulator`. Panics if their lengths differ.
    pub fn combine(&self, accumulator: &mut [u8], other: &[u8]) {
        assert_eq!(accumulator.len(), other.len(), "operands of different lengths");
        for_encoding!(self.encoding, combine(self.op, accumulator, other));
    }

    /// Whether [`Self::finish`] changes anything.
    pub fn finishes(&self) -> bool {
        self.op == Op::Avg && !self.encoding.datatype.is_float() && self.ranks > 1
    }

    /// The division of integer `avg`, which truncates.
    pub fn finish(&self, data: &mut [u8]) {
        if self.finishes() {
            for_encoding!(self.encoding, divide(data, self.ranks));
        }
    }

    /// The bits of an input that contributes nothing.
    pub fn identity(&self) -> u64 {
        for_encoding!(self.encoding, identity(self.op))
    }
}

/// The bits of a small whole number.
pub fn bits_of(encoding: Encoding, small: u32) -> u64 {
    for_encoding!(encoding, to_bits(Number::from_small(small)))
}

/// The value of an element, for messages.
pub fn display(encoding: Encoding, bits: u64) -> String {
    for_encoding!(encoding, to_text(bits))
}

fn to_bits<E: Element>(number: E::Number) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<E::Bytes>()].copy_from_slice(bytes_of(&E::write(number)));
    u64::from_le_bytes(bytes)
}

fn to_text<E: Element>(bits: u64) -> String {
    format!("{:?}", E::read(pod_read_unaligned(&bits.to_le_bytes()[..size_of::<E::Bytes>()])))
}

fn identity<E: Element>(op: Op) -> u64 {
    to_bits::<E>(match op {
        Op::Sum | Op::Avg | Op::MulSum => Number::from_small(0),
        Op::Prod => Number::from_small(1),
        Op::Max => Number::LOWEST,
        Op::Min => Number::HIGHEST,
    })
}

fn multiply<E: Element>(data: &mut [u8], (numerator, denominator): (u32, u32)) {
    let factor = E::Number::from_small(numerator).over(denominator);
    map::<E, _>(data, move |number| number.times(factor));
}

fn divide<E: Element>(data: &mut [u8], divisor: u32) {
    map::<E, _>(data, move |number| number.over(divisor));
}

fn combine<E: Element>(op: Op, accumulator: &mut [u8], other: &[u8]) {
    match op {
        Op::Sum | Op::Avg | Op::MulSum => zip::<E, _>(accumulator, other, Number::plus),
        Op::Prod => zip::<E, _>(accumulator, other, Number::times),
        Op::Max => zip::<E, _>(accumulator, other, |a, b| if b > a { b } else { a }),
        Op::Min => zip::<E, _>(accumulator, other, |a, b| if b < a { b } else { a }),
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn map<E: Element, F: Fn(E::Number) -> E::Number>(data: &mut [u8], function: F) {
    for bytes in cast_slice_mut::<u8, E::Bytes>(data) {
        *bytes = E::write(function(E::read(*bytes)));
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn zip<E: Element, F: Fn(E::Number, E::Number) -> E::Number>(
    accumulator: &mut [u8],
    other: &[u8],
    function: F,
) {
    for (left, right) in
        cast_slice_mut::<u8, E::Bytes>(accumulator).iter_mut().zip(cast_slice(other))
    {
        *left = E::write(function(E::read(*left), E::read(*right)));
    }
}
