use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape, remote_share};

/// Every rank gets the reduction of all inputs.
pub struct AllReduce;

impl Collective for AllReduce {
    fn name(&self) -> &'static str {
        "all_reduce"
    }

    fn reduces(&self) -> bool {
        true
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::whole(problem)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (send, recv) = seat.addresses(0, 0);
        Operation::native(Native::AllReduce, (send, recv), problem.whole())
            .reading([Region::input(send, problem.whole(), seat.rank)])
            .writing([Region::reduced(recv, problem.whole())])
    }

    fn bus_factor(&self, ranks: u32) -> f64 {
        2.0 * remote_share(ranks)
    }
}
