//! One thread's way through the collectives, types, ops, roots and sizes.

use anyhow::{Result, bail, ensure};
use backend::Refusal;
use collectives::{Collective, Placement};
use control::ThreadComm;
use control::watchdog::Phase;
use itertools::{Itertools, iproduct};
use records::record::Record;
use serde::Serialize;
use serde::de::DeserializeOwned;
use verifiable::{Limit, VECTOR_BYTES};

use super::memory::MemoryMeter;
use super::recorder::{Recorder, Stop, ThreadRow};
use crate::job::{Session, Sweep};
use crate::measure::{Checks, Comm, Experiment, LocalRanks, Series};

/// What all threads agree to run.
pub struct SweepPlan {
    pub collectives: Vec<&'static dyn Collective>,
    /// Without the sizes that do not fit in memory.
    pub sweep: Sweep,
    /// Only the ranks that every group has can be roots.
    pub smallest_group: u32,
}

impl SweepPlan {
    /// One cycle's records, as if no operation took any time and all data were right.
    pub fn best_records<'a>(
        &'a self,
        session: &'a Session,
        ranks: u32,
    ) -> impl Iterator<Item = Record> + 'a {
        let series = self.collectives.iter().flat_map(move |&collective| {
            let cases = iproduct!(self.sweep.pairs(collective), self.roots(collective));
            cases.map(move |(pair, root)| Series { root, ..session.series(collective, pair) })
        });
        let rows = series.cartesian_product(self.sweep.sizes());
        rows.cartesian_product(&self.sweep.placements).map(move |((series, size), &placement)| {
            let record = series.record(ranks, size, placement, 1e-12);
            let is_checked =
                session.config.method.checks > 0 && series.is_checked(placement, ranks);
            // Nothing can raise a busbw of 0, which a row has when it moves no data.
            let busbw_gb_s = if record.busbw_gb_s > 0.0 { 1e18 } else { 0.0 };
            let group_times_us = Vec::from_iter(record.time_us);
            Record { busbw_gb_s, wrong: is_checked.then_some(0), group_times_us, ..record }
        })
    }

    pub fn roots(&self, collective: &dyn Collective) -> Vec<u32> {
        if collective.has_root() { self.sweep.root.among(0..self.smallest_group) } else { vec![0] }
    }
}

pub struct Worker<'a> {
    pub session: &'a Session,
    pub plan: &'a SweepPlan,
    pub meter: &'a MemoryMeter<'a>,
    pub local: LocalRanks<'a>,
    pub threads: ThreadComm<'a>,
    /// Only in thread 0 of rank 0.
    pub recorder: Option<&'a mut Recorder>,
    pub checks: Checks,
}

impl<'a> Worker<'a> {
    pub fn run(mut self) -> Result<()> {
        let (session, plan) = (self.session, self.plan);
        if let Some(&first) = plan.collectives.first()
            && session.config.method.checks > 0
        {
            self.local.give_data(&session.series(first, plan.sweep.pairs(first)[0]))?;
        }
        for (index, &collective) in plan.collectives.iter().enumerate() {
            if let Some(recorder) = &mut self.recorder {
                recorder.begin(collective, plan)?;
            }
            let is_interrupted = self.table(collective)? == Some(Stop::Signal);
            let another_follows = index + 1 < plan.collectives.len() && !is_interrupted;
            let memory = if self.threads.thread == 0 { self.meter.so_far()? } else { Vec::new() };
            self.report(&memory, |recorder, all| {
                recorder.conclude(collective, all.concat(), another_follows)
            })?;
            if is_interrupted {
                return Ok(());
            }
        }
        self.local.comms.iter().try_for_each(Comm::require_faults_acted)
    }

    /// Hands every thread's value to the recorder, and its reply to every thread.
    fn report<T: Serialize + DeserializeOwned, R: Serialize + DeserializeOwned>(
        &mut self,
        own: &T,
        record: impl FnOnce(&mut Recorder, Vec<T>) -> Result<R>,
    ) -> Result<R> {
        self.local.enter(Phase::Barrier);
        self.threads
            .gather_bcast(own, |all| record(self.recorder.as_mut().expect("rank 0 has one"), all))
    }

