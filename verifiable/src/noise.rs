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
fn stir(state: u64, odd: u32) -> u64 {
    widening_mul(state as u32, odd) ^ (state >> 32 << 32)
}

/// Stirs, and brings the better-mixed half round for the next product.
#[inline(always)]
fn round(state: u64, odd: u32) -> u64 {
    stir(state, odd).rotate_left(32)
}

#[inline(always)]
pub(crate) fn widening_mul(left: u32, right: u32) -> u64 {
    cfg_select! {
        // LLVM would emit a 64-bit product, which costs the GPU an instruction more each time.
        target_arch = "nvptx64" => {
            let product;
            // SAFETY: the instruction only computes a register.
            unsafe {
                core::arch::asm!(
                    "mul.wide.u32 {}, {}, {};",
                    out(reg64) product, in(reg32) left, in(reg32) right,
                    options(pure, nomem, nostack),
                );
            }
            product
        }
        _ => { u64::from(left) * u64::from(right) }
    }
}

/// A vector's index, hashed with a key. Further draws from it cost less than another hash.
#[derive(Clone, Copy)]
pub(crate) struct Noise(u64);

impl Noise {
    #[inline(always)]
    pub fn at(vector: u64, key: u64) -> Self {
        Self(round(round(round(vector ^ key, 0x9e37_79b1), 0x85eb_ca6b), 0xc2b2_ae35))
    }

    /// Each word is a bijection of the index, so the vectors of a stream never repeat.
    #[inline(always)]
    pub fn draw(self, salt: u64) -> Vector {
        let state = self.0 ^ salt;
        [stir(round(state, 0xd251_1f53), 0xcd9e_8d57), stir(round(state, 0xa54f_f53b), 0xbb67_ae85)]
    }
}
