//! What each kind of fault does to a rank.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::Result;
use itertools::Itertools;
use records::failure::usage;
use verifiable::plain::Arithmetic;
use verifiable::{Content, Op, Pattern, Source};

use super::{Injection, Kind};
use crate::backend::{Layout, Rank, Role, Span, Step, Work, intercept};

/// Tells afterwards whether a fault acted.
pub struct Proof {
    injection: Injection,
    acted: Arc<AtomicBool>,
}

impl Proof {
    pub fn require(&self) -> Result<()> {
        let why = "the rank sends or receives nothing that it could spoil; choose another rank, or a larger size";
        if self.acted.load(Ordering::Relaxed) {
            Ok(())
        } else {
            Err(usage(format!("--inject {} never acted: {why}", self.injection)))
        }
    }
}

pub fn wrap(rank: Box<dyn Rank>, injection: Injection) -> (Box<dyn Rank>, Proof) {
    let acted = Arc::new(AtomicBool::new(false));
    let proof = Proof { injection, acted: acted.clone() };
    let mut operations = 0;
    let rank = intercept(rank, move |rank, work| {
        let begins_operation =
            matches!(work, Work::Step(Step { is_first: true, .. }) | Work::Replay);
        operations += u64::from(begins_operation);
        let has_acted = match (injection.kind, work) {
            (Kind::Slow, _) if begins_operation => injection.delay.map(thread::sleep).is_some(),
            // The first operation goes through, so that the ranks are truly connected.
            (Kind::Hang, _) if operations > 1 => crate::supervisor::Supervisor::await_the_end(),
            (Kind::Exit, _) if operations > 1 => signal_hook::low_level::exit(1),
            (Kind::Drop, Work::Fill(layout)) => {
                rank.submit(work)?;
                return erase_inputs(rank, layout)
                    .map(|erased| _ = acted.fetch_or(erased, Ordering::Relaxed));
            }
            // The contribution is lost on its way, not in the send buffer.
            (Kind::Drop, Work::Verify(layout)) => {
                refill(rank, layout, layout.pattern, layout.spans_of(Role::Input).copied())
                    .map(|_| false)?
            }
            (Kind::Flip, Work::Verify(layout)) => flip(rank, layout)?,
            (Kind::Stale, Work::Verify(layout)) => {
                let previous =
                    Pattern { seed: layout.pattern.seed.wrapping_sub(1), ..layout.pattern };
                refill(rank, layout, previous, layout.spans_of(Role::Output).copied())?
            }
            (Kind::Swap, Work::Verify(layout)) => {
                refill(rank, layout, layout.pattern, swapped(layout))?
            }
            (Kind::Overrun, Work::Verify(layout)) => overrun(rank, layout)?,
            _ => false,
        };
        acted.fetch_or(has_acted, Ordering::Relaxed);
        rank.submit(work)
    });
    (rank, proof)
}

fn refill(
    rank: &mut dyn Rank,
    layout: &Layout,
    pattern: Pattern,
    spans: impl IntoIterator<Item = Span>,
) -> Result<bool> {
    let spans = spans.into_iter().collect_vec();
    let has_spans = !spans.is_empty();
    rank.submit(&Work::Fill(Arc::new(Layout { pattern, spans, block: layout.block })))?;
    Ok(has_spans)
}

fn erase_inputs(rank: &mut dyn Rank, layout: &Layout) -> Result<bool> {
    const PIECE: usize = 1 << 20;
    let Pattern { encoding, op, ranks, .. } = layout.pattern;
    for span in layout.spans_of(Role::Input) {
        let nothing = match span.content.source {
            Source::Input { .. } => Arithmetic { encoding, op, ranks }.identity(),
            _ => 0,
        };
        let width = encoding.datatype.bytes();
        let piece = nothing.to_le_bytes()[..width].repeat(PIECE.min(span.bytes) / width);
        for done in (0..span.bytes).step_by(PIECE) {
            rank.write(span.at + done, &piece[..PIECE.min(span.bytes - done)])?;
        }
    }
    Ok(layout.spans_of(Role::Input).next().is_some())
}

fn alter(rank: &mut dyn Rank, span: &Span, offset: usize, bytes: usize, mask: u8) -> Result<bool> {
    let mut data = vec![0; bytes];
    rank.read(span.at + offset, &mut data)?;
    data.iter_mut().for_each(|byte| *byte ^= mask);
    rank.write(span.at + offset, &data).map(|()| true)
}

fn flip(rank: &mut dyn Rank, layout: &Layout) -> Result<bool> {
    let mut random = fastrand::Rng::with_seed(layout.pattern.seed);
    let outputs = layout.spans_of(Role::Output).collect_vec();
    let Some(span) = random.choice(outputs) else { return Ok(false) };
    let datatype = layout.pattern.encoding.datatype;
    // The lowest bits of a floating average lie within its tolerance.
    let lowest = if datatype.is_float() && layout.pattern.op == Op::Avg { 2 } else { 0 };
    let (element, bit) =
        (random.usize(..span.bytes / datatype.bytes()), random.usize(lowest..8 * datatype.bytes()));
    alter(rank, span, element * datatype.bytes() + bit / 8, 1, 1 << (bit % 8))
}

fn overrun(rank: &mut dyn Rank, layout: &Layout) -> Result<bool> {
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
            vec![
                holding(whole, whole.content.first + elements),
                holding(Span { at: whole.at + block, ..whole }, whole.content.first),
            ]
        }
        [own] if own.bytes == block => vec![holding(
            own,
            (own.content.first + elements) % (elements * u64::from(pattern.ranks)),
        )],
        _ => Vec::new(),
    }
}
