//! The parameters of fill and verify.

use verifiable::recipe::{Recipe, Stream};
use verifiable::{Content, Pattern, Source, VECTOR_BYTES};

use crate::THREADS;

/// The vectors of one tile that each thread takes. Verify has them all in flight at once.
pub(crate) const DEPTH: usize = 4;
/// A block works on one tile at a time. Each span starts a new one.
pub(crate) const TILE_BYTES: u64 = (THREADS as usize * DEPTH * VECTOR_BYTES) as u64;
/// Several waves of blocks, and a whole number of them at the usual occupancies.
const BLOCKS_PER_MULTIPROCESSOR: u64 = 48;

/// A stretch of device memory and what it holds. It has no padding.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Span {
    pub(crate) address: u64,
    elements: u64,
    // The content, flattened because an enum would bring padding.
    first: u64,
    rank: u32,
    role: Role,
    inverted: u16,
    // Worked out by `Job::new`.
    pub(crate) bytes: u64,
    /// The number of tiles in this span and all before it.
    pub(crate) end_tile: u64,
    pub(crate) stream: Stream,
}

#[derive(Clone, Copy, Debug)]
#[repr(u16)]
enum Role {
    Input,
    Reduced,
    Payload,
}

impl Span {
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn new(address: u64, elements: u64, content: &Content) -> Self {
        let (role, rank) = match content.source {
            Source::Input { rank } => (Role::Input, rank),
            Source::Reduced => (Role::Reduced, 0),
            Source::Payload { rank } => (Role::Payload, rank),
        };
        let (first, inverted) = (content.first, content.inverted.into());
        let stream = Stream::default();
        Self { address, elements, first, rank, role, inverted, bytes: 0, end_tile: 0, stream }
    }

    fn content(&self) -> Content {
        let source = match self.role {
            Role::Input => Source::Input { rank: self.rank },
            Role::Reduced => Source::Reduced,
            Role::Payload => Source::Payload { rank: self.rank },
        };
        Content { source, first: self.first, inverted: self.inverted != 0 }
    }

    #[inline(always)]
    pub(crate) fn tiles(&self) -> u64 {
        self.bytes.div_ceil(TILE_BYTES)
    }
}

/// The one parameter of fill and verify, passed by value.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    pub(crate) recipe: Recipe,
    pub(crate) table_address: u64,
    pub(crate) counter_address: u64,
    pub(crate) spans: u64,
    pub(crate) tiles: u64,
    blocks: u64,
}

impl Job {
    /// Completes `spans` for this pattern. The caller then copies them to `table_address`, which
    /// like `counter_address` is device memory aligned to 8 bytes.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn new(
        pattern: &Pattern,
        spans: &mut [Span],
        table_address: u64,
        counter_address: u64,
        multiprocessors: u32,
    ) -> Self {
        let recipe = Recipe::new(pattern);
        let mut tiles = 0;
        for span in spans.iter_mut() {
            span.bytes = span.elements * pattern.encoding.datatype.bytes() as u64;
            if span.bytes > 0 {
                span.stream = recipe.stream(&span.content());
            }
            tiles += span.tiles();
            span.end_tile = tiles;
        }
        let blocks = tiles.min(u64::from(multiprocessors.max(1)) * BLOCKS_PER_MULTIPROCESSOR);
        Self { recipe, table_address, counter_address, spans: spans.len() as u64, tiles, blocks }
    }

    /// The size of the one-dimensional grid. With 0 there is nothing to launch.
    #[inline(always)]
    pub fn blocks(&self) -> u32 {
        self.blocks as u32
    }
}
