//! A pattern and a content with their constants worked out: all that the inner loops read.

use crate::construction::{Construction, Draw, Method, Seat};
use crate::noise::{Noise, Purpose, key};
use crate::{Content, Pattern, Source, VECTOR_BYTES, lanes::Lanes, rotation::Rotation};

/// [`VECTOR_BYTES`] bytes of elements, as little-endian words.
pub type Vector = [u64; 2];

const RESULT_SALT: u64 = 0;

/// The constants of a [`Pattern`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Recipe {
    pub method: Method,
    lanes: Lanes,
    rotation: Rotation,
    seed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Kind {
    Input,
    Reduced,
    #[default]
    Payload,
}

/// The constants of a [`Content`]. It has no padding.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Stream {
    pub kind: Kind,
    rank: u32,
    first_vector: u64,
    inversion: u64,
    tolerance: u64,
    key: u64,
    previous_salt: u64,
    next_salt: u64,
}

impl Recipe {
    /// Panics if the pattern has no ranks.
    pub fn new(pattern: &Pattern) -> Self {
        assert!(pattern.ranks > 0, "a pattern needs at least one rank");
        Self {
            method: Method::new(pattern),
            lanes: Lanes::new(pattern.encoding.datatype.bytes()),
            rotation: Rotation::new(pattern.ranks, key(pattern.seed, Purpose::Rotation, 0)),
            seed: pattern.seed,
        }
    }

    /// Panics if the content does not start a vector, or is the input of a rank outside the job.
    pub fn stream(&self, content: &Content) -> Stream {
        let per_vector = 8 * VECTOR_BYTES as u64 / u64::from(self.lanes.bits);
        assert!(content.first.is_multiple_of(per_vector), "{content:?} does not start a vector");
        let stream = Stream {
            first_vector: content.first / per_vector,
            inversion: if content.inverted { !0 } else { 0 },
            key: key(self.seed, Purpose::Result, 0),
            ..Stream::default()
        };
        match content.source {
            Source::Payload { rank } => Stream {
                kind: Kind::Payload,
                key: key(self.seed, Purpose::Payload, rank),
                ..stream
            },
            Source::Reduced => {
                let tolerance = match self.method {
                    Method::FloatSum(sum) if !content.inverted => sum.tolerance.into(),
                    _ => 0,
                };
                Stream { kind: Kind::Reduced, tolerance: self.lanes.splat(tolerance), ..stream }
            }
            Source::Input { rank } => {
                let ranks = self.rotation.ranks;
                assert!(rank < ranks, "{content:?} is not among {ranks} ranks");
                let salt = |link| match (link, self.method) {
                    (0, Method::IntegerSum(_)) => RESULT_SALT,
                    _ => key(self.seed, Purpose::Link, link),
                };
                let (previous_salt, next_salt) = (salt(rank), salt((rank + 1) % ranks));
                Stream { kind: Kind::Input, rank, previous_salt, next_salt, ..stream }
            }
        }
    }

    /// The vector that lies `offset` vectors into `stream`.
    ///
    /// `construction` is the one in [`Self::method`], unwrapped outside the caller's loop.
    #[inline(always)]
    pub fn vector(&self, construction: &impl Construction, stream: &Stream, offset: u64) -> Vector {
        let index = stream.first_vector.wrapping_add(offset);
        let noise = Noise::at(index, stream.key);
        let drawn = noise.draw(RESULT_SALT);
        let [low, high] = match stream.kind {
            Kind::Payload => drawn,
            Kind::Reduced => [construction.reduced(drawn[0]), construction.reduced(drawn[1])],
            Kind::Input => {
                let position = self.rotation.position(index, stream.rank);
                let seat = Seat { rank: stream.rank, ranks: self.rotation.ranks, position };
                let (previous, next) =
                    (noise.draw(stream.previous_salt), noise.draw(stream.next_salt));
                let low = Draw { result: drawn[0], previous: previous[0], next: next[0] };
                let high = Draw { result: drawn[1], previous: previous[1], next: next[1] };
                [construction.input(seat, low), construction.input(seat, high)]
            }
        };
        [low ^ stream.inversion, high ^ stream.inversion]
    }

    /// The number of elements of `found` that cannot pass for those of `expected`.
    #[inline(always)]
    pub fn count_wrong(&self, stream: &Stream, expected: Vector, found: Vector) -> u32 {
        let low = self.lanes.beyond(expected[0], found[0], stream.tolerance);
        let high = self.lanes.beyond(expected[1], found[1], stream.tolerance);
        (low | high >> 1).count_ones()
    }
}

impl Pattern {
    /// Whether `found_bits` passes for an element of `source` that should be `expected_bits`.
    pub fn accepts(&self, source: Source, expected_bits: u64, found_bits: u64) -> bool {
        let recipe = Recipe::new(self);
        let stream = recipe.stream(&Content { source, first: 0, inverted: false });
        let wrong = recipe.lanes.beyond(expected_bits, found_bits, stream.tolerance);
        (wrong >> (recipe.lanes.bits - 1)) & 1 == 0
    }
}
