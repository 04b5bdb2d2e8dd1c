use crate::{Call, Collective, Operation, Problem, Region, Seat, Shape};

/// Each rank sends to the next one in a ring.
pub struct SendRecv;

impl Collective for SendRecv {
    fn name(&self) -> &'static str {
        "sendrecv"
    }

    fn checks_in_place(&self) -> bool {
        false
    }

    /// Nothing is reduced, but parsers expect this word.
    fn shown_op(&self) -> Option<verifiable::Op> {
        Some(verifiable::Op::Sum)
    }

    fn peer_limit(&self) -> Option<u32> {
        Some(2)
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::whole(problem)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let ((from, to), bytes) = (seat.addresses(0, 0), problem.whole());
        let next = (seat.rank + 1) % problem.ranks;
        let previous = (seat.rank + problem.ranks - 1) % problem.ranks;
        Operation {
            inputs: vec![Region::payload(from, bytes, seat.rank)],
            outputs: vec![Region::payload(to, bytes, previous)],
            steps: vec![vec![
                Call::Send { from, bytes, peer: next },
                Call::Recv { to, bytes, peer: previous },
            ]],
        }
    }

    fn bus_factor(&self, _ranks: u32) -> f64 {
        1.0
    }
}
