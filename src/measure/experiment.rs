//! One case in one placement, worked out for a thread's ranks before any clock runs.

use backend::Step;
use collectives::{Collective, Operation, Placement, Problem, Seat, Shape, Traffic};
use records::record::{Case, Record};
use verifiable::{Encoding, Limit, Op, Pattern};

use super::LocalRanks;
use super::layout::GUARD_BYTES;

/// What a sweep holds fixed while the size grows.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub collective: &'static dyn Collective,
    pub encoding: Encoding,
    pub op: Op,
    pub root: u32,
    pub traffic: &'a Traffic,
}

impl<'a> Series<'a> {
    pub fn problem(&self, ranks: u32, bytes: usize) -> Problem<'a> {
        Problem {
            ranks,
            bytes,
            element_bytes: self.encoding.datatype.bytes(),
            traffic: self.traffic,
        }
    }

    pub(super) fn pattern(&self, ranks: u32, seed: u64) -> Pattern {
        Pattern { encoding: self.encoding, op: self.op, ranks, seed }
    }

    /// What keeps a check from being conclusive with this many ranks.
    pub fn limit(&self, ranks: u32) -> Option<Limit> {
        self.pattern(ranks, 0).limit()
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

    /// The result of an operation that took `time_us`, with its data not checked.
    pub fn record(&self, ranks: u32, size: usize, placement: Placement, time_us: f64) -> Record {
        let shape = self.collective.shape(&self.problem(ranks, size));
        // A clock too coarse to see an empty operation must not make a bandwidth infinite.
        let algbw_gb_s = self.collective.counted_bytes(&shape) as f64 / time_us.max(1e-3) / 1e3;
        Record {
            requested_size: Some(size.into()),
            time_us: Some(time_us),
            algbw_gb_s,
            busbw_gb_s: algbw_gb_s * self.collective.bus_factor(ranks),
            measured_at: Some(jiff::Timestamp::now()),
            ..Record::new(self.case(&shape), placement)
        }
    }
}

pub struct Experiment<'a> {
    pub series: Series<'a>,
    pub placement: Placement,
    pub shape: Shape,
    pub(super) block: usize,
    /// For each of the thread's ranks.
    pub(super) operations: Vec<Operation>,
    /// For each step, each rank's part in it.
    pub(super) steps: Vec<Vec<Step>>,
    misalignment: usize,
    /// How many times the size fits into the buffers.
    slots: usize,
}

impl<'a> Experiment<'a> {
    pub fn new(local: &LocalRanks, series: &Series<'a>, size: usize, placement: Placement) -> Self {
        let Series { collective, encoding, op, root, .. } = *series;
        let problem = series.problem(local.spec.size(), size);
        let seats = local.comms.iter().map(|comm| Seat { rank: comm.rank, root, placement });
        let operations: Vec<_> = seats.map(|seat| collective.operation(&problem, &seat)).collect();
        let part = |operation: &Operation, step: usize| Step {
            calls: operation.steps[step].as_slice().into(),
            encoding,
            op,
            shift: 0,
            is_all_to_all_v: collective.has_traffic(),
        };
        let step = |step| operations.iter().map(|operation| part(operation, step)).collect();
        let shape = collective.shape(&problem);
        Self {
            series: *series,
            placement,
            shape,
            block: problem.block(),
            steps: (0..operations[0].steps.len()).map(step).collect(),
            operations,
            misalignment: local.method.unalign as usize * encoding.datatype.bytes(),
            slots: local.ranks[0].max_size.checked_div(shape.size()).unwrap_or(1),
        }
    }

    /// Successive operations work on different memory, so that caches do not flatter them.
    pub(super) fn shift(&self, operation: usize) -> usize {
        self.misalignment + self.shape.size() * (operation % self.slots)
    }

    /// A checked operation leaves room for a guard before it.
    pub(super) fn checked_shift(&self) -> usize {
        self.misalignment + GUARD_BYTES
    }
}
