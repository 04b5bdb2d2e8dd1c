use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape, remote_share};

/// Each rank gets its own block of every rank's data.
pub struct AllToAll;

impl Collective for AllToAll {
    fn name(&self) -> &'static str {
        "alltoall"
    }

    fn checks_in_place(&self) -> bool {
        false
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::in_blocks(problem, problem.ranks, problem.ranks)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (send, recv) = seat.addresses(0, 0);
        Operation::native(Native::AllToAll, (send, recv), problem.block())
            .reading([Region::payload(send, problem.all_blocks(), seat.rank)])
            .writing(problem.block_from_each_rank(recv, problem.block_start(seat.rank)))
    }

    fn bus_factor(&self, ranks: u32) -> f64 {
        remote_share(ranks)
    }
}
