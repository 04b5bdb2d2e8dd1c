use verifiable::{Source, VECTOR_BYTES};

use crate::{Call, Native, Traffic};

/// What all ranks have in common.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    pub ranks: u32,
    /// The size that the sweep asks for.
    pub bytes: usize,
    pub element_bytes: usize,
    pub traffic: &'a Traffic,
}

impl Problem<'_> {
    /// The size in whole elements.
    pub fn whole(&self) -> usize {
        self.bytes - self.bytes % self.element_bytes
    }

    /// One rank's share of the size, in whole vectors.
    pub fn block(&self) -> usize {
        whole_vectors(self.bytes / self.ranks as usize)
    }

    /// Where `rank`'s block starts; for `ranks` itself, where the last one ends.
    pub fn block_start(&self, rank: u32) -> usize {
        self.block() * rank as usize
    }

    pub fn all_blocks(&self) -> usize {
        self.block_start(self.ranks)
    }

    /// Every rank's payload from byte `first` on, side by side at `at`.
    pub fn block_from_each_rank(&self, at: Address, first: usize) -> Vec<Region> {
        let block = |rank| Region::payload(at + self.block_start(rank), self.block(), rank);
        (0..self.ranks).map(|rank| block(rank).starting_at(first)).collect()
    }
}

pub(crate) fn whole_vectors(bytes: usize) -> usize {
    bytes - bytes % VECTOR_BYTES
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Placement {
    OutOfPlace,
    InPlace,
}

impl Placement {
    pub const BOTH: [Self; 2] = [Self::OutOfPlace, Self::InPlace];

    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfPlace => "out_of_place",
            Self::InPlace => "in_place",
        }
    }
}

/// What sets one rank's part apart.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    pub rank: u32,
    pub root: u32,
    pub placement: Placement,
}

impl Seat {
    pub fn is_root(&self) -> bool {
        self.rank == self.root
    }

    /// Where to send from and receive to. In place, both are offsets into the receive buffer.
    pub fn addresses(&self, send_in_place: usize, recv_in_place: usize) -> (Address, Address) {
        let recv = Address { buffer: Buffer::Recv, offset: 0 };
        match self.placement {
            Placement::OutOfPlace => (Address { buffer: Buffer::Send, offset: 0 }, recv),
            Placement::InPlace => (recv + send_in_place, recv + recv_in_place),
        }
    }
}

/// The lengths of a collective at one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub send: usize,
    pub recv: usize,
    /// What the `count` column shows, in bytes.
    pub counted: usize,
}

impl Shape {
    pub fn whole(problem: &Problem) -> Self {
        Self { send: problem.whole(), recv: problem.whole(), counted: problem.whole() }
    }

    pub fn in_blocks(problem: &Problem, sent: u32, received: u32) -> Self {
        let (send, recv) = (problem.block_start(sent), problem.block_start(received));
        Self { send, recv, counted: problem.block() }
    }

    /// The `size` column.
    pub fn size(&self) -> usize {
        self.send.max(self.recv)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Buffer {
    Send,
    Recv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub buffer: Buffer,
    pub offset: usize,
}

impl std::ops::Add<usize> for Address {
    type Output = Self;

    fn add(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// A stretch of a buffer, and what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub at: Address,
    pub bytes: usize,
    pub source: Source,
    /// Where in the source it starts: a whole number of vectors.
    pub first: usize,
}

impl Region {
    pub fn input(at: Address, bytes: usize, rank: u32) -> Self {
        Self { at, bytes, source: Source::Input { rank }, first: 0 }
    }

    pub fn reduced(at: Address, bytes: usize) -> Self {
        Self { at, bytes, source: Source::Reduced, first: 0 }
    }

    pub fn payload(at: Address, bytes: usize, rank: u32) -> Self {
        Self { at, bytes, source: Source::Payload { rank }, first: 0 }
    }

    pub fn starting_at(self, first: usize) -> Self {
        Self { first, ..self }
    }

    pub fn end(&self) -> Address {
        self.at + self.bytes
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.at < other.end() && other.at < self.end()
    }
}

/// One rank's part in a collective. Whatever lies in no output must come back untouched.
#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub inputs: Vec<Region>,
    pub outputs: Vec<Region>,
    /// The calls of a step may run together; a step follows the one before.
    pub steps: Vec<Vec<Call>>,
}

impl Operation {
    /// One of the library's own collectives, with `bytes` as its count.
    pub fn native(kind: Native, (send, recv): (Address, Address), bytes: usize) -> Self {
        Self { steps: vec![vec![Call::Native { kind, send, recv, bytes }]], ..Self::default() }
    }

    pub fn reading(self, inputs: impl IntoIterator<Item = Region>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..self }
    }

    pub fn writing(self, outputs: impl IntoIterator<Item = Region>) -> Self {
        Self { outputs: outputs.into_iter().collect(), ..self }
    }
}
