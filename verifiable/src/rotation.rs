use crate::noise::widening_mul;

/// Picks the rank that leads each vector, without a division.
///
/// The period is the rank count rounded up to a power of two, and every rank leads in any
/// stretch of that many vectors. Neighbouring vectors have distant leaders, so that a short
/// buffer samples the whole job.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Rotation {
    pub ranks: u32,
    /// Fractions of a turn, in units of 2^-32.
    start: u32,
    step: u32,
}

impl Rotation {
    pub fn new(ranks: u32, key: u64) -> Self {
        const GOLDEN_TURN: u64 = 0x9e37_79b9;
        let slot = (1 << 32) / u64::from(ranks).next_power_of_two();
        Self { ranks, start: key as u32, step: (((GOLDEN_TURN / slot) | 1) * slot) as u32 }
    }

    /// How many places `rank` comes after the leader of `vector`, round the ring.
    #[inline(always)]
    pub fn position(self, vector: u64, rank: u32) -> u32 {
        let turn = (vector as u32).wrapping_mul(self.step).wrapping_add(self.start);
        let leader = (widening_mul(turn, self.ranks) >> 32) as u32;
        let ahead = rank.wrapping_sub(leader);
        ahead.min(ahead.wrapping_add(self.ranks))
    }
}
