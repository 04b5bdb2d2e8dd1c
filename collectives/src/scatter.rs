use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape, remote_share};

/// Each rank gets its own block of the root's data.
pub struct Scatter;

impl Collective for Scatter {
    fn name(&self) -> &'static str {
        "scatter"
    }

    fn has_root(&self) -> bool {
        true
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::in_blocks(problem, problem.ranks, 1)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let own = problem.block_start(seat.rank);
        let (send, recv) = seat.addresses(0, own);
        let scattered = Region::payload(send, problem.all_blocks(), seat.root);
        Operation::native(Native::Scatter { root: seat.root }, (send, recv), problem.block())
            .reading(seat.is_root().then_some(scattered))
            .writing([Region::payload(recv, problem.block(), seat.root).starting_at(own)])
    }

    fn bus_factor(&self, ranks: u32) -> f64 {
        remote_share(ranks)
    }
}
