use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape, remote_share};

/// The root gets every rank's block.
pub struct Gather;

impl Collective for Gather {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn has_root(&self) -> bool {
        true
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::in_blocks(problem, 1, problem.ranks)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (send, recv) = seat.addresses(problem.block_start(seat.rank), 0);
        let gathered = seat.is_root().then(|| problem.block_from_each_rank(recv, 0));
        Operation::native(Native::Gather { root: seat.root }, (send, recv), problem.block())
            .reading([Region::payload(send, problem.block(), seat.rank)])
            .writing(gathered.unwrap_or_default())
    }

    fn bus_factor(&self, ranks: u32) -> f64 {
        remote_share(ranks)
    }
}
