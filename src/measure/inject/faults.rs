//! What each kind of fault does to a rank.

use std::sync::Arc;
use std::thread;

use anyhow::Result;
use backend::{Layout, Role, Span};
use control::watchdog::Watchdog;
use itertools::Itertools;
use records::failure::usage;
use verifiable::plain::Arithmetic;
use verifiable::{Content, Op, Pattern, Source};

use super::{Injection, Kind};
use crate::measure::Rank;

/// An injection, at work in one rank of one communicator.
pub struct Fault {
    injection: Injection,
    operations: u64,
    has_acted: bool,
}

impl Fault {
    pub fn new(injection: Injection) -> Self {
        Self { injection, operations: 0, has_acted: false }
    }

    pub fn before_operation(&mut self) {
        self.operations += 1;
        match (self.injection.kind, self.injection.delay) {
            (Kind::Slow, Some(delay)) => {
                thread::sleep(delay);
                self.has_acted = true;
            }
            // The first operation goes through, so that the ranks are truly connected.
            (Kind::Hang, _) if self.operations > 1 => Watchdog::await_the_end(),
            (Kind::Exit, _) if self.operations > 1 => signal_hook::low_level::exit(1),
            _ => {}
        }
    }

    pub fn after_fill(&mut self, rank: &mut Rank, layout: &Layout) -> Result<()> {
        self.has_acted |= self.injection.kind == Kind::Drop && erase_inputs(rank, layout)?;
        Ok(())
    }

    pub fn before_verify(&mut self, rank: &mut Rank, layout: &Layout) -> Result<()> {
        let (pattern, spans_of) = (layout.pattern, |role| layout.spans_of(role).copied());
        let previous = Pattern { seed: pattern.seed.wrapping_sub(1), ..pattern };
        self.has_acted |= match self.injection.kind {
            // The contribution is lost on its way, not in the send buffer.
            Kind::Drop => refill(rank, layout, pattern, spans_of(Role::Input))?,
            Kind::Flip => flip(rank, layout)?,
            Kind::Stale => refill(rank, layout, previous, spans_of(Role::Output))?,
            Kind::Swap => refill(rank, layout, pattern, swapped(layout))?,
            Kind::Overrun => overrun(rank, layout)?,
            Kind::Hang | Kind::Exit | Kind::Slow => false,
        };
        Ok(())
    }

    pub fn require_acted(&self) -> Result<()> {
        if self.has_acted {
            return Ok(());
        }
        let why = "the rank sends or receives nothing that it could spoil; choose another rank, or a larger size";
        Err(usage(format!("--inject {} never acted: {why}", self.injection)))
    }
}

fn refill(
    rank: &mut Rank,
    layout: &Layout,
    pattern: Pattern,
    spans: impl IntoIterator<Item = Span>,
) -> Result<bool> {
    let spans = spans.into_iter().collect_vec();
    let has_spans = !spans.is_empty();
    rank.stream.fill(&rank.buffers, &Arc::new(Layout { pattern, spans, block: layout.block }))?;
    Ok(has_spans)
}

fn erase_inputs(rank: &mut Rank, layout: &Layout) -> Result<bool> {
    let Pattern { encoding, op, ranks, .. } = layout.pattern;
    let width = encoding.datatype.bytes();
    for piece in layout.spans_of(Role::Input).flat_map(|&span| layout.pieces(span)) {
        let nothing = match piece.content.source {
            Source::Input { .. } => Arithmetic { encoding, op, ranks }.identity(),
            _ => 0,
        };
        let data = nothing.to_le_bytes()[..width].repeat(piece.bytes / width);
        rank.stream.write(&rank.buffers, piece.at, &data)?;
    }
    Ok(layout.spans_of(Role::Input).next().is_some())
}

fn alter(rank: &mut Rank, span: &Span, offset: usize, bytes: usize, mask: u8) -> Result<bool> {
    let mut data = vec![0; bytes];
    rank.stream.read(&rank.buffers, span.at + offset, &mut data)?;
    data.iter_mut().for_each(|byte| *byte ^= mask);
    rank.stream.write(&rank.buffers, span.at + offset, &data).map(|()| true)
}

fn flip(rank: &mut Rank, layout: &Layout) -> Result<bool> {
    let mut random = fastrand::Rng::with_seed(layout.pattern.seed);
    let outputs = layout.spans_of(Role::Output).collect_vec();
    let Some(span) = random.choice(outputs) else { return Ok(false) };
    let datatype = layout.pattern.encoding.datatype;
    // The lowest bits of a floating average lie within its tolerance.
    let lowest = if datatype.is_float() && layout.pattern.op == Op::Avg { 2 } else { 0 };
    let element = random.usize(..span.bytes / datatype.bytes());
    let bit = random.usize(lowest..8 * datatype.bytes());
    alter(rank, span, element * datatype.bytes() + bit / 8, 1, 1 << (bit % 8))
}

fn overrun(rank: &mut Rank, layout: &Layout) -> Result<bool> {
    let after_output = |guard: &&Span| {
        layout.spans_of(Role::Output).any(|output| output.at + output.bytes == guard.at)
    };
    let guards = layout.spans_of(Role::Guard).collect_vec();
    let guard = guards.into_iter().find_or_last(after_output).expect("every buffer has guards");
    alter(rank, guard, 0, verifiable::VECTOR_BYTES, 0xff)
}

/// The rank's outputs with two blocks exchanged; or, if it has only one block, the next rank's.
fn swapped(layout: &Layout) -> Vec<Span> {
    let Layout { block, pattern, .. } = *layout;
    let elements = (block / pattern.encoding.datatype.bytes()) as u64;
    let holding = |span: Span, first| Span {
        bytes: block,
        content: Content { first, ..span.content },
        ..span
    };
    match layout.spans_of(Role::Output).copied().collect_vec()[..] {
        [a, b, ..] => vec![Span { content: b.content, ..a }, Span { content: a.content, ..b }],
        [_] if block == 0 || pattern.ranks == 1 => Vec::new(),
        [whole] if whole.bytes >= 2 * block => {
            let first = whole.content.first;
            let second_block = Span { at: whole.at + block, ..whole };
            vec![holding(whole, first + elements), holding(second_block, first)]
        }
        [own] if own.bytes == block => {
            let all_elements = elements * u64::from(pattern.ranks);
            vec![holding(own, (own.content.first + elements) % all_elements)]
        }
        _ => Vec::new(),
    }
}
