//! One thread's way through the collectives, types, ops, roots and sizes.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, bail};
use collectives::{Collective, Placement};
use itertools::Itertools;
use verifiable::VECTOR_BYTES;

use super::check::give_data;
use super::crew::Delegate;
use super::recorder::{Measured, Recorder, Report, Stop};
use super::{Check, Lane, Series, Trial, timing};
use crate::backend::Refusal;
use crate::plan::Sweep;
use crate::session::Session;
use crate::supervisor::Phase;

/// What all threads agree to run.
pub struct Agenda {
    pub collectives: Vec<&'static dyn Collective>,
    /// Without the sizes that do not fit in memory.
    pub sweep: Sweep,
    /// Only the ranks that every group has can be roots.
    pub smallest_group: u32,
}

impl Agenda {
    pub fn roots(&self, collective: &dyn Collective) -> Vec<u32> {
        if collective.has_root() { self.sweep.root.among(0..self.smallest_group) } else { vec![0] }
    }
}

pub struct Worker<'a> {
    pub session: &'a Session,
    pub agenda: &'a Agenda,
    pub lane: Lane<'a>,
    pub delegate: Delegate<'a>,
    /// Only in the job's first thread.
    pub recorder: Option<&'a mut Recorder>,
    pub next_seed: u64,
    pub diagnoses: bool,
    /// Whether the buffers have yet to be filled for the timed loops.
    pub needs_data: bool,
}

/// For `Delegate::confer`, whose closure runs only in the job's first thread.
fn first<'a>(recorder: &'a mut Option<&mut Recorder>) -> &'a mut Recorder {
    recorder.as_mut().expect("only the first thread decides")
}

