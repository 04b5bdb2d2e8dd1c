//! Fill and verify: which thread handles which vector of which span.

use verifiable::construction::Construction;
use verifiable::recipe::Vector;

use crate::job::{DEPTH, TILE_BYTES};
use crate::machine::{Machine, VECTOR, join, split};
use crate::{Job, Span, THREADS};

/// The distance between a thread's vectors in a tile. Neighbouring threads take neighbouring ones.
const STRIDE: u64 = THREADS as u64;
const TILE_VECTORS: u64 = TILE_BYTES / VECTOR;

pub(crate) struct Walk<'a, C, M> {
    pub job: &'a Job,
    pub spans: &'a [Span],
    pub construction: C,
    pub machine: M,
}

impl<C: Construction, M: Machine> Walk<'_, C, M> {
    #[inline(always)]
    pub fn fill(&self) {
        self.for_each_tile(
            #[inline(always)]
            |span, start| {
                for offset in Self::offsets(span, start) {
                    self.store(span, offset, self.expected(span, offset));
                }
            },
        );
    }

    /// The number of wrong elements among this thread's.
    #[inline(always)]
    pub fn verify(&self) -> u64 {
        let mut wrong = 0;
        self.for_each_tile(
            #[inline(always)]
            |span, start| {
                if self.is_whole_and_equal(span, start) {
                    return;
                }
                for offset in Self::offsets(span, start) {
                    let expected = self.expected(span, offset);
                    let found = self.load(span, offset, expected);
                    wrong += u64::from(self.job.recipe.count_wrong(&span.stream, expected, found));
                }
            },
        );
        wrong
    }

    /// Visits this block's tiles, with the offset of this thread's first vector. Offsets count
    /// vectors from the start of the span.
    #[inline(always)]
    fn for_each_tile(&self, mut visit: impl FnMut(&Span, u64)) {
        let mut tile = u64::from(self.machine.block());
        while tile < self.job.tiles {
            let index = self.spans.partition_point(|span| span.end_tile <= tile);
            let Some(&span) = self.spans.get(index) else { return };
            let first_tile = span.end_tile - span.tiles();
            while tile < span.end_tile {
                let start = (tile - first_tile) * TILE_VECTORS;
                visit(&span, start + u64::from(self.machine.thread()));
                tile += u64::from(self.machine.blocks());
            }
        }
    }

    /// This thread's vectors in one tile.
    #[inline(always)]
    fn offsets(span: &Span, start: u64) -> impl Iterator<Item = u64> {
        let (mut offset, end) = (start, span.bytes.div_ceil(VECTOR).min(start + TILE_VECTORS));
        core::iter::from_fn(move || {
            let current = offset;
            offset += STRIDE;
            (current < end).then_some(current)
        })
    }

    #[inline(always)]
    fn expected(&self, span: &Span, offset: u64) -> Vector {
        self.job.recipe.vector(&self.construction, &span.stream, offset)
    }

    /// The usual case of verify, which issues all its loads first and counts nothing.
    #[inline(always)]
    fn is_whole_and_equal(&self, span: &Span, start: u64) -> bool {
        let offset = |step: usize| start + step as u64 * STRIDE;
        if !Self::is_whole(span, offset(DEPTH - 1)) {
            return false;
        }
        let found: [Vector; DEPTH] = core::array::from_fn(|step| {
            self.machine.load(span.address + offset(step) * VECTOR, VECTOR)
        });
        let mut differences = 0;
        for (step, found) in found.iter().enumerate() {
            let expected = self.expected(span, offset(step));
            differences |= (expected[0] ^ found[0]) | (expected[1] ^ found[1]);
        }
        differences == 0
    }

    /// Whether one instruction can move the vector at `offset`.
    #[inline(always)]
    fn is_whole(span: &Span, offset: u64) -> bool {
        offset < if span.address.is_multiple_of(VECTOR) { span.bytes / VECTOR } else { 0 }
    }

    /// For any other vector: its bytes within the span, and the size of the pieces to move.
    #[inline(always)]
    fn pieces(span: &Span, offset: u64) -> (u64, u64) {
        let length = VECTOR.min(span.bytes - offset * VECTOR);
        (length, if (span.address | length).is_multiple_of(4) { 4 } else { 1 })
    }

    #[inline(always)]
    fn store(&self, span: &Span, offset: u64, vector: Vector) {
        let mut address = span.address + offset * VECTOR;
        if Self::is_whole(span, offset) {
            return self.machine.store(address, VECTOR, vector);
        }
        let (length, piece) = Self::pieces(span, offset);
        let (end, mut rest) = (address + length, join(vector));
        while address < end {
            self.machine.store(address, piece, split(rest));
            rest >>= 8 * piece;
            address += piece;
        }
    }

    /// The vector at `offset`, with `filler`'s bytes past the end of the span.
    #[inline(always)]
    fn load(&self, span: &Span, offset: u64, filler: Vector) -> Vector {
        let address = span.address + offset * VECTOR;
        if Self::is_whole(span, offset) {
            return self.machine.load(address, VECTOR);
        }
        let (mut length, piece) = Self::pieces(span, offset);
        let mut bits = join(filler).wrapping_shr(8 * length as u32);
        while length > 0 {
            length -= piece;
            bits = bits << (8 * piece) | join(self.machine.load(address + length, piece));
        }
        split(bits)
    }
}

#[cfg(test)]
mod tests;
