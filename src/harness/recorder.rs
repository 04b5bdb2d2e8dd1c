//! The job's first thread turns every thread's report into rows, and decides when to stop.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::Result;
use collectives::{Collective, Placement};
use itertools::Itertools;
use jiff::Timestamp;
use records::failure::{Failure, Status};
use records::gate::live::LiveJudge;
use records::record::Record;
use serde::{Deserialize, Serialize};
use signal_hook::low_level::signal_name;
use verifiable::Limit;

use super::Series;
use super::sweep::Agenda;
use super::timing::Timing;
use crate::backend::MemoryUse;
use crate::bench::output::{self, Heading, Outputs, PlacementResult, TableRow};
use crate::diagnosis::{self, Finding, MOST_DIAGNOSES};
use crate::plan::Average;
use crate::session::Session;
use crate::supervisor::Event;

#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub timing: Timing,
    /// The number of the first check that failed in this thread, and what it found.
    pub first_failure: Option<(u32, Vec<Finding>)>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub placements: [Measured; 2],
    pub signal: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Signal,
    TimeIsUp,
}

#[derive(Serialize, Deserialize)]
pub struct Decision {
    pub stop: Option<Stop>,
    pub diagnoses: bool,
}

/// The judge and the printers, which the supervisor ends if the run is cut short.
pub struct Ledger {
    /// Gone once the run has ended.
    judge: Option<LiveJudge>,
    pub outputs: Outputs,
}

impl Ledger {
    fn open(heading: &Arc<Heading>) -> Result<Self> {
        let plan = &heading.plan;
        output::output_files(plan)?;
        let only = plan.selection.collectives().iter().exactly_one().ok();
        let judge = LiveJudge::prepare(
            &plan.options.gate.spec(),
            only.map(|collective| collective.name()),
            heading.setup.clone(),
            plan.variables.min_busbw,
        )?;
        Ok(Self { judge: Some(judge), outputs: Outputs::open(heading)? })
    }

    fn row(&mut self, row: &TableRow) -> Result<()> {
        let Some(judge) = &mut self.judge else { return Ok(()) };
        for half in &row.placements {
            judge.observe(&half.record, half.failed_checks);
        }
        self.outputs.row(row)
    }

    fn end_table(&mut self, memory: Option<MemoryUse>, another_follows: bool) -> Result<()> {
        let Some(judge) = &mut self.judge else { return Ok(()) };
        self.outputs.conclude(&judge.end_table(), memory, another_follows)
    }

    fn end(&mut self, cut_short: Option<Failure>) -> Result<Option<Failure>> {
        let Some(judge) = self.judge.take() else { return Ok(cut_short) };
        let (verdict, pages_written) = judge.end_run(cut_short);
        self.outputs.end(&verdict)?;
        pages_written?;
        output::announce_pass(&verdict)?;
        Ok(verdict.failure)
    }
}

pub struct Recorder {
    heading: Arc<Heading>,
    ledger: Arc<Mutex<Ledger>>,
    deadline: Option<Instant>,
    signal: Option<i32>,
    diagnosed: u32,
}

