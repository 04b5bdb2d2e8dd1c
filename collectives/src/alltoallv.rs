use crate::{Call, Collective, Operation, Problem, Region, Seat, Shape, Traffic, remote_share};

/// An alltoall in which each pair of ranks has a length of its own.
pub struct AllToAllV;

impl Collective for AllToAllV {
    fn name(&self) -> &'static str {
        "alltoallv"
    }

    fn has_traffic(&self) -> bool {
        true
    }

    fn checks_in_place(&self) -> bool {
        false
    }

    fn shape(&self, problem: &Problem) -> Shape {
        let most = problem.traffic.largest_total(problem);
        let counted = match problem.traffic {
            Traffic::Spread(_) => problem.block(),
            Traffic::Matrix(_) => 0,
        };
        Shape { send: most, recv: most, counted }
    }

    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation {
        let (mut from, mut to) = seat.addresses(0, 0);
        // Each receiver has its own stretch of a sender's payload, found without a sum over peers.
        let stretch = self.shape(problem).size();
        let (mut inputs, mut outputs, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        for peer in 0..problem.ranks {
            let bytes = problem.traffic.between(problem, seat.rank, peer);
            if bytes > 0 {
                inputs.push(
                    Region::payload(from, bytes, seat.rank).starting_at(stretch * peer as usize),
                );
                calls.push(Call::Send { from, bytes, peer });
                from = from + bytes;
            }
            let bytes = problem.traffic.between(problem, peer, seat.rank);
            if bytes > 0 {
                outputs.push(
                    Region::payload(to, bytes, peer).starting_at(stretch * seat.rank as usize),
                );
                calls.push(Call::Recv { to, bytes, peer });
                to = to + bytes;
            }
        }
        Operation { inputs, outputs, steps: vec![calls] }
    }

    fn bus_factor(&self, ranks: u32) -> f64 {
        remote_share(ranks)
    }
}
