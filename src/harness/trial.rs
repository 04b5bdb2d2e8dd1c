//! One case in one placement, worked out for a lane's ranks before any clock runs.

use std::sync::Arc;

use collectives::{Call, Collective, Operation, Placement, Seat, Shape};
use records::record::Case;
use verifiable::{DataType, Encoding, Fp8, Limit, Op, Pattern};

use super::Lane;
use super::layout::GUARD_BYTES;
use crate::plan::Plan;
use crate::session::Session;

/// What a sweep holds fixed while the size grows.
#[derive(Clone, Copy)]
pub struct Series {
    pub collective: &'static dyn Collective,
    pub encoding: Encoding,
    pub op: Op,
    pub root: u32,
}

impl Series {
    /// With root 0, and the 8-bit floats that the job's devices have.
    pub fn new(
        session: &Session,
        collective: &'static dyn Collective,
        (datatype, op): (DataType, Op),
    ) -> Self {
        let fp8 = session.common.fp8().unwrap_or(Fp8::Ocp);
        Self { collective, encoding: Encoding { datatype, fp8 }, op, root: 0 }
    }

    /// Algorithm and bus bandwidth, in GB/s.
    pub fn bandwidths(&self, shape: &Shape, ranks: u32, time_us: f64) -> (f64, f64) {
        // A clock too coarse to see an empty operation must not make a bandwidth infinite.
        let algbw = self.collective.counted_bytes(shape) as f64 / time_us.max(1e-3) / 1e3;
        (algbw, algbw * self.collective.bus_factor(ranks))
    }

    /// What keeps a check from being conclusive with this many ranks.
    pub fn limit(&self, ranks: u32) -> Option<Limit> {
        Pattern { encoding: self.encoding, op: self.op, ranks, seed: 0 }.limit()
    }

    /// False where no result is defined, or where a healthy library's would count as wrong.
    pub fn is_checked(&self, placement: Placement, ranks: u32) -> bool {
        let has_result = placement == Placement::OutOfPlace || self.collective.checks_in_place();
        has_result && self.limit(ranks) != Some(Limit::ScaleUnderflows)
    }

    pub fn case(&self, shape: &Shape) -> Case {
        let (collective, datatype) = (self.collective, self.encoding.datatype);
        Case {
            collective: collective.name().into(),
            datatype,
            op: if collective.reduces() { Some(self.op) } else { collective.shown_op() },
            root: collective.has_root().then_some(self.root),
            size: shape.size().into(),
            count: (shape.counted / datatype.bytes()) as u64,
        }
    }
}

pub struct Trial {
    pub encoding: Encoding,
    pub op: Op,
    pub placement: Placement,
    pub shape: Shape,
    pub block: usize,
    /// For each of the lane's ranks.
    pub operations: Vec<Operation>,
    /// For each step, each rank's calls.
    pub steps: Vec<Vec<Arc<[Call]>>>,
    pub is_all_to_all_v: bool,
    misalignment: usize,
    /// How many times the size fits into the buffers.
    slots: usize,
}

impl Trial {
    /// The length that buffers need for sizes up to `max`.
    pub fn buffer_bytes(plan: &Plan, max: usize) -> usize {
        max + 2 * GUARD_BYTES + plan.options.method.unalign as usize * size_of::<u64>()
    }

    pub fn new(
        plan: &Plan,
        lane: &Lane,
        series: &Series,
        size: usize,
        placement: Placement,
    ) -> Self {
        let Series { collective, encoding, op, root } = *series;
        let problem = plan.problem(lane.team.size(), size, encoding.datatype);
        let seats =
            (lane.first_rank..).take(lane.ranks.len()).map(|rank| Seat { rank, root, placement });
        let operations: Vec<_> = seats.map(|seat| collective.operation(&problem, &seat)).collect();
        let step = |index: usize| {
            operations.iter().map(|operation| operation.steps[index].as_slice().into()).collect()
        };
        let shape = collective.shape(&problem);
        let max = lane.team.buffer_bytes - Self::buffer_bytes(plan, 0);
        Self {
            encoding,
            op,
            placement,
            shape,
            block: problem.block(),
            steps: (0..operations[0].steps.len()).map(step).collect(),
            operations,
            is_all_to_all_v: collective.has_traffic(),
            misalignment: plan.options.method.unalign as usize * encoding.datatype.bytes(),
            slots: max.checked_div(shape.size()).unwrap_or(1),
        }
    }

    /// Successive operations work on different memory, so that caches do not flatter them.
    pub fn shift(&self, operation: usize) -> usize {
        self.misalignment + self.shape.size() * (operation % self.slots)
    }

    /// A checked operation leaves room for a guard before it.
    pub fn checked_shift(&self) -> usize {
        self.misalignment + GUARD_BYTES
    }
}
