//! What a benchmark writes while it runs. Each format is one [`Sink`].

mod csv;
mod iterations;
mod json;
mod numbers;
mod soak;
mod stragglers;
mod table;
mod traffic;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use collectives::Collective;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use records::failure::{Failure, Status, explain};
use records::formats::destination::{cannot_write, set_aside};
use records::formats::overlap::refuse_overwrites;
use records::gate::Gate;
use records::record::{End, Record, Setup};
use records::text::{counted, print};
use records::units::Bytes;

use crate::backend::{Library, MemoryUse};
use crate::plan::Plan;
use crate::roster::Roster;
use crate::session::Session;

/// What does not change during a run.
pub struct Heading {
    pub plan: Plan,
    pub setup: Setup,
    pub library: Library,
    pub roster: Arc<Roster>,
}

impl Heading {
    pub fn of(session: &Session) -> Self {
        Self {
            plan: session.plan.clone(),
            setup: session.setup(),
            library: session.backend.library(),
            roster: session.roster.clone(),
        }
    }
}

pub struct Row {
    /// The size before the collective rounded it.
    pub asked: Bytes,
    pub figures: [Figures; 2],
}

/// One placement's half of a row.
pub struct Figures {
    pub record: Record,
    /// The threads whose check failed.
    pub failed_checks: u64,
    /// Of wrong data. Its first line stands alone.
    pub explanation: Option<String>,
    /// Under `-I`: for each process, each iteration's time.
    pub iterations_of_processes: Vec<Vec<f64>>,
    /// Under `--per-rank`.
    pub lateness_us: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    busbw: f64,
    figures: u64,
    failed_checks: u64,
}

impl Totals {
    fn add(&mut self, row: &Row) {
        for figures in &row.figures {
            self.busbw += figures.record.busbw_gb_s;
            self.figures += 1;
            self.failed_checks += figures.failed_checks;
        }
    }

    fn average(&self) -> f64 {
        self.busbw / self.figures.max(1) as f64
    }

    /// Whether the average meets `NCCL_TESTS_MIN_BW`, if that is set.
    fn is_fast_enough(&self, plan: &Plan) -> Option<bool> {
        plan.variables.min_busbw.map(|least| self.average() >= 0.9 * least)
    }
}

trait Sink: Send {
    /// Starts a collective's table. `max` is the largest size that fits in memory.
    fn begin(&mut self, _collective: &'static dyn Collective, _max: Bytes) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, row: &Row) -> Result<()>;

    /// Ends a table. It is not called when the run is cut short.
    fn conclude(&mut self, _totals: &Totals, _memory: Option<MemoryUse>) -> Result<()> {
        Ok(())
    }

    /// Ends the run, however it went.
    fn end(&mut self, _totals: &Totals, _failure: Option<&Failure>) -> Result<()> {
        Ok(())
    }
}

pub struct Outputs {
    heading: Arc<Heading>,
    sinks: Vec<Box<dyn Sink>>,
    /// Gone once the run has ended.
    gate: Option<Gate>,
    progress: ProgressBar,
    table: Totals,
    run: Totals,
    too_slow: Option<String>,
    /// Lines that wait for the first table, since nothing may precede its first line.
    early_notes: Option<String>,
}

impl Outputs {
    /// Creates every file now, so that no mistake in a name costs a run.
    pub fn open(heading: &Arc<Heading>) -> Result<Self> {
        let plan = &heading.plan;
        let (options, files) = (&plan.options, &plan.options.output);
        output_files(plan)?;
        let only = plan.selection.collectives().iter().exactly_one().ok();
        let gate = Gate::prepare(&options.gate.spec(), only.map(|collective| collective.name()))?;
        // Files come first, so that they hold every row that the table shows.
        let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
        if let Some(path) = &files.csv {
            sinks.push(Box::new(csv::Csv::create(path, heading.clone())?));
        }
        if let Some(path) = &files.json {
            sinks.push(Box::new(json::Json::create(path, heading.clone())?));
        }
        sinks.push(Box::new(table::Table::new(heading.clone())));
        if plan.variables.traffic_summary {
            sinks.push(Box::new(traffic::TrafficSummary(heading.clone())));
        }
        if plan.is_soak() {
            sinks.push(Box::new(soak::Soak::default()));
        }
        if options.method.per_rank {
            sinks.push(Box::new(stragglers::Stragglers::new(heading.roster.clone())));
        }
        let (table, run) = Default::default();
        Ok(Self {
            heading: heading.clone(),
            sinks,
            gate: Some(gate),
            progress: ProgressBar::hidden(),
            table,
            run,
            too_slow: None,
            early_notes: Some(String::new()),
        })
    }

