//! Fill, run once, verify.

use std::sync::Arc;

use anyhow::Result;
use backend::{Implementation, Layout, Role, Span};
use collectives::{Address, Buffer};
use control::watchdog::Phase;
use itertools::izip;
use verifiable::{Content, Source};

use super::diagnosis::{Scene, WrongData, diagnose};
use super::layout::before_and_after;
use super::{Barrier, Experiment, LocalRanks, Series};

/// What carries over from one check to the next.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Checks {
    pub next_seed: u64,
    /// Whether to look into wrong data, or only to count it.
    pub diagnoses: bool,
}

impl LocalRanks<'_> {
    /// The number of the first check that failed, with an entry for each rank that held wrong data.
    pub fn check(
        &mut self,
        experiment: &Experiment,
        barrier: &mut dyn Barrier,
        checks: &mut Checks,
    ) -> Result<Option<(u32, Vec<WrongData>)>> {
        let mut first_failure = None;
        if !experiment.series.is_checked(experiment.placement, self.spec.size()) {
            return Ok(None);
        }
        // A one-sided put lands whatever its target is doing, so none may come while buffers are
        // being filled or read.
        let is_one_sided =
            matches!(self.spec.options.implementation, Implementation::HostRma { .. });
        for number in 0..self.method.checks {
            self.enter(Phase::Checking);
            let expected = self.fill(experiment, checks.next_seed)?;
            checks.next_seed = checks.next_seed.wrapping_add(1);
            if is_one_sided {
                self.wait().and_then(|()| barrier.wait())?;
            }
            self.run_once(experiment)?;
            let found =
                self.verify(experiment, &expected, checks.diagnoses && first_failure.is_none())?;
            if first_failure.is_none() && !found.is_empty() {
                first_failure = Some((number, found));
            }
            if is_one_sided {
                barrier.wait()?;
            }
        }
        Ok(first_failure)
    }

    /// Returns what each rank's buffers must hold after the operation.
    fn fill(&mut self, experiment: &Experiment, seed: u64) -> Result<Vec<Arc<Layout>>> {
        let pattern = experiment.series.pattern(self.spec.size(), seed);
        let mut expected = Vec::new();
        for (rank, comm, operation) in
            izip!(&mut *self.ranks, &mut *self.comms, &experiment.operations)
        {
            let (before, after) = before_and_after(experiment, operation, comm.rank, pattern);
            let before = Arc::new(before);
            rank.stream.fill(&rank.buffers, &before)?;
            comm.faults.iter_mut().try_for_each(|fault| fault.after_fill(rank, &before))?;
            expected.push(Arc::new(after));
        }
        Ok(expected)
    }

    fn run_once(&mut self, experiment: &Experiment) -> Result<()> {
        let issue =
            |local: &mut Self| local.issue(experiment, &[experiment.checked_shift()], false);
        if self.method.graph_launches == 0 {
            return issue(self);
        }
        self.capture(issue)?;
        self.launch_graphs()
    }

    fn verify(
        &mut self,
        experiment: &Experiment,
        expected: &[Arc<Layout>],
        diagnoses: bool,
    ) -> Result<Vec<WrongData>> {
        for (rank, comm, layout) in izip!(&mut *self.ranks, &mut *self.comms, expected) {
            comm.faults.iter_mut().try_for_each(|fault| fault.before_verify(rank, layout))?;
            rank.stream.verify(&rank.buffers, layout)?;
        }
        self.wait()?;
        let mut found = Vec::new();
        for (rank, comm, layout) in izip!(&mut *self.ranks, &*self.comms, expected) {
            let elements = rank.stream.wrong();
            if elements == 0 {
                continue;
            }
            let start = experiment.checked_shift();
            let scene = Scene { layout, start, own: comm.rank, ranks: &self.spec.ranks };
            let read = |at, out: &mut [u8]| {
                rank.heartbeat.beat();
                rank.stream.read(&rank.buffers, at, out)
            };
            let diagnosis = diagnoses.then(|| diagnose(&scene, read)).transpose()?;
            found.push(WrongData { rank: rank.in_job, elements, diagnosis });
        }
        Ok(found)
    }

    /// Fills both buffers, so that no timed loop moves memory that was never written.
    pub fn give_data(&mut self, series: &Series) -> Result<()> {
        let pattern = series.pattern(self.spec.size(), 0);
        for (rank, comm) in self.ranks.iter_mut().zip(&*self.comms) {
            let bytes = rank.max_size - rank.max_size % series.encoding.datatype.bytes();
            let content =
                Content { source: Source::Input { rank: comm.rank }, first: 0, inverted: false };
            let span = |buffer| Span {
                at: Address { buffer, offset: 0 },
                bytes,
                content,
                role: Role::Guard,
            };
            if bytes > 0 {
                let spans = vec![span(Buffer::Send), span(Buffer::Recv)];
                rank.stream.fill(&rank.buffers, &Arc::new(Layout { pattern, spans, block: 0 }))?;
            }
        }
        self.wait()
    }
}