    fn table(&mut self, collective: &'static dyn Collective) -> Result<Option<Stop>> {
        let sweep = &self.plan.sweep;
        let cycles = match (sweep.duration, sweep.cycles) {
            (Some(_), _) => 1,
            (None, 0) => u64::MAX,
            (None, cycles) => cycles.into(),
        };
        let (mut measured, mut stop) = (Vec::new(), None);
        for pair in sweep.pairs(collective) {
            let series = self.session.series(collective, pair);
            if !self.admit(&series)? {
                continue;
            }
            for root in self.plan.roots(collective) {
                let series = Series { root, ..series };
                self.warm_up(&series)?;
                // The library has now connected to the peers that this collective needs.
                if self.threads.thread == 0 && measured.is_empty() {
                    self.session.watchdog.leftovers().note();
                }
                for size in (0..cycles).flat_map(|_| sweep.sizes()) {
                    stop = self.row(&series, size)?;
                    // Time that is up waits for every case to have run once.
                    if stop == Some(Stop::Signal) {
                        return Ok(stop);
                    }
                }
                measured.push(series);
            }
        }
        ensure!(
            !measured.is_empty(),
            "the library can run none of the types and ops that were asked for; choose others with -d and -o"
        );
        let mut repeats = measured
            .iter()
            .cycle()
            .flat_map(|series| sweep.sizes().map(move |size| (series, size)));
        while sweep.duration.is_some() && stop.is_none() {
            let (series, size) = repeats.next().expect("they repeat for ever");
            stop = self.row(series, size)?;
        }
        Ok(stop)
    }

    /// Whether the library runs this type and op. Inside `all`, one operation asks it.
    fn admit(&mut self, series: &Series) -> Result<bool> {
        let (datatype, mut reason) =
            (series.encoding.datatype.name(), self.session.unsupported(series));
        if self.plan.sweep.skips_pairs(series.collective) {
            self.local.enter(Phase::WarmUp);
            let size = (VECTOR_BYTES * self.local.spec.ranks.len()).min(self.plan.sweep.max.get());
            let probe = Experiment::new(&self.local, series, size, Placement::OutOfPlace);
            if reason.is_none()
                && let Err(error) = self.local.issue_untimed(&probe, 0)
            {
                reason = error.downcast::<Refusal>()?.0.lines().next().map(String::from);
            }
            let op = if series.collective.reduces() {
                format!(" {}", series.op.name())
            } else {
                String::new()
            };
            let is_refused = self.report(&reason, |recorder, reasons| {
                match reasons.into_iter().flatten().next() {
                    Some(reason) => {
                        recorder.note(&format!("Skipped {datatype}{op}: {reason}")).map(|()| true)
                    }
                    None => Ok(false),
                }
            })?;
            if is_refused {
                return Ok(false);
            }
        } else if let Some(reason) = reason {
            bail!("{reason}; choose another -d or -o");
        }
        if let (Some(recorder), Some(limit)) =
            (&mut self.recorder, series.limit(self.local.spec.size()))
        {
            let checked =
                if limit == Limit::ScaleUnderflows { "Not checked" } else { "Weakly checked" };
            recorder.note(&format!("{checked} {datatype} avg: {limit}"))?;
        }
        Ok(true)
    }

    fn warm_up(&mut self, series: &Series) -> Result<()> {
        for size in self.plan.sweep.warm_up_sizes() {
            let experiment = self.begin(series, size, Placement::OutOfPlace);
            self.local.warm_up(&experiment)?;
        }
        // Without a warm-up, this waits for the operation that `admit` issued.
        self.local.wait()
    }

    fn begin<'s>(&self, series: &Series<'s>, size: usize, placement: Placement) -> Experiment<'s> {
        let experiment = Experiment::new(&self.local, series, size, placement);
        if self.threads.thread == 0 {
            self.session
                .watchdog
                .progress()
                .set_case(series.case(&experiment.shape).with_placement(placement));
        }
        experiment
    }

    fn row(&mut self, series: &Series, size: usize) -> Result<Option<Stop>> {
        let (seed, mut placements) = (self.checks.next_seed, Vec::new());
        for &placement in &self.plan.sweep.placements {
            if !placements.is_empty() {
                std::thread::sleep(self.plan.sweep.rest);
            }
            let experiment = self.begin(series, size, placement);
            placements.push(self.local.measure(
                &experiment,
                &mut self.threads,
                &mut self.checks,
            )?);
        }
        let own = ThreadRow { placements, signal: self.session.watchdog.signal() };
        let decision = self.report(&own, |recorder, all| recorder.row(series, size, seed, &all))?;
        self.checks.diagnoses = decision.diagnoses;
        Ok(decision.stop)
    }
}
