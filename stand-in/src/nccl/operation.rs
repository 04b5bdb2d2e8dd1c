//! What a stream does for the library's calls.

use std::ops::Range;

use verifiable::Op;
use verifiable::plain::Arithmetic;

use super::communicator::Comm;
use super::post::{Message, Topic};
use crate::gpu::memory;
use crate::settings::{delay, has_fault};

/// A peer, and the addresses of what goes to it or comes from it.
pub type Part = (usize, Range<usize>);

pub struct Reduction {
    pub arithmetic: Arithmetic,
    pub scalar: Option<Vec<u8>>,
}

/// A call that both sides make. In a reduction, all receives have the same addresses.
pub struct Transfer {
    pub sends: Vec<Part>,
    pub receives: Vec<Part>,
    pub reduction: Option<Reduction>,
}

pub enum Operation {
    Collective(Transfer),
    PointToPoint(Transfer),
    Put { peer: usize, from: Range<usize>, to: usize, context: u32 },
    Wait { peer: usize, signals: usize, context: u32 },
}

/// Runs one group's operations on one stream. `None` if a communicator was aborted.
pub fn run(operations: &[(Comm, Operation)]) -> Option<()> {
    if operations.iter().any(|(comm, _)| comm.is_aborted()) {
        return None;
    }
    std::thread::sleep(delay() * delays(operations));
    let mut transfers = Vec::new();
    for (comm, operation) in operations {
        match *operation {
            Operation::Collective(ref transfer) | Operation::PointToPoint(ref transfer) => {
                transfer.send(comm);
                transfers.push((*comm, transfer));
            }
            Operation::Put { peer, ref from, to, context } => {
                let mut data = memory::read(comm.device, from.clone());
                corrupt(peer, &mut data);
                let route = comm.route_to(Topic::Signal(context), peer);
                Message { route, lands_at: Some(to), data }.send(comm.members[peer].process);
            }
            Operation::Wait { peer, signals, context } => (0..signals)
                .try_for_each(|_| comm.receive(Topic::Signal(context), peer).map(drop))?,
        }
    }
    transfers.iter().try_for_each(|(comm, transfer)| transfer.receive(comm))?;
    transfers.iter().try_for_each(|(comm, transfer)| transfer.await_receivers(comm))
}

/// Collectives take turns, and all the other transfers of a group run side by side.
fn delays(operations: &[(Comm, Operation)]) -> u32 {
    let (mut collectives, mut has_others) = (0, false);
    for (_, operation) in operations {
        match operation {
            Operation::Collective(_) => collectives += 1,
            Operation::PointToPoint(_) | Operation::Put { .. } => has_others = true,
            Operation::Wait { .. } => {}
        }
    }
    collectives + u32::from(has_others)
}

fn corrupt(receiver: usize, data: &mut [u8]) {
    if let (1, Some(last)) = (receiver, data.last_mut()) {
        *last ^= u8::from(has_fault("corrupt"));
    }
}

impl Transfer {
    fn send(&self, comm: Comm) {
        for (peer, addresses) in &self.sends {
            let mut data = memory::read(comm.device, addresses.clone());
            match &self.reduction {
                Some(Reduction { arithmetic, scalar: Some(scalar) }) => {
                    let scalars = scalar.repeat(data.len() / scalar.len());
                    Arithmetic { op: Op::Prod, ..*arithmetic }.combine(&mut data, &scalars);
                }
                Some(Reduction { arithmetic, .. }) => arithmetic.scale(comm.rank as u32, &mut data),
                None => {}
            }
            comm.send(Topic::Data, *peer, data);
        }
    }

    fn receive(&self, comm: Comm) -> Option<()> {
        for (index, (peer, addresses)) in self.receives.iter().enumerate() {
            let data = comm.receive(Topic::Data, *peer)?;
            assert_eq!(data.len(), addresses.len(), "sender and receiver disagree on the size");
            comm.send(Topic::Receipt, *peer, Vec::new());
            memory::with(comm.device, addresses.clone(), |out| {
                match &self.reduction {
                    Some(reduction) if index > 0 => reduction.arithmetic.combine(out, &data),
                    _ => out.copy_from_slice(&data),
                }
                if index + 1 == self.receives.len() {
                    self.reduction.iter().for_each(|reduction| reduction.arithmetic.finish(out));
                    corrupt(comm.rank, out);
                }
            });
        }
        Some(())
    }

    /// A send ends only when it is received, so calls that belong in one group deadlock outside it.
    fn await_receivers(&self, comm: Comm) -> Option<()> {
        self.sends.iter().try_for_each(|(peer, _)| comm.receive(Topic::Receipt, *peer).map(drop))
    }
}
