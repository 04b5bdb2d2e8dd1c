use crate::{Call, Collective, Operation, Problem, Region, Seat, Shape};

/// An all-gather by recursive doubling: each exchange doubles the blocks that a rank holds.
pub struct Hypercube;

impl Collective for Hypercube {
    fn name(&self) -> &'static str {
        "hypercube"
    }

    fn refuses(&self, ranks: u32) -> Option<&'static str> {
        (!ranks.is_power_of_two()).then_some("its rank count must be a power of two")
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::in_blocks(problem, 1, problem.ranks)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (send, recv) = seat.addresses(problem.block_start(seat.rank), 0);
        let slot = |rank| recv + problem.block_start(rank);
        let own_block = Call::Copy { from: send, to: slot(seat.rank), bytes: problem.block() };
        let exchanges = (0..problem.ranks.ilog2()).map(|dimension| {
            let (held, peer) = (1 << dimension, seat.rank ^ (1 << dimension));
            let bytes = problem.block_start(held);
            vec![
                Call::Send { from: slot(seat.rank / held * held), bytes, peer },
                Call::Recv { to: slot(peer / held * held), bytes, peer },
            ]
        });
        let copy = (send != slot(seat.rank)).then(|| vec![own_block]);
        Operation {
            inputs: vec![Region::payload(send, problem.block(), seat.rank)],
            outputs: problem.block_from_each_rank(recv, 0),
            steps: copy.into_iter().chain(exchanges).collect(),
        }
    }

    fn counted_bytes(&self, shape: &Shape) -> usize {
        shape.recv - shape.send
    }

    fn bus_factor(&self, _ranks: u32) -> f64 {
        1.0
    }
}
