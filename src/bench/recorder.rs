//! Thread 0 of rank 0 turns every thread's measurements into rows, and decides when to stop.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use collectives::{Collective, Placement};
use control::watchdog::Heartbeat;
use itertools::Itertools;
use records::failure::{Failure, Status};
use records::gate::live::LiveJudge;
use records::record::{Case, Record};
use records::units::Bytes;
use serde::{Deserialize, Serialize};
use signal_hook::low_level::signal_name;

use super::memory::MemoryUse;
use super::output::{Files, Heading, Iterations, PlacementResult, Printers, TableRow};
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

/// Whoever ends the run takes these, and that may be the watchdog.
struct OpenRun {
    judged: Mutex<Option<(LiveJudge, Files)>>,
    printers: Mutex<Option<Printers>>,
}

impl OpenRun {
    /// Finishes every file, and gives the failure that the run ends with.
    fn end(&self, cut_short: Option<Failure>) -> Option<Failure> {
        let Some((judge, files)) = self.judged.lock().unwrap().take() else { return cut_short };
        let is_cut_short = cut_short.is_some();
        let (verdict, pages_written) = judge.end_run(cut_short);
        let mut written = files.end(&verdict).and(pages_written);
        // Whoever holds them is stuck in a write.
        if let Some(printers) = self.printers.try_lock().ok().and_then(|mut it| it.take()) {
            written = written.and_then(|()| printers.end(&verdict));
        }
        let has_wrong_data = !verdict.totals.is_data_right();
        match written.map_err(Failure::from) {
            Err(error) if !has_wrong_data && !is_cut_short => return Some(error),
            Err(error) => error.explain(),
            Ok(()) => {}
        }
        verdict.failure
    }
}

pub struct Recorder {
    heading: Arc<Heading>,
    run: Arc<OpenRun>,
    heartbeat: Arc<Heartbeat>,
    /// The ranks of each.
    groups: Vec<Vec<u32>>,
    /// The size of rank 0's, whose rows the table shows.
    first_group: u32,
    deadline: Option<Instant>,
    signal: Option<i32>,
    diagnosed: u32,
}

impl Recorder {
    /// Fails, with every file finished, if the gate could not pass this plan.
    pub fn open(session: &Session, plan: &SweepPlan) -> Result<Self> {
        let (config, heading) = (&session.config, Arc::new(Heading::of(session, plan.sweep.max)));
        let only = config.selection.collectives().iter().exactly_one().ok().map(|it| it.name());
        let mut judge = LiveJudge::prepare(&config.gate, only, heading.setup.clone())?;
        let groups = session.rank_map.groups().into_values().collect_vec();
        let first_group = groups.iter().find(|ranks| ranks[0] == 0).map_or(0, Vec::len) as u32;
        let attainable = judge.require_attainable(plan.best_records(session, first_group));
        let judged = Mutex::new(Some((judge, Files::create(&heading)?)));
        let run = Arc::new(OpenRun { judged, printers: Mutex::new(Some(Printers::new(&heading))) });
        let cut_short = run.clone();
        session.watchdog.on_early_end(move |it| cut_short.end(Some(it.clone())).unwrap_or(it));
        attainable?;
        let heartbeat = session.watchdog.progress().heartbeats()[0].clone();
        Ok(Self {
            heading,
            run,
            heartbeat,
            groups,
            first_group,
            deadline: None,
            signal: None,
            diagnosed: 0,
        })
    }

    /// Does nothing once the run has been cut short.
    fn print(&self, print: impl FnOnce(&mut Printers) -> Result<()>) -> Result<()> {
        let mut printers = self.run.printers.lock().unwrap();
        printers.as_mut().map_or(Ok(()), |printers| self.heartbeat.writing(|| print(printers)))
    }

    pub fn begin(&mut self, collective: &'static dyn Collective, plan: &SweepPlan) -> Result<()> {
        let sweep = &plan.sweep;
        let share = sweep.duration.map(|duration| duration / plan.collectives.len() as u32);
        self.deadline = share.and_then(|share| Instant::now().checked_add(share));
        let series = sweep.pairs(collective).len() * plan.roots(collective).len();
        let rows =
            (series as u64).saturating_mul(sweep.size_count()).saturating_mul(sweep.cycles.into());
        self.print(|printers| {
            printers.begin(collective, sweep.max, (!sweep.is_soak()).then_some(rows))
        })
    }

    pub fn note(&mut self, text: &str) -> Result<()> {
        self.print(|printers| printers.note(text))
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
        // Files come first, so that they hold every row that the table shows.
        if let Some((judge, files)) = &mut *self.run.judged.lock().unwrap() {
            for half in &row.placements {
                judge.observe(half.judged(), half.record.busbw_gb_s, half.failed_checks);
            }
            self.heartbeat.writing(|| files.row(&row))?;
        }
        self.print(|printers| printers.row(&row))?;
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
        let Heading { config, rank_map, .. } = &*self.heading;
        let (method, ranks) = (&config.method, self.first_group);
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
        let iterations = processes
            .map(Measurement::slowest_iterations)
            .filter(|times| !times.is_empty())
            .collect_vec();
        record.iterations =
            Iterations::new(&iterations, method.skipped_iterations).map(|it| it.stats());
        PlacementResult {
            of_groups: (self.groups.len() > 1)
                .then(|| self.of_groups(series, size, &record, &times)),
            record,
            failed_checks,
            explanation,
            iterations_of_processes: iterations,
            lateness_us: threads
                .iter()
                .flat_map(|thread| &thread.timing.lateness)
                .copied()
                .collect(),
        }
    }

    /// `shown` with each group's own time, and the worst group's speed. `times` are the threads'.
    fn of_groups(&self, series: &Series, size: usize, shown: &Record, times: &[f64]) -> Record {
        let config = &self.heading.config;
        let of_group = |ranks: &Vec<u32>| {
            let threads = ranks.iter().map(|rank| rank / config.layout.per_thread).dedup();
            let time =
                config.method.average.of(&threads.map(|it| times[it as usize]).collect_vec());
            series.record(ranks.len() as u32, size, shown.placement, time)
        };
        let groups = self.groups.iter().map(of_group).collect_vec();
        let group_times_us = groups.iter().filter_map(|group| group.time_us).collect_vec();
        let least =
            |rate: fn(&Record) -> f64| groups.iter().map(rate).fold(f64::INFINITY, f64::min);
        Record {
            time_us: group_times_us.iter().copied().reduce(f64::max),
            algbw_gb_s: least(|group| group.algbw_gb_s),
            busbw_gb_s: least(|group| group.busbw_gb_s),
            group_times_us,
            ..shown.clone()
        }
    }

    pub fn conclude(
        &mut self,
        collective: &dyn Collective,
        memory: Vec<MemoryUse>,
        another_follows: bool,
    ) -> Result<()> {
        let most = memory.into_iter().reduce(|a, b| [0, 1, 2].map(|stage| a[stage].max(b[stage])));
        let totals =
            self.run.judged.lock().unwrap().as_mut().map(|it| it.0.end_table(collective.name()));
        self.print(|printers| printers.conclude(&totals.unwrap_or_default(), most, another_follows))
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
        Ok(Failure::report(self.heartbeat.writing(|| self.run.end(interruption))))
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
