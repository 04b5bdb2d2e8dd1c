use super::{Construction, Draw, Seat};
use crate::format::{Exponents, Format};
use crate::{Op, Pattern, lanes::Lanes};

/// Floating `sum`, `avg` and `mulsum`: the leader holds most of the result, its followers the
/// remainder, and any further ranks zero.
///
/// Every value is some random bits plus a floor, so no number is ever converted or normalised.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct FloatSum {
    /// The random bits of the result and of the leader.
    varying: u64,
    /// Those among them that followers have too: the sign and the exponent.
    scale: u64,
    result_floor: u64,
    leader_floor: u64,
    follower_floor: u64,
    /// The sign bit, if followers pull the other way.
    opposition: u64,
    /// The mantissa bits in which neighbouring followers trade.
    jitter: u64,
    /// Taken off the exponent on odd ranks.
    halving: u64,
    followers: u32,
    /// How many representable values a result may be from the expected one.
    pub(crate) tolerance: u32,
}

impl FloatSum {
    pub(super) fn new(pattern: &Pattern, lanes: Lanes, format: Format) -> Self {
        let ranks = pattern.ranks;
        let shares = |gain| Self::shares(lanes, format, ranks, gain);
        let sum = || shares(0).expect("every format has more exponents than mantissa bits");
        match pattern.op {
            Op::Avg => (ranks.is_power_of_two().then(|| shares(ranks.ilog2())).flatten())
                .unwrap_or_else(|| Self::rounded_average(lanes, format, ranks)),
            Op::MulSum => Self { halving: lanes.splat(format.power(1)), ..sum() },
            _ => sum(),
        }
    }

    /// Inputs that add up to the result times `2^gain`, if the exponent has room for that.
    ///
    /// All have one sign and are whole multiples of the result's last place, so every partial
    /// sum is exact. The leader leaves the top bit of its mantissa clear for the followers.
    fn shares(lanes: Lanes, format: Format, ranks: u32, gain: u32) -> Option<Self> {
        let mantissa_bits = format.mantissa_bits;
        let exponents =
            format.exponents(mantissa_bits + 2, format.max_exponent.checked_sub(gain)?)?;
        let room = 1u64 << (mantissa_bits - 1);
        let followers = u64::from(ranks - 1).min(room);
        // In last places of the result: the middle of the binade that starts at 2^bits.
        let mean_share = |bits: u32| (3u64 << bits) / 2;
        let share_bits =
            (0..mantissa_bits).rfind(|&bits| mean_share(bits) <= room / followers.max(1))?;
        let drop = mantissa_bits - share_bits;
        let mean =
            format.power(exponents.lowest + gain - drop - 1) + (mean_share(share_bits) << drop);
        let scale = Self::scale(lanes, format, exponents);
        Some(Self {
            varying: scale | lanes.splat(room - 1),
            scale,
            result_floor: lanes
                .splat(format.power(exponents.lowest) + followers * mean_share(share_bits)),
            leader_floor: lanes.splat(format.power(exponents.lowest + gain)),
            follower_floor: lanes.splat(mean),
            jitter: lanes.splat((room - 1) >> drop << drop),
            followers: followers as u32,
            ..Self::default()
        })
    }

    /// An average whose `1 / ranks` the library has to round. The leader holds `2x` and one
    /// follower `-x`, with `x` a power of two, so that this is the only rounding.
    fn rounded_average(lanes: Lanes, format: Format, ranks: u32) -> Self {
        const E4M3_TOP: Exponents = Exponents { lowest: 15, count: 1 };
        let loss = ranks.next_power_of_two().ilog2();
        // Only e4m3 runs out of exponents. Its leader then holds the largest power of two, alone.
        let (exponents, followers) = (format.exponents(loss + 1, format.max_exponent - 1))
            .map_or((E4M3_TOP, 0), |exponents| (exponents, 1));
        // A subnormal result loses digits instead.
        let loss = loss.min(exponents.lowest - 1);
        let twice_significand = (2u128 << (format.mantissa_bits + loss)) / u128::from(ranks);
        let significand = twice_significand.div_ceil(2) as u64;
        let scale = Self::scale(lanes, format, exponents);
        Self {
            varying: scale,
            scale,
            result_floor: lanes.splat(format.power(exponents.lowest - loss - 1) + significand),
            leader_floor: lanes.splat(format.power(exponents.lowest + followers)),
            follower_floor: lanes.splat(format.power(exponents.lowest)),
            opposition: lanes.top,
            followers,
            // Zero and twice the result must never pass.
            tolerance: significand.saturating_sub(1).min(2) as u32,
            ..Self::default()
        }
    }

    fn scale(lanes: Lanes, format: Format, exponents: Exponents) -> u64 {
        lanes.top | lanes.splat(format.power(exponents.count - 1))
    }
}

impl Construction for FloatSum {
    #[inline(always)]
    fn reduced(&self, result: u64) -> u64 {
        (result & self.varying) + self.result_floor
    }

    #[inline(always)]
    fn input(&self, seat: Seat, draw: Draw) -> u64 {
        let halving = if seat.rank & 1 == 1 { self.halving } else { 0 };
        // Masks, because a choice between two fields would become a gather in SIMD code.
        let leads = if seat.position == 0 { !0 } else { 0 };
        let varying = self.scale | (self.varying & leads);
        let opposition = self.opposition & !leads;
        let floor =
            self.follower_floor - halving + ((self.leader_floor - self.follower_floor) & leads);
        let (previous, next) = draw.links_among(self.followers, seat, self.jitter);
        let share = ((draw.result & varying) ^ opposition) + floor + next - previous;
        if seat.position <= self.followers { share } else { 0 }
    }
}