impl Worker<'_> {
    pub fn run(&mut self) -> Result<()> {
        let mut is_interrupted = false;
        for (collective, remaining) in
            self.agenda.collectives.iter().zip((0..self.agenda.collectives.len()).rev())
        {
            if let Some(recorder) = &mut self.recorder {
                recorder.begin(*collective, self.agenda)?;
            }
            is_interrupted = self.table(*collective)? == ControlFlow::Break(Stop::Signal);
            let wants_memory = self.session.plan.options.gpu.memory_report;
            let memory: Vec<_> = self
                .lane
                .ranks
                .iter_mut()
                .filter(|_| wants_memory)
                .map(|rank| rank.memory_use())
                .try_collect()?;
            self.lane.enter(Phase::Meeting);
            let another_follows = remaining > 0 && !is_interrupted;
            self.delegate.confer(&memory, |all| {
                first(&mut self.recorder).conclude(all.concat(), another_follows)
            })?;
            if is_interrupted {
                break;
            }
        }
        if is_interrupted { Ok(()) } else { self.lane.require_injections_acted() }
    }

    fn table(&mut self, collective: &'static dyn Collective) -> Result<ControlFlow<Stop>> {
        let sweep = &self.agenda.sweep;
        let (mut admitted, mut last) = (Vec::new(), ControlFlow::Continue(()));
        for pair in self.session.plan.pairs(collective) {
            let series = Series::new(self.session, collective, pair);
            if !self.admit(&series)? {
                continue;
            }
            if let (Some(recorder), Some(limit)) =
                (&mut self.recorder, series.limit(self.lane.team.size()))
            {
                recorder.note_limit(&series, limit)?;
            }
            for series in
                self.agenda.roots(collective).into_iter().map(|root| Series { root, ..series })
            {
                if std::mem::take(&mut self.needs_data) {
                    give_data(&mut self.lane, &series, sweep.max.get())?;
                }
                self.warm_up(&series)?;
                let cycles = if sweep.duration.is_some() { 1 } else { sweep.cycles };
                for size in (0u64..)
                    .take_while(|&cycle| cycles == 0 || cycle < cycles.into())
                    .flat_map(|_| sweep.sizes())
                {
                    last = self.row(&series, size)?;
                    // Time that is up waits for every case to have run once.
                    if last == ControlFlow::Break(Stop::Signal) {
                        return Ok(last);
                    }
                }
                admitted.push(series);
            }
        }
        if admitted.is_empty() {
            bail!(
                "the library can run none of the types and ops that were asked for; choose others with -d and -o"
            );
        }
        let repeats = admitted
            .iter()
            .cycle()
            .flat_map(|series| sweep.sizes().map(move |size| (series, size)));
        for (series, size) in repeats {
            if sweep.duration.is_none() || last.is_break() {
                break;
            }
            last = self.row(series, size)?;
        }
        Ok(last)
    }

    /// Whether the library runs this pair. Inside `all`, one operation asks it.
    fn admit(&mut self, series: &Series) -> Result<bool> {
        let (plan, datatype) = (&self.session.plan, series.encoding.datatype);
        let mut reason = self.session.lacks(datatype, series.op);
        if !plan.skips_pairs(series.collective) {
            return reason.map_or(Ok(true), |reason| bail!("{reason}; choose another -d or -o"));
        }
        self.lane.enter(Phase::WarmUp);
        if reason.is_none() {
            let size = (VECTOR_BYTES * self.lane.team.ranks.len()).min(self.agenda.sweep.max.get());
            let trial = Trial::new(plan, &self.lane, series, size, Placement::OutOfPlace);
            if let Err(error) = self.lane.issue_one(&trial, 0) {
                reason = error.downcast::<Refusal>()?.0.lines().next().map(String::from);
            }
        }
        self.delegate.confer(&reason, |reasons| match reasons.into_iter().flatten().next() {
            Some(reason) => first(&mut self.recorder).skip(series, &reason).map(|()| false),
            None => Ok(true),
        })
    }

    fn warm_up(&mut self, series: &Series) -> Result<()> {
        /// Waiting now and then shows the watchdog that a long warm-up is getting somewhere.
        const MOST_QUEUED: usize = 32;
        for size in self.agenda.sweep.warm_up_sizes() {
            let trial = self.begin(series, size, Placement::OutOfPlace);
            self.lane.enter(Phase::WarmUp);
            for operations in
                &(0..self.session.plan.options.method.warmup as usize).chunks(MOST_QUEUED)
            {
                operations.into_iter().try_for_each(|index| self.lane.issue_one(&trial, index))?;
                self.lane.wait()?;
            }
        }
        // Without a warm-up, this waits for the operation that `admit` issued.
        self.lane.wait()
    }

    fn begin(&self, series: &Series, size: usize, placement: Placement) -> Trial {
        let trial = Trial::new(&self.session.plan, &self.lane, series, size, placement);
        if self.delegate.thread == 0 {
            self.session
                .supervisor
                .board()
                .set_case(series.case(&trial.shape).with_placement(placement));
        }
        trial
    }

    fn row(&mut self, series: &Series, size: usize) -> Result<ControlFlow<Stop>> {
        let seed = self.next_seed;
        let out_of_place = self.measure(series, size, Placement::OutOfPlace)?;
        std::thread::sleep(Duration::from_micros(self.session.plan.options.amd.rest_micros.into()));
        let placements = [out_of_place, self.measure(series, size, Placement::InPlace)?];
        let report = Report { placements, signal: self.session.supervisor.signal() };
        self.lane.enter(Phase::Meeting);
        let decision = self.delegate.confer(&report, |reports| {
            first(&mut self.recorder).row(series, size, seed, &reports)
        })?;
        self.diagnoses = decision.diagnoses;
        Ok(decision.stop.map_or(ControlFlow::Continue(()), ControlFlow::Break))
    }

    fn measure(&mut self, series: &Series, size: usize, placement: Placement) -> Result<Measured> {
        let method = &self.session.plan.options.method;
        let trial = self.begin(series, size, placement);
        let timing = timing::measure(&mut self.lane, &mut self.delegate, &trial, method)?;
        let mut first_failure = None;
        let checks =
            if series.is_checked(placement, self.lane.team.size()) { method.checks } else { 0 };
        for number in 0..checks {
            let check = Check {
                seed: self.next_seed,
                as_graph: method.graph_launches > 0,
                diagnoses: self.diagnoses && first_failure.is_none(),
            };
            self.next_seed = self.next_seed.wrapping_add(1);
            let findings = check.run(&mut self.lane, &trial)?;
            first_failure = first_failure.or((!findings.is_empty()).then_some((number, findings)));
        }
        Ok(Measured { timing, first_failure })
    }
}
