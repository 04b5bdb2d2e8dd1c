use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape};

/// Every rank gets the root's data.
pub struct Broadcast;

impl Collective for Broadcast {
    fn name(&self) -> &'static str {
        "broadcast"
    }

    fn has_root(&self) -> bool {
        true
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::whole(problem)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (send, recv) = seat.addresses(0, 0);
        Operation::native(Native::Broadcast { root: seat.root }, (send, recv), problem.whole())
            .reading(seat.is_root().then_some(Region::payload(send, problem.whole(), seat.root)))
            .writing([Region::payload(recv, problem.whole(), seat.root)])
    }

    fn bus_factor(&self, _ranks: u32) -> f64 {
        1.0
    }
}
