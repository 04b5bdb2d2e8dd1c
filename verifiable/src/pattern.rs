use crate::{Encoding, Op};

/// Data is generated in vectors of this many bytes.
pub const VECTOR_BYTES: usize = 16;

/// Everything that the data of one check depends on, apart from rank and index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub encoding: Encoding,
    /// Not read by [`Source::Payload`].
    pub op: Op,
    pub ranks: u32,
    /// Successive checks use successive seeds.
    pub seed: u64,
}

/// An endless sequence of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// What a rank contributes to the reduction.
    Input { rank: u32 },
    /// The reduction of every rank's input.
    Reduced,
    /// Arbitrary bits that a rank sends unchanged. Any `rank` is valid, beyond `ranks` too.
    Payload { rank: u32 },
}

/// What a stretch of memory holds: a source from one of its elements onward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content {
    pub source: Source,
    /// The index of the first element. It starts a vector.
    pub first: u64,
    /// Every bit is flipped, so that no element can pass for the plain content.
    pub inverted: bool,
}
