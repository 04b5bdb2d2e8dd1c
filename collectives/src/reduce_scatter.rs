use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape, remote_share};

/// Each rank gets its own block of the reduction.
pub struct ReduceScatter;

impl Collective for ReduceScatter {
    fn name(&self) -> &'static str {
        "reduce_scatter"
    }

    fn reduces(&self) -> bool {
        true
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::in_blocks(problem, problem.ranks, 1)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let own = problem.block_start(seat.rank);
        let (send, recv) = seat.addresses(0, own);
        Operation::native(Native::ReduceScatter, (send, recv), problem.block())
            .reading([Region::input(send, problem.all_blocks(), seat.rank)])
            .writing([Region::reduced(recv, problem.block()).starting_at(own)])
    }

    fn bus_factor(&self, ranks: u32) -> f64 {
        remote_share(ranks)
    }
}
