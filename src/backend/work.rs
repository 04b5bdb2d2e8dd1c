//! What a rank can be asked to do.

use std::sync::Arc;

use collectives::{Address, Call};
use verifiable::{Content, Encoding, Op, Pattern};

#[derive(Clone, Debug)]
pub enum Work {
    Step(Step),
    Fill(Arc<Layout>),
    Verify(Arc<Layout>),
    /// Notes the time under this number.
    Mark(usize),
    /// Later steps go into a graph instead of running.
    BeginCapture,
    EndCapture,
    /// Makes the captured graph ready to run.
    Instantiate,
    Replay,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub calls: Arc<[Call]>,
    pub encoding: Encoding,
    pub op: Op,
    /// Added to every address.
    pub shift: usize,
    /// Whether this step begins an operation.
    pub is_first: bool,
    /// Whether the calls are an alltoallv's, which some libraries take as one.
    pub is_all_to_all_v: bool,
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
    pub fn spans_of(&self, role: Role) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(move |span| span.role == role)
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
