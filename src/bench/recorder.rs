//! Thread 0 of rank 0 turns every thread's measurements into rows, and decides when to stop.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use collectives::{Collective, Placement};
use control::watchdog::Heartbeat;
use itertools::Itertools;
use records::failure::{Failure, Status};
use records::gate::live::LiveJudge;
use records::record::Case;
use records::text::print;
use records::units::Bytes;
use serde::{Deserialize, Serialize};
use signal_hook::low_level::signal_name;

use super::memory::MemoryUse;
use super::output::{Heading, Outputs, PlacementResult, TableRow};
use super::sweep::SweepPlan;
use crate::job::{Config, Selection, Session};
use crate::measure::diagnosis::{self, MOST_DIAGNOSES};
use crate::measure::{Measurement, Series};

/// One thread's part in a row.
#[derive(Serialize, Deserialize)]
pub struct ThreadRow {
    pub placements: Vec<Measurement>,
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

/// The judge and the printers. Whoever ends the run takes them, and that may be the watchdog.
type OpenRun = Mutex<Option<(LiveJudge, Outputs)>>;

/// Finishes every file, and gives the failure that the run ends with.
fn end_run(run: &OpenRun, cut_short: Option<Failure>) -> Result<Option<Failure>> {
    let Some((judge, outputs)) = run.lock().unwrap().take() else { return Ok(cut_short) };
    let (verdict, pages_written) = judge.end_run(cut_short);
    outputs.end(&verdict).and(pages_written)?;
    print(&verdict.pass_lines.iter().map(|line| format!("# {line}\n")).join(""))?;
    Ok(verdict.failure)
}

pub struct Recorder {
    heading: Arc<Heading>,
    run: Arc<OpenRun>,
    heartbeat: Arc<Heartbeat>,
    deadline: Option<Instant>,
    signal: Option<i32>,
    diagnosed: u32,
}

impl Recorder {
    pub fn open(session: &Session) -> Result<Self> {
        let (config, heading) = (&session.config, Arc::new(Heading::of(session)));
        config.output_files()?;
        let only = config.selection.collectives().iter().exactly_one().ok().map(|it| it.name());
        let judge = LiveJudge::prepare(
            &config.gate,
            only,
            heading.setup.clone(),
            config.variables.min_busbw,
        )?;
        let run = Arc::new(Mutex::new(Some((judge, Outputs::open(&heading)?))));
        let cut_short = run.clone();
        session.watchdog.on_early_end(move |failure| {
            end_run(&cut_short, Some(failure.clone())).ok().flatten().unwrap_or(failure)
        });
        let heartbeat = session.watchdog.progress().heartbeats()[0].clone();
        Ok(Self { heading, run, heartbeat, deadline: None, signal: None, diagnosed: 0 })
    }

    /// Does nothing once the run has been cut short.
    fn write(&self, write: impl FnOnce(&mut LiveJudge, &mut Outputs) -> Result<()>) -> Result<()> {
        let mut run = self.run.lock().unwrap();
        run.as_mut()
            .map_or(Ok(()), |(judge, outputs)| self.heartbeat.writing(|| write(judge, outputs)))
    }

    pub fn begin(&mut self, collective: &'static dyn Collective, plan: &SweepPlan) -> Result<()> {
        let sweep = &plan.sweep;
        let share = sweep.duration.map(|duration| duration / plan.collectives.len() as u32);
        self.deadline = share.and_then(|share| Instant::now().checked_add(share));
        let series = sweep.pairs(collective).len() * plan.roots(collective).len();
        let rows =
            (series as u64).saturating_mul(sweep.size_count()).saturating_mul(sweep.cycles.into());
        self.write(|_, outputs| {
            outputs.begin(collective, sweep.max, (!sweep.is_soak()).then_some(rows))
        })
    }

    pub fn note(&mut self, text: &str) -> Result<()> {
        self.write(|_, outputs| outputs.note(text))
    }

