use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape, remote_share};

/// Every rank gets every rank's block.
pub struct AllGather;

impl Collective for AllGather {
    fn name(&self) -> &'static str {
        "all_gather"
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::in_blocks(problem, 1, problem.ranks)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (send, recv) = seat.addresses(problem.block_start(seat.rank), 0);
        Operation::native(Native::AllGather, (send, recv), problem.block())
            .reading([Region::payload(send, problem.block(), seat.rank)])
            .writing(problem.block_from_each_rank(recv, 0))
    }

    fn bus_factor(&self, ranks: u32) -> f64 {
        remote_share(ranks)
    }
}