impl Recorder {
    pub fn open(session: &Session) -> Result<Self> {
        let heading = Arc::new(Heading::of(session));
        let ledger = Arc::new(Mutex::new(Ledger::open(&heading)?));
        let cut_short = ledger.clone();
        session.supervisor.tell(Event::Opened(Box::new(move |failure| {
            drop(cut_short.lock().unwrap().end(Some(failure.clone())))
        })));
        Ok(Self { heading, ledger, deadline: None, signal: None, diagnosed: 0 })
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    pub fn begin(&mut self, collective: &'static dyn Collective, agenda: &Agenda) -> Result<()> {
        let sweep = &agenda.sweep;
        self.deadline = sweep.duration.and_then(|duration| {
            Instant::now().checked_add(duration / agenda.collectives.len() as u32)
        });
        let series = self.heading.plan.pairs(collective).len() * agenda.roots(collective).len();
        let rows =
            (series as u64).saturating_mul(sweep.size_count()).saturating_mul(sweep.cycles.into());
        self.ledger().outputs.begin(
            collective,
            sweep.max,
            (!self.heading.plan.is_soak()).then_some(rows),
        )
    }

    pub fn skip(&mut self, series: &Series, reason: &str) -> Result<()> {
        let op = if series.collective.reduces() {
            format!(" {}", series.op.name())
        } else {
            String::new()
        };
        self.ledger().outputs.skip(&format!("{}{op}", series.encoding.datatype.name()), reason)
    }

    pub fn note_limit(&mut self, series: &Series, limit: Limit) -> Result<()> {
        let checked =
            if limit == Limit::ScaleUnderflows { "Not checked" } else { "Weakly checked" };
        self.ledger()
            .outputs
            .note(&format!("{checked} {} avg: {limit}", series.encoding.datatype.name()))
    }

    pub fn row(
        &mut self,
        series: &Series,
        size: usize,
        seed: u64,
        reports: &[Report],
    ) -> Result<Decision> {
        let placements = Placement::BOTH.map(|placement| {
            let measured =
                reports.iter().map(|report| &report.placements[placement as usize]).collect_vec();
            self.combine(series, size, seed, placement, &measured)
        });
        self.ledger().row(&TableRow { asked: size.into(), placements })?;
        self.signal = reports.iter().find_map(|report| report.signal);
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let stop = self.signal.map(|_| Stop::Signal).or(is_late.then_some(Stop::TimeIsUp));
        Ok(Decision { stop, diagnoses: self.diagnosed < MOST_DIAGNOSES })
    }

    fn combine(
        &mut self,
        series: &Series,
        size: usize,
        seed: u64,
        placement: Placement,
        threads: &[&Measured],
    ) -> PlacementResult {
        let Heading { plan, setup, roster, .. } = &*self.heading;
        let (options, ranks) = (&plan.options, setup.ranks.expect("a live run knows its ranks"));
        let shape = series.collective.shape(&plan.problem(ranks, size, series.encoding.datatype));
        let times = threads.iter().map(|thread| thread.timing.time);
        let time = match options.method.average {
            Average::First => threads[0].timing.time,
            Average::Mean => times.clone().sum::<f64>() / threads.len() as f64,
            Average::Min => times.clone().fold(f64::INFINITY, f64::min),
            Average::Max => times.clone().fold(0.0, f64::max),
        };
        let (algbw_gb_s, busbw_gb_s) = series.bandwidths(&shape, ranks, time);

        let failures = threads
            .iter()
            .filter_map(|thread| thread.first_failure.as_ref())
            .min_set_by_key(|(number, _)| *number);
        let findings = failures.iter().flat_map(|(_, findings)| findings).collect_vec();
        let is_checked = options.method.checks > 0 && series.is_checked(placement, ranks);
        let of_each_rank =
            times.flat_map(|time| std::iter::repeat_n(time, options.ranks.per_thread as usize));
        let record = Record {
            case: series.case(&shape),
            placement,
            time_us: Some(time),
            cpu_time_us: options.output.cpu_time.then_some(threads[0].timing.time_to_issue),
            algbw_gb_s,
            busbw_gb_s,
            wrong: (is_checked || !findings.is_empty())
                .then(|| findings.iter().map(|finding| finding.wrong).sum()),
            measured_at: Some(Timestamp::now()),
            rank_times_us: of_each_rank.filter(|_| options.method.per_rank).collect(),
        };
        let explanation = (!findings.is_empty()).then(|| {
            self.diagnosed = self.diagnosed.saturating_add(1);
            let command = plan.command_to_repeat(&record.case, size.into(), seed);
            diagnosis::explain(&record, &findings, roster, &command)
        });
        let slowest_of_process = |process: &[&Measured]| {
            let iterations = 0..process[0].timing.iterations.len();
            iterations
                .map(|index| {
                    process.iter().map(|thread| thread.timing.iterations[index]).fold(0.0, f64::max)
                })
                .collect()
        };
        PlacementResult {
            record,
            failed_checks: failures.len() as u64,
            explanation,
            iterations_of_processes: threads
                .chunks(options.ranks.threads as usize)
                .filter(|_| options.method.per_iteration)
                .map(slowest_of_process)
                .collect(),
            lateness_us: threads
                .iter()
                .flat_map(|thread| &thread.timing.lateness)
                .copied()
                .collect(),
        }
    }

    pub fn conclude(&mut self, memory: Vec<MemoryUse>, another_follows: bool) -> Result<()> {
        let most = memory.into_iter().reduce(|a, b| MemoryUse {
            communicator: a.communicator.max(b.communicator),
            buffers: a.buffers.max(b.buffers),
            operations: a.operations.max(b.operations),
        });
        self.ledger().end_table(most, another_follows)
    }

    /// Closes the outputs, and says how the run ended.
    pub fn finish(&mut self) -> Result<Status> {
        let interruption = self.signal.map(|signal| {
            let name = signal_name(signal).unwrap_or("a signal");
            Failure::new(
                Status::Signal(signal),
                format!(
                    "{name} stopped the run; the results so far are kept, and marked as incomplete"
                ),
            )
        });
        let failure = self.ledger().end(interruption)?;
        Ok(failure
            .inspect(Failure::explain)
            .inspect(output::announce_failure)
            .map_or(Status::Passed, |failure| failure.status))
    }
}
