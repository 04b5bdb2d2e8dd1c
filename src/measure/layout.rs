//! What a rank's buffers hold before a checked operation, and what they must hold after it.

use backend::{Layout, Role, Span};
use collectives::{Address, Buffer, Operation, Placement, Region};
use itertools::Itertools;
use verifiable::{Content, Pattern, Source};

use super::Experiment;

/// On each side of each buffer's data.
pub const GUARD_BYTES: usize = 1024;

pub fn before_and_after(
    experiment: &Experiment,
    operation: &Operation,
    rank: u32,
    pattern: Pattern,
) -> (Layout, Layout) {
    let shift = experiment.checked_shift();
    let width = experiment.series.encoding.datatype.bytes();
    let span = |region: &Region, role, inverted| Span {
        at: region.at + shift,
        bytes: region.bytes,
        content: Content { source: region.source, first: (region.first / width) as u64, inverted },
        role,
    };
    let inputs = operation.inputs.iter().filter(|input| input.bytes > 0);
    let outputs = operation.outputs.iter().filter(|output| output.bytes > 0);
    let in_place = experiment.placement == Placement::InPlace;

    // An output starts as the opposite of its result, so that no element is right by being left alone.
    let poisoned = outputs
        .clone()
        .filter(|output| !in_place || !inputs.clone().any(|input| input.overlaps(output)));
    let filled = inputs.clone().map(|input| span(input, Role::Input, false));
    let mut before =
        filled.chain(poisoned.map(|output| span(output, Role::Output, true))).collect_vec();

    // In place, a library may use an input that it also writes to as scratch space.
    let kept =
        inputs.filter(|input| !in_place || !outputs.clone().any(|output| output.overlaps(input)));
    let results = outputs.clone().map(|output| span(output, Role::Output, false));
    let mut after = results.chain(kept.map(|input| span(input, Role::Input, false))).collect_vec();

    let lengths = match experiment.placement {
        Placement::OutOfPlace => {
            vec![(Buffer::Send, experiment.shape.send), (Buffer::Recv, experiment.shape.recv)]
        }
        Placement::InPlace => vec![(Buffer::Recv, experiment.shape.size())],
    };
    let guards = lengths.into_iter().flat_map(|(buffer, length)| {
        gaps(&before, Address { buffer, offset: shift - GUARD_BYTES }, length + 2 * GUARD_BYTES)
    });
    // No two guards anywhere hold the same, or an overrun that copies one onto another would not show.
    let guards = (0..).zip(guards).map(|(number, (at, bytes)): (u64, _)| {
        let source = Source::Payload { rank: u32::MAX - rank };
        let content = Content { source, first: number << 40, inverted: false };
        Span { at, bytes, content, role: Role::Guard }
    });
    let guards = guards.collect_vec();
    before.extend(&guards);
    after.extend(guards);
    let layout = |spans| Layout { pattern, spans, block: experiment.block };
    (layout(before), layout(after))
}

/// The parts of a stretch that no span covers.
fn gaps(spans: &[Span], start: Address, bytes: usize) -> Vec<(Address, usize)> {
    let covered = spans
        .iter()
        .filter(|span| span.at.buffer == start.buffer)
        .map(|span| (span.at, span.bytes));
    let (mut gaps, mut next) = (Vec::new(), start);
    for (at, length) in covered.sorted().chain([(start + bytes, 0)]) {
        if at > next {
            gaps.push((next, at.offset - next.offset));
        }
        next = at + length;
    }
    gaps
}
