//! Reading a failed buffer back, piece by piece, to find its wrong elements.

use anyhow::Result;
use backend::{Layout, Role, Span};
use collectives::Address;
use verifiable::{Content, Pattern, Source, VECTOR_BYTES, cpu};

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
    let width = pattern.encoding.datatype.bytes();
    let lane = index as usize % (VECTOR_BYTES / width);
    let content = Content { source, first: index - lane as u64, inverted: false };
    let mut vector = [0; VECTOR_BYTES];
    cpu::fill(pattern, &content, &mut vector);
    bits(&vector[lane * width..][..width])
}

/// A piece of a span that holds wrong elements.
struct Piece {
    whole: Span,
    part: Span,
    found: Vec<u8>,
}

impl Piece {
    /// Its wrong elements and its right ones, each in order.
    fn elements(&self, pattern: &Pattern) -> (Vec<Element>, Vec<Element>) {
        let content = self.part.content;
        let width = pattern.encoding.datatype.bytes();
        let mut expected = vec![0; self.found.len()];
        cpu::fill(pattern, &content, &mut expected);
        let pairs = expected.chunks(width).map(bits).zip(self.found.chunks(width).map(bits));
        let element = |(index, (expected, found))| Element { index, expected, found };
        let elements = (content.first..).zip(pairs).map(element);
        elements.partition(|it| !pattern.accepts(content.source, it.expected, it.found))
    }
}

impl Element {
    /// Where it lies, given a span that holds it.
    pub fn address(&self, span: &Span, pattern: &Pattern) -> Address {
        span.at + (self.index - span.content.first) as usize * pattern.encoding.datatype.bytes()
    }
}

pub fn find(
    layout: &Layout,
    role: Role,
    read: &mut impl FnMut(Address, &mut [u8]) -> Result<()>,
) -> Result<Option<Damage>> {
    let pattern = &layout.pattern;
    let (mut wrong, mut first, mut last) = (0, None, None);
    for &whole in layout.spans_of(role) {
        for part in layout.pieces(whole) {
            let mut found = vec![0; part.bytes];
            read(part.at, &mut found)?;
            let here = cpu::count_wrong(pattern, &part.content, &found);
            if here > 0 {
                wrong += here;
                let kept = if first.is_none() { &mut first } else { &mut last };
                *kept = Some(Piece { whole, part, found });
            }
        }
    }
    let Some(first) = first else { return Ok(None) };
    let last = last.as_ref().unwrap_or(&first);
    let last_wrong = last.elements(pattern).0.pop().expect("the piece has one");
    let (mut wrong_sample, mut right_sample) = first.elements(pattern);
    wrong_sample.truncate(SAMPLE);
    let (start, end) = (wrong_sample[0].index, wrong_sample[wrong_sample.len() - 1].index);
    // A long run may end anywhere, but a few wrong elements prove little unless their neighbours agree.
    let margin = if wrong_sample.len() >= 16 { 0 } else { SAMPLE as u64 };
    right_sample.retain(|it| (start.saturating_sub(margin)..end + margin).contains(&it.index));
    right_sample.truncate(2 * SAMPLE);
    Ok(Some(Damage {
        wrong,
        first: wrong_sample[0].address(&first.whole, pattern),
        last: last_wrong.address(&last.whole, pattern),
        span: first.whole,
        wrong_sample,
        right_sample,
    }))
}
