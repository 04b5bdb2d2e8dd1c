//! A rank's stream and buffers, and its end of each communicator that it joins.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use backend::{
    Backend, Buffers, CommSpec, Communicator, Device, GraphStep, RankSpec, Stream, StreamSpec,
};
use control::watchdog::Heartbeat;

use super::inject::Fault;
use super::{Injection, Method};

/// It outlives its communicators.
pub struct Rank {
    pub in_job: u32,
    pub(super) stream: Box<dyn Stream>,
    pub(super) buffers: Buffers,
    pub(super) max_size: usize,
    pub heartbeat: Arc<Heartbeat>,
    /// When it last reached an operation; kept only under `--per-rank`.
    pub(super) arrival: Instant,
}

impl Rank {
    pub fn new(
        in_job: u32,
        device: &dyn Device,
        max_size: usize,
        method: &Method,
        stream: &StreamSpec,
        heartbeat: Arc<Heartbeat>,
    ) -> Result<Self> {
        let buffers = Buffers::allocate(device, max_size + method.margin_bytes())?;
        let stream = device.stream(stream)?;
        Ok(Self { in_job, stream, buffers, max_size, heartbeat, arrival: Instant::now() })
    }
}

pub struct Comm {
    /// Within the communicator.
    pub rank: u32,
    pub communicator: Box<dyn Communicator>,
    pub(super) faults: Vec<Fault>,
}

impl Comm {
    /// One for each of `ranks`, while the spec's other ranks connect too.
    pub fn connect(
        backend: &dyn Backend,
        spec: &CommSpec,
        ranks: &[Rank],
        injections: &[Injection],
    ) -> Result<Vec<Self>> {
        let member = |rank: &Rank| RankSpec {
            rank: spec.rank_of(rank.in_job),
            buffers: rank.buffers.clone(),
        };
        let communicators = backend.connect(spec, &ranks.iter().map(member).collect::<Vec<_>>())?;
        let comms = ranks.iter().zip(communicators);
        Ok(comms
            .map(|(rank, communicator)| Self::new(communicator, spec, rank, injections))
            .collect())
    }

    pub fn new(
        communicator: Box<dyn Communicator>,
        spec: &CommSpec,
        rank: &Rank,
        injections: &[Injection],
    ) -> Self {
        let own = injections.iter().filter(|injection| injection.applies(rank.in_job, &spec.ranks));
        Self {
            rank: spec.rank_of(rank.in_job),
            communicator,
            faults: own.copied().map(Fault::new).collect(),
        }
    }

    /// An injected fault that never acted would pass for an alarm that does not fire.
    pub fn require_faults_acted(&self) -> Result<()> {
        self.faults.iter().try_for_each(Fault::require_acted)
    }

    pub fn destroy(self, rank: &mut Rank) -> Result<()> {
        rank.stream.graph(GraphStep::Discard)?;
        self.communicator.destroy()
    }
}
