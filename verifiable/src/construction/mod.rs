//! The ways to split a random result among the ranks so that any order of reduction restores it.
//!
//! Each works on one 64-bit word of elements, without branches. `docs/data.md` gives the reasoning.

mod extreme;
mod float_product;
mod float_sum;
mod integer_product;
mod integer_sum;

pub use extreme::Extreme;
pub use float_product::FloatProduct;
pub use float_sum::FloatSum;
pub use integer_product::IntegerProduct;
pub use integer_sum::IntegerSum;

use crate::Op::{Avg, Max, Min, MulSum, Prod, Sum};
use crate::{Pattern, format::Format, lanes::Lanes};

/// Where a rank stands in one vector.
#[derive(Clone, Copy)]
pub struct Seat {
    pub(crate) rank: u32,
    pub(crate) ranks: u32,
    /// 0 for the vector's leader; the others follow in rank order, round the ring.
    pub(crate) position: u32,
}

/// The random words that one rank sees.
#[derive(Clone, Copy)]
pub struct Draw {
    /// The same on every rank.
    pub(crate) result: u64,
    /// The previous rank's `next`. What one rank puts in through a link, the other takes out.
    pub(crate) previous: u64,
    pub(crate) next: u64,
}

impl Draw {
    /// The `bits` of the `previous` and `next` links, or zero for a link that does not join two
    /// of the first `followers` ranks after the leader.
    #[inline(always)]
    fn links_among(self, followers: u32, seat: Seat, bits: u64) -> (u64, u64) {
        let links = followers.saturating_sub(1);
        let bits_if_link = |from: u32| if from.wrapping_sub(1) < links { bits } else { 0 };
        (
            self.previous & bits_if_link(seat.position.wrapping_sub(1)),
            self.next & bits_if_link(seat.position),
        )
    }
}

pub trait Construction: Copy {
    /// The reduction of all inputs that drew `result`.
    fn reduced(&self, result: u64) -> u64;

    fn input(&self, seat: Seat, draw: Draw) -> u64;
}

/// The construction of one pattern, with its constants.
#[derive(Clone, Copy, Debug)]
#[repr(C, u64)]
pub enum Method {
    IntegerSum(IntegerSum),
    IntegerProduct(IntegerProduct),
    FloatSum(FloatSum),
    FloatProduct(FloatProduct),
    Extreme(Extreme),
}

/// Evaluates `$body` with `$construction` bound to a [`Method`]'s own type.
#[macro_export]
macro_rules! with_construction {
    ($method:expr, |$construction:ident| $body:expr) => {
        match $method {
            $crate::construction::Method::IntegerSum($construction) => $body,
            $crate::construction::Method::IntegerProduct($construction) => $body,
            $crate::construction::Method::FloatSum($construction) => $body,
            $crate::construction::Method::FloatProduct($construction) => $body,
            $crate::construction::Method::Extreme($construction) => $body,
        }
    };
}

impl Method {
    pub(crate) fn new(pattern: &Pattern) -> Self {
        let lanes = Lanes::new(pattern.encoding.datatype.bytes());
        match (pattern.op, Format::of(pattern.encoding)) {
            (Sum | Avg | MulSum, None) => Self::IntegerSum(IntegerSum::new(pattern, lanes)),
            (Sum | Avg | MulSum, Some(format)) => {
                Self::FloatSum(FloatSum::new(pattern, lanes, format))
            }
            (Prod, None) => Self::IntegerProduct(IntegerProduct::new(lanes)),
            (Prod, Some(format)) => Self::FloatProduct(FloatProduct::new(pattern, lanes, format)),
            (Max | Min, format) => Self::Extreme(Extreme::new(pattern, lanes, format)),
        }
    }
}
