use crate::{Collective, Native, Operation, Problem, Region, Seat, Shape};

/// The root gets the reduction of all inputs.
pub struct Reduce;

impl Collective for Reduce {
    fn name(&self) -> &'static str {
        "reduce"
    }

    fn reduces(&self) -> bool {
        true
    }

    fn has_root(&self) -> bool {
        true
    }

    fn shape(&self, problem: &Problem) -> Shape {
        Shape::whole(problem)
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (send, recv) = seat.addresses(0, 0);
        Operation::native(Native::Reduce { root: seat.root }, (send, recv), problem.whole())
            .reading([Region::input(send, problem.whole(), seat.rank)])
            .writing(seat.is_root().then_some(Region::reduced(recv, problem.whole())))
    }

    fn bus_factor(&self, _ranks: u32) -> f64 {
        1.0
    }
}
