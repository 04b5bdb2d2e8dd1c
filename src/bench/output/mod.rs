//! What a benchmark writes while it runs. Each format is one [`Sink`].

mod csv;
mod groups;
mod iterations;
mod json;
mod numbers;
mod soak;
mod stragglers;
mod table;
mod traffic;

use std::sync::Arc;

use anyhow::Result;
use backend::Library;
use collectives::Collective;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use records::failure::explain;
use records::gate::live::{LiveVerdict, Totals};
use records::record::{Record, Setup};
use records::text::print;
use records::units::Bytes;

pub use self::iterations::Iterations;
use super::memory::MemoryUse;
use crate::job::{Config, RankMap, Session};

/// What does not change during a run.
pub struct Heading {
    pub config: Config,
    pub setup: Setup,
    pub library: Library,
    pub rank_map: Arc<RankMap>,
}

impl Heading {
    /// `max` is the largest size that fits in memory.
    pub fn of(session: &Session, max: Bytes) -> Self {
        let dropped_from = session.config.sweep.planned_sizes().first_above(max);
        Self {
            config: session.config.clone(),
            setup: Setup { dropped_from, ..session.setup() },
            library: session.backend.library(),
            rank_map: session.rank_map.clone(),
        }
    }
}

pub struct TableRow {
    /// The size before the collective rounded it.
    pub asked: Bytes,
    pub placements: Vec<PlacementResult>,
}

/// One placement's half of a row.
pub struct PlacementResult {
    /// As nccl-tests shows it, with split groups averaged.
    pub record: Record,
    /// With the times of split groups, and the speed of the slowest.
    pub of_groups: Option<Record>,
    /// The threads whose check failed.
    pub failed_checks: u64,
    /// Of wrong data. Its first line stands alone.
    pub explanation: Option<String>,
    /// Under `-I`: for each process, each iteration's time.
    pub iterations_of_processes: Vec<Vec<f64>>,
    /// Under `--per-rank`.
    pub lateness_us: Vec<f64>,
}

impl PlacementResult {
    pub fn judged(&self) -> &Record {
        self.of_groups.as_ref().unwrap_or(&self.record)
    }
}

trait Sink: Send {
    /// Starts a collective's table. `max` is the largest size that fits in memory.
    fn begin(&mut self, _collective: &'static dyn Collective, _max: Bytes) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, row: &TableRow) -> Result<()>;

    /// Ends a table. It is not called when the run is cut short.
    fn conclude(&mut self, _totals: &Totals, _memory: Option<MemoryUse>) -> Result<()> {
        Ok(())
    }

    /// Ends the run, however it went.
    fn end(&mut self, _verdict: &LiveVerdict) -> Result<()> {
        Ok(())
    }
}

/// The CSV and the JSON. They are kept apart from what prints, so that a pipe that nobody reads
/// does not keep them from being finished.
pub struct Files(Vec<Box<dyn Sink>>);

impl Files {
    /// Creates them now, so that no mistake in a name costs a run.
    pub fn create(heading: &Arc<Heading>) -> Result<Self> {
        let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
        if let Some(path) = &heading.config.output.csv {
            sinks.push(Box::new(csv::Csv::create(path, heading.clone())?));
        }
        if let Some(path) = &heading.config.output.json {
            sinks.push(Box::new(json::Json::create(path, heading.clone())?));
        }
        Ok(Self(sinks))
    }

    pub fn row(&mut self, row: &TableRow) -> Result<()> {
        self.0.iter_mut().try_for_each(|sink| sink.row(row))
    }

    /// One file that cannot be finished must not spoil the others.
    pub fn end(mut self, verdict: &LiveVerdict) -> Result<()> {
        self.0.iter_mut().map(|sink| sink.end(verdict)).collect_vec().into_iter().collect()
    }
}

pub struct Printers {
    sinks: Vec<Box<dyn Sink>>,
    progress: ProgressBar,
    /// Lines that wait for the first table, since nothing may precede its first line.
    early_notes: Option<String>,
}

impl Printers {
    pub fn new(heading: &Arc<Heading>) -> Self {
        let config = &heading.config;
        let mut sinks: Vec<Box<dyn Sink>> = vec![Box::new(table::Table::new(heading.clone()))];
        if heading.setup.groups > Some(1) {
            sinks.push(Box::new(groups::GroupSummary::new(heading.rank_map.clone())));
        }
        if config.variables.traffic_summary {
            sinks.push(Box::new(traffic::TrafficSummary(heading.clone())));
        }
        if config.sweep.is_soak() {
            sinks.push(Box::new(soak::Soak::default()));
        }
        if config.method.per_rank {
            sinks.push(Box::new(stragglers::Stragglers::new(heading.rank_map.clone())));
        }
        Self { sinks, progress: ProgressBar::hidden(), early_notes: Some(String::new()) }
    }

    /// `rows` is how many to expect, unless the run goes on until it is stopped.
    pub fn begin(
        &mut self,
        collective: &'static dyn Collective,
        max: Bytes,
        rows: Option<u64>,
    ) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|sink| sink.begin(collective, max))?;
        print(&self.early_notes.take().unwrap_or_default())?;
        // It draws only to a terminal, and only between rows.
        let (bar, template) = match rows {
            Some(rows) => (ProgressBar::new(rows), "{msg} {wide_bar} {pos}/{len} rows, {elapsed}"),
            None => (ProgressBar::no_length(), "{msg} {pos} rows, {elapsed}"),
        };
        self.progress =
            bar.with_style(ProgressStyle::with_template(template)?).with_message(collective.name());
        Ok(())
    }

    pub fn note(&mut self, text: &str) -> Result<()> {
        // Parsers take a line with ` on ` for a rank's.
        let line = format!("# {}\n", text.replace(" on ", " at "));
        let Some(notes) = &mut self.early_notes else {
            return self.progress.suspend(|| print(&line));
        };
        notes.push_str(&line);
        Ok(())
    }

    pub fn row(&mut self, row: &TableRow) -> Result<()> {
        self.progress.inc(1);
        self.progress.suspend(|| {
            let written = self.sinks.iter_mut().try_for_each(|sink| sink.row(row));
            row.placements.iter().filter_map(|half| half.explanation.as_deref()).for_each(explain);
            written
        })
    }

    pub fn conclude(
        &mut self,
        totals: &Totals,
        memory: Option<MemoryUse>,
        another_follows: bool,
    ) -> Result<()> {
        self.progress.finish_and_clear();
        // Before the footer, so that a log cut off after it cannot pass for the whole run.
        if another_follows {
            print("# Another collective follows\n")?;
        }
        self.sinks.iter_mut().try_for_each(|sink| sink.conclude(totals, memory))?;
        print("#\n\n")
    }

    pub fn end(mut self, verdict: &LiveVerdict) -> Result<()> {
        self.progress.finish_and_clear();
        self.sinks.iter_mut().try_for_each(|sink| sink.end(verdict))?;
        print(&verdict.pass_lines.iter().map(|line| format!("# {line}\n")).join(""))
    }
}