    pub fn row(
        &mut self,
        series: &Series,
        size: usize,
        seed: u64,
        threads: &[ThreadRow],
    ) -> Result<Decision> {
        let mut row = TableRow { asked: size.into(), placements: Vec::new() };
        for (index, placement) in
            self.heading.config.sweep.placements.clone().into_iter().enumerate()
        {
            let measured = threads.iter().map(|thread| &thread.placements[index]).collect_vec();
            row.placements.push(self.combine(series, (size, placement), seed, &measured));
        }
        self.write(|judge, outputs| {
            row.placements.iter().for_each(|half| judge.observe(&half.record, half.failed_checks));
            outputs.row(&row)
        })?;
        self.signal = threads.iter().find_map(|thread| thread.signal);
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let stop = self.signal.map(|_| Stop::Signal).or(is_late.then_some(Stop::TimeIsUp));
        Ok(Decision { stop, diagnoses: self.diagnosed < MOST_DIAGNOSES })
    }

    fn combine(
        &mut self,
        series: &Series,
        (size, placement): (usize, Placement),
        seed: u64,
        threads: &[&Measurement],
    ) -> PlacementResult {
        let Heading { config, setup, rank_map, .. } = &*self.heading;
        let (method, ranks) = (&config.method, setup.ranks.expect("a live run knows its ranks"));
        let times = threads.iter().map(|thread| thread.timing.time).collect_vec();
        let mut record = series.record(ranks, size, placement, method.average.of(&times));
        if config.output.cpu_time {
            record.cpu_time_us = Some(threads[0].timing.time_to_issue);
        }
        if method.per_rank {
            let of_its_ranks = |&time| vec![time; config.layout.per_thread as usize];
            record.rank_times_us = times.iter().flat_map(of_its_ranks).collect();
        }
        let (failed_checks, wrong) = Measurement::wrong_data(threads.iter().copied());
        if failed_checks > 0 || (method.checks > 0 && series.is_checked(placement, ranks)) {
            record.wrong = Some(wrong.iter().map(|rank| rank.elements).sum());
        }
        let explanation = (failed_checks > 0).then(|| {
            self.diagnosed = self.diagnosed.saturating_add(1);
            let command = command_to_repeat(config, &record.case, size.into(), seed);
            diagnosis::explain(&record, &wrong, |ranks| rank_map.name(ranks), &command)
        });
        let processes = threads.chunks(config.layout.threads as usize);
        let iterations =
            processes.map(Measurement::slowest_iterations).filter(|times| !times.is_empty());
        PlacementResult {
            record,
            failed_checks,
            explanation,
            iterations_of_processes: iterations.collect(),
            lateness_us: threads
                .iter()
                .flat_map(|thread| &thread.timing.lateness)
                .copied()
                .collect(),
        }
    }

    pub fn conclude(&mut self, memory: Vec<MemoryUse>, another_follows: bool) -> Result<()> {
        let most = memory.into_iter().reduce(|a, b| [0, 1, 2].map(|stage| a[stage].max(b[stage])));
        self.write(|judge, outputs| outputs.conclude(&judge.end_table(), most, another_follows))
    }

    /// Closes the outputs, and says how the run ended.
    pub fn finish(self) -> Result<Status> {
        let interruption = self.signal.map(|signal| {
            let name = signal_name(signal).unwrap_or("a signal");
            let message = format!(
                "{name} stopped the run; the results so far are kept, and marked as incomplete"
            );
            Failure::new(Status::Signal(signal), message)
        });
        Ok(Failure::report(self.heartbeat.writing(|| end_run(&self.run, interruption))?))
    }
}

/// The command that runs `case`, which the sweep asked for as `size`, again with the same data.
fn command_to_repeat(config: &Config, case: &Case, size: Bytes, seed: u64) -> String {
    let program = std::env::args_os().next().unwrap_or_default();
    let mut words = vec![program.to_string_lossy().into_owned()];
    if !matches!(config.selection, Selection::Binary(_)) {
        words.extend(["run".into(), case.collective.to_string()]);
    }
    words.extend(config.flags_for_a_case.iter().cloned());
    let own =
        [("-b", size.to_string()), ("-e", size.to_string()), ("-d", case.datatype.name().into())]
            .into_iter()
            .chain(case.op.map(|op| ("-o", op.name().into())))
            .chain(case.root.map(|root| ("-r", root.to_string())))
            .chain(config.injections.iter().map(|fault| ("--inject", fault.to_string())))
            .chain([("--seed", seed.to_string())]);
    words.extend(own.flat_map(|(flag, value)| [flag.into(), value]));
    shlex::try_join(words.iter().map(String::as_str)).expect("arguments hold no NUL")
}
