//! What a stream can be asked to do.

use std::sync::Arc;

use anyhow::Result;
use collectives::{Address, Call, Native};
use verifiable::{Content, Encoding, Op, Pattern};

use crate::Buffers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphStep {
    /// Later work goes into a graph instead of running.
    BeginCapture,
    EndCapture,
    /// Makes the captured graph ready to run.
    Instantiate,
    Launch,
    /// A library will not destroy a communicator while a graph refers to it.
    Discard,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub calls: Arc<[Call]>,
    pub encoding: Encoding,
    pub op: Op,
    /// Added to every address.
    pub shift: usize,
    /// Whether the calls are an alltoallv's, which some libraries take as one.
    pub is_all_to_all_v: bool,
}

impl Step {
    /// True for an exchange in place, whose result is not defined.
    pub(crate) fn overwrites_what_it_sends(&self) -> bool {
        let (mut sent, mut received) = (None, None);
        // For each direction, the stretch from its lowest address to its highest.
        let widen = |extent: &mut Option<(Address, Address)>, at: Address, bytes: usize| {
            let (start, end) = extent.unwrap_or((at, at));
            *extent = Some((start.min(at), end.max(at + bytes)));
        };
        for call in self.calls.iter() {
            match *call {
                Call::Native { kind: Native::AllToAll, send, recv, .. } => {
                    return send.buffer == recv.buffer;
                }
                Call::Send { from, bytes, .. } => widen(&mut sent, from, bytes),
                Call::Recv { to, bytes, .. } => widen(&mut received, to, bytes),
                Call::Native { .. } | Call::Copy { .. } => {}
            }
        }
        sent.zip(received)
            .is_some_and(|(sent, received)| sent.0 < received.1 && received.0 < sent.1)
    }

    /// Fails unless all that a library may touch for this step lies within the buffers.
    pub(crate) fn check_bounds(&self, buffers: &Buffers, ranks: u32) -> Result<()> {
        let fits = |at: Address, bytes| buffers.check_bounds(at + self.shift, bytes);
        self.calls.iter().try_for_each(|call| match *call {
            Call::Native { kind, send, recv, bytes } => {
                let all_blocks = bytes.saturating_mul(ranks as usize);
                let (sent, received) = match kind {
                    Native::AllGather | Native::Gather { .. } => (bytes, all_blocks),
                    Native::ReduceScatter | Native::Scatter { .. } => (all_blocks, bytes),
                    Native::AllToAll => (all_blocks, all_blocks),
                    _ => (bytes, bytes),
                };
                fits(send, sent).and(fits(recv, received))
            }
            Call::Send { from: at, bytes, .. } | Call::Recv { to: at, bytes, .. } => {
                fits(at, bytes)
            }
            Call::Copy { from, to, bytes } => fits(from, bytes).and(fits(to, bytes)),
        })
    }
}

/// What parts of a rank's buffers hold, or must hold.
#[derive(Clone, Debug)]
pub struct Layout {
    pub pattern: Pattern,
    pub spans: Vec<Span>,
    /// The bytes of one rank's share of the data.
    pub block: usize,
}

impl Layout {
    pub(crate) const PIECE_BYTES: usize = 4 << 20;

    pub fn spans_of(&self, role: Role) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(move |span| span.role == role)
    }

    /// One of its spans, in pieces short enough to stage in host memory.
    pub fn pieces(&self, span: Span) -> impl Iterator<Item = Span> + use<> {
        let width = self.pattern.encoding.datatype.bytes();
        (0..span.bytes).step_by(Self::PIECE_BYTES).map(move |done| Span {
            at: span.at + done,
            bytes: Self::PIECE_BYTES.min(span.bytes - done),
            content: Content { first: span.content.first + (done / width) as u64, ..span.content },
            role: span.role,
        })
    }
}

/// Never empty.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub at: Address,
    pub bytes: usize,
    pub content: Content,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
    /// Memory that the operation must leave alone.
    Guard,
}
