//! Reading a failed buffer back, piece by piece, to find its wrong elements.

use anyhow::Result;
use backend::{Layout, Role, Span};
use collectives::Address;
use verifiable::{Content, Pattern, Source, VECTOR_BYTES, cpu};

const PIECE: usize = 4 << 20;
const SAMPLE: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// In the span's source.
    pub index: u64,
    pub expected: u64,
    pub found: u64,
}

/// The wrong elements in the spans of one role.
pub struct Damage {
    pub wrong: u64,
    pub first: Address,
    pub last: Address,
    /// The first span with any, from which the samples come.
    pub span: Span,
    pub wrong_sample: Vec<Element>,
    /// Right elements among or beside the wrong ones. A pattern must account for these too.
    pub right_sample: Vec<Element>,
}

pub fn bits(element: &[u8]) -> u64 {
    element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub fn element_at(pattern: &Pattern, source: Source, index: u64) -> u64 {
    let (width, mut vector) = (pattern.encoding.datatype.bytes(), [0; VECTOR_BYTES]);
    let lane = index as usize % (VECTOR_BYTES / width);
    cpu::fill(
        pattern,
        &Content { source, first: index - lane as u64, inverted: false },
        &mut vector,
    );
    bits(&vector[lane * width..][..width])
}

/// A piece of a span that holds wrong elements.
struct Piece {
    span: Span,
    offset: usize,
    found: Vec<u8>,
}

impl Piece {
    fn content(span: &Span, offset: usize, pattern: &Pattern) -> Content {
        Content {
            first: span.content.first + (offset / pattern.encoding.datatype.bytes()) as u64,
            ..span.content
        }
    }

    /// Each element, and whether it is wrong.
    fn elements(&self, pattern: &Pattern) -> Vec<(Element, bool)> {
        let (content, width) =
            (Self::content(&self.span, self.offset, pattern), pattern.encoding.datatype.bytes());
        let mut expected = vec![0; self.found.len()];
        cpu::fill(pattern, &content, &mut expected);
        let pairs = expected.chunks(width).map(bits).zip(self.found.chunks(width).map(bits));
        let judge = |(index, (expected, found))| {
            (Element { index, expected, found }, !pattern.accepts(content.source, expected, found))
        };
        (content.first..).zip(pairs).map(judge).collect()
    }

    fn address(&self, element: usize, pattern: &Pattern) -> Address {
        self.span.at + self.offset + element * pattern.encoding.datatype.bytes()
    }
}

pub fn find(
    layout: &Layout,
    role: Role,
    read: &mut impl FnMut(Address, &mut [u8]) -> Result<()>,
) -> Result<Option<Damage>> {
    let pattern = &layout.pattern;
    let (mut wrong, mut first, mut last) = (0, None, None);
    for &span in layout.spans_of(role) {
        for offset in (0..span.bytes).step_by(PIECE) {
            let mut found = vec![0; PIECE.min(span.bytes - offset)];
            read(span.at + offset, &mut found)?;
            let here = cpu::count_wrong(pattern, &Piece::content(&span, offset, pattern), &found);
            if here > 0 {
                wrong += here;
                *(if first.is_none() { &mut first } else { &mut last }) =
                    Some(Piece { span, offset, found });
            }
        }
    }
    let Some(first) = first else { return Ok(None) };
    let (last, elements) = (last.as_ref().unwrap_or(&first), first.elements(pattern));
    let positions: Vec<_> =
        (0..elements.len()).filter(|&position| elements[position].1).take(SAMPLE).collect();
    let (start, end) = (positions[0], positions[positions.len() - 1]);
    // A long run may end anywhere, but a few wrong elements prove little unless their neighbours agree.
    let around = if positions.len() >= 16 {
        start..end
    } else {
        start.saturating_sub(SAMPLE)..elements.len().min(end + SAMPLE)
    };
    let final_position = last
        .elements(pattern)
        .iter()
        .rposition(|&(_, is_wrong)| is_wrong)
        .expect("the piece has one");
    Ok(Some(Damage {
        wrong,
        first: first.address(start, pattern),
        last: last.address(final_position, pattern),
        span: first.span,
        wrong_sample: positions.iter().map(|&position| elements[position].0).collect(),
        right_sample: elements[around]
            .iter()
            .filter(|(_, is_wrong)| !is_wrong)
            .map(|&(element, _)| element)
            .take(2 * SAMPLE)
            .collect(),
    }))
}