    /// `rows` is how many to expect, unless the run goes on until it is stopped.
    pub fn begin(
        &mut self,
        collective: &'static dyn Collective,
        max: Bytes,
        rows: Option<u64>,
    ) -> Result<()> {
        self.table = Totals::default();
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

    pub fn skip(&mut self, what: &str, reason: &str) -> Result<()> {
        self.note(&format!("Skipped {what}: {reason}"))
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

    pub fn row(&mut self, row: &Row) -> Result<()> {
        self.table.add(row);
        self.run.add(row);
        for figures in &row.figures {
            self.gate
                .iter_mut()
                .for_each(|gate| gate.observe(&self.heading.setup, &figures.record));
        }
        self.progress.inc(1);
        self.progress.suspend(|| {
            let written = self.sinks.iter_mut().try_for_each(|sink| sink.row(row));
            row.figures
                .iter()
                .filter_map(|figures| figures.explanation.as_deref())
                .for_each(explain);
            written
        })
    }

    pub fn conclude(&mut self, memory: Option<MemoryUse>, another_follows: bool) -> Result<()> {
        self.progress.finish_and_clear();
        let plan = &self.heading.plan;
        if let (Some(false), Some(least)) =
            (self.table.is_fast_enough(plan), plan.variables.min_busbw)
        {
            self.too_slow = Some(format!(
                "the average of {:.2} GB/s is under 90% of NCCL_TESTS_MIN_BW={least}",
                self.table.average()
            ));
        }
        // Before the footer, so that a log cut off after it cannot pass for the whole run.
        if another_follows {
            print("# Another collective follows\n")?;
        }
        self.sinks.iter_mut().try_for_each(|sink| sink.conclude(&self.table, memory))?;
        print("#\n\n")
    }

    /// Finishes every file, and gives the gravest failure: what cut the run short, wrong data, or a gate.
    pub fn end(&mut self, cut_short: Option<Failure>) -> Result<Option<Failure>> {
        let Some(mut gate) = self.gate.take() else { return Ok(cut_short) };
        self.progress.finish_and_clear();
        gate.end_run(
            &self.heading.setup,
            cut_short.as_ref().map_or(End::Complete, |failure| failure.status.end()),
        );
        let verdict = gate.conclude();
        let wrong = (self.run.failed_checks > 0).then(|| {
            Failure::new(
                Status::WrongData,
                format!("{} failed", counted(self.run.failed_checks as usize, "check")),
            )
        });
        let missed = verdict
            .as_ref()
            .ok()
            .filter(|verdict| verdict.status() != Status::Passed)
            .map(|verdict| verdict.lines());
        let missed =
            [missed.unwrap_or_default(), self.too_slow.take().into_iter().collect()].concat();
        let missed =
            (!missed.is_empty()).then(|| Failure::new(Status::GateMissed, missed.join("\n")));
        let failure = cut_short.or(wrong).or(missed);
        // One file that cannot be finished must not spoil the others. None takes a row afterwards,
        // though the workers of a run that was cut short may still bring one.
        let ended: Vec<_> =
            self.sinks.drain(..).map(|mut sink| sink.end(&self.run, failure.as_ref())).collect();
        ended.into_iter().collect::<Result<()>>()?;
        let verdict = verdict?;
        if failure.is_none() && verdict.has_rules() {
            print(&verdict.lines().iter().map(|line| format!("# {line}\n")).collect::<String>())?;
        }
        Ok(failure)
    }
}

/// Every file that the run writes. None may also be an input, or be named twice.
pub fn output_files(plan: &Plan) -> Result<Vec<PathBuf>> {
    let gate = plan.options.gate.spec();
    let files = &plan.options.output;
    let inputs = gate.inputs().into_iter().chain(plan.variables.matrix_file.as_deref());
    let outputs = gate.outputs().into_iter().chain(files.csv.as_deref());
    let outputs = outputs.chain(files.json.as_deref()).map(Path::to_owned).collect_vec();
    refuse_overwrites(inputs, &outputs)?;
    Ok(outputs)
}

/// A run that fails before it opens its files must not leave an earlier pass to be read as its own.
pub fn set_old_files_aside(plan: &Plan) -> Result<()> {
    output_files(plan)?
        .iter()
        .try_for_each(|path| set_aside(path).with_context(|| cannot_write(path)))
}

/// Health checks look for these words.
pub fn announce_failure(failure: &Failure) {
    let _ = print(&format!("# Test failure: {}; see standard error\n", failure.kind()));
}
