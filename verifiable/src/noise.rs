//! Random bits as a function of a key and a vector's index.

use crate::recipe::Vector;

/// What a key is for. Keys of different purposes are unrelated.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Result,
    Rotation,
    Link,
    Payload,
}

pub(crate) fn key(seed: u64, purpose: Purpose, rank: u32) -> u64 {
    avalanche(avalanche(seed) ^ ((purpose as u64) << 32 | u64::from(rank)))
}

fn avalanche(value: u64) -> u64 {
    (0..5).fold(value, |state, _| round(state.wrapping_add(0x9e37_79b9_7f4a_7c15), 0xd256_d193))
}

/// A bijection around one widening 32-bit product, which every GPU and SIMD unit has.
#[inline(always)]
fn round(state: u64, odd: u32) -> u64 {
    const LOW: u64 = u32::MAX as u64;
    (((state & LOW) * u64::from(odd)) ^ (state & !LOW)).rotate_left(32)
}

/// The part of the hash that all keys share.
#[derive(Clone, Copy)]
pub(crate) struct Noise(u64);

impl Noise {
    #[inline(always)]
    pub fn at(vector: u64) -> Self {
        Self(round(round(round(vector, 0x9e37_79b1), 0x85eb_ca6b), 0xc2b2_ae35))
    }

    /// Each word is a bijection of the index, so a key's vectors never repeat.
    #[inline(always)]
    pub fn draw(self, key: u64) -> Vector {
        let state = self.0 ^ key;
        [
            round(round(state, 0xd251_1f53), 0xcd9e_8d57),
            round(round(state, 0xa54f_f53b), 0xbb67_ae85),
        ]
    }
}
