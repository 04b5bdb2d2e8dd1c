//! One table with its preamble and footer.

use std::collections::HashSet;

use anyhow::{Result, anyhow};

use super::Line;
use super::layout::{Check, Layout};
use super::parameters::Parameters;
use super::row::{LogRow, Progress, Start};
use super::unknown::UnknownTable;
use crate::formats::devices::{self, Device};
use crate::formats::ending::{Death, Ending};
use crate::formats::{ReadContext, field};
use crate::record::{Placement, Record, Setup};

/// The lines that every table prints in this order. One that comes again starts the next table.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Stage {
    #[default]
    Version,
    Program,
    Parameters,
    Devices,
    Header,
    Rows,
    Verdict,
    Average,
}

#[derive(Default)]
pub struct Table<'a> {
    pub label: &'a str,
    pub first_stage: Stage,
    pub stage: Stage,
    pub program: Option<&'a str>,
    /// The words of the `nccl-tests version` line.
    pub version: &'a str,
    pub is_rccl: bool,
    /// The only version that a log of 2018 states.
    pub compiled_with: Option<&'a str>,
    pub threads: Option<&'a str>,
    pub parameters: Parameters<'a>,
    /// The name and version that the library printed itself.
    pub banner: Option<String>,
    pub run_id: &'a str,
    pub injected: &'a str,
    pub shares_device: bool,
    pub announces_another: bool,
    pub sole_placement: Option<Placement>,
    pub layout: Option<Layout>,
    /// The footer's count of failed checks.
    pub failed_checks: Option<(Line<'a>, u64)>,
    pub average: Option<(Line<'a>, f64)>,
    pub ending: Ending,
    /// A last line that stops before it can be told from a row.
    pub torn_line: Option<Line<'a>>,
    /// Numbers that were no rows. They matter only if the table has no rows.
    pub unknown: Option<UnknownTable<'a>>,
    /// The first line that says that a process died.
    death_line: Option<Line<'a>>,
    devices: Vec<Device<'a>>,
    hosts: HashSet<&'a str>,
    unfinished: Option<Box<LogRow<'a>>>,
    has_deviations: bool,
    records: Vec<Record>,
}

impl<'a> Table<'a> {
    pub fn new(label: &'a str, program: Option<&'a str>, stage: Stage) -> Self {
        Self { label, program, first_stage: stage, stage, ..Self::default() }
    }

    pub fn note_death(&mut self, line: Line<'a>, death: Death) {
        self.ending.death = self.ending.death.max(Some(death));
        self.death_line.get_or_insert(line);
    }

    /// The host of a job of one rank. busbw refuses to run as several such jobs.
    pub fn host_if_alone(&self) -> Option<&'a str> {
        let [only] = &self.devices[..] else { return None };
        (only.rank == 0 && self.stated("busbw=").is_none()).then_some(only.host)
    }

    pub fn has_wrong_data(&self) -> bool {
        self.ending.reports_wrong_data || self.records.iter().any(|record| record.wrong > Some(0))
    }

    /// A run that says why it has no rows may have printed any numbers on the way.
    pub fn require_known_layout(&self) -> Result<()> {
        let Ending { stopped, reports_failure, death, .. } = self.ending;
        let has_failed = stopped.is_some() || reports_failure || death.is_some();
        let has_rows = !self.records.is_empty() || self.unfinished.is_some();
        match self.unknown {
            Some(unknown) if !has_rows && !has_failed => Err(unknown.error()),
            _ => Ok(()),
        }
    }

    pub fn expects_rows(&self) -> bool {
        matches!(self.stage, Stage::Header | Stage::Rows)
    }

    pub fn add_device(&mut self, device: Device<'a>) {
        self.hosts.insert(device.host);
        self.devices.push(device);
    }

    pub fn start_row(&mut self, line: Line<'a>, start: Start) -> Result<()> {
        self.require_whole_rows()?;
        self.keep(LogRow::new(line, start, self.layout, &self.hosts));
        Ok(())
    }

    /// Takes numbers that have no size before them.
    pub fn resume_row(&mut self, line: Line<'a>, numbers: &[&str]) -> Result<()> {
        let mut row = self.unfinished.take().ok_or_else(|| unreadable(line))?;
        row.resume(numbers, &self.hosts);
        self.keep(*row);
        Ok(())
    }

    /// Only the last row of a killed run may be unfinished.
    pub fn require_whole_rows(&self) -> Result<()> {
        self.unfinished.as_ref().map_or(Ok(()), |row| Err(unreadable(row.line)))
    }

    fn keep(&mut self, row: LogRow<'a>) {
        if row.progress == Progress::Whole {
            self.records.extend(row.records());
            self.has_deviations |= row.has_deviation;
            self.ending.reports_wrong_data |= row.deviation_is_too_large;
        } else {
            self.unfinished = Some(Box::new(row));
        }
    }

    pub fn finish(mut self, context: &mut ReadContext) -> (Setup, Vec<Record>, Ending) {
        if let Some(line) = self.unfinished.as_ref().map(|row| row.line).or(self.torn_line) {
            context.warn(format!("{line}: the run stops inside this row: {}", line.quoted()));
        }
        if let Some((line, 1..)) = self.failed_checks
            && self.records.iter().all(|record| record.wrong < Some(1))
        {
            context.warn(format!("{line}: only the footer reports wrong data"));
        }
        self.ending.is_whole = self.is_whole();
        if let Some((line, stated, found)) = self.disagreeing_average()
            && self.failed_checks.is_some()
            && self.ending.stopped.is_none()
        {
            context.warn(format!(
                "{line}: the average is {stated} but the rows give {found:.2}, so rows are \
                 missing or changed; the run counts as cut off"
            ));
        }
        if let Some(line) = self.death_line {
            context.warn(format!("{line}: a process of the job failed: {}", line.quoted()));
        }
        if self.has_deviations && (self.failed_checks.is_none() || self.ending.reports_wrong_data) {
            self.records.iter_mut().for_each(|record| record.wrong = None);
        }
        context.name_collective(self.program, &mut self.records);
        self.records.shrink_to_fit();
        let setup = self.setup();
        if let Some(sizes) = self.parameters.sizes() {
            let sweeps = self.records.chunk_by_mut(|a, b| a.case.sweep() == b.case.sweep());
            sweeps.for_each(|sweep| sizes.assign(sweep, setup.ranks));
        }
        (setup, self.records, self.ending)
    }

    pub fn is_whole(&self) -> bool {
        self.failed_checks.is_some()
            && self.average.is_some()
            && self.disagreeing_average().is_none()
    }

    /// The tail of a log has a footer too, and only the fast rows. The average gives that away.
    /// Gives its line, what that states, and what the rows give.
    fn disagreeing_average(&self) -> Option<(Line<'a>, f64, f64)> {
        let (line, stated) = self.average?;
        // In the days of the `error` column, each thread added its own unprinted numbers.
        let is_old = self.layout.is_some_and(|layout| layout.check == Check::Deviation);
        if is_old && self.threads.is_some_and(|threads| threads != "1") {
            return None;
        }
        let rates = || self.records.iter().map(|record| record.busbw_gb_s);
        let mean = |sum: f64| sum.abs() / self.records.len().max(1) as f64;
        let (found, slack) = (mean(rates().sum()), mean(rates().map(rounding_error).sum()));
        // nccl-tests divides by zero in a row of size 0, and then its average is no number either.
        let is_excused = stated.is_nan() && self.records.iter().any(|it| it.case.size.0 == 0);
        let agrees = is_excused || (found - stated).abs() <= slack + rounding_error(stated);
        (!agrees).then_some((line, stated, found))
    }

    fn stated(&self, key: &str) -> Option<&'a str> {
        self.version.split(' ').find_map(|word| word.strip_prefix(key))
    }

    fn setup(&self) -> Setup {
        let stated = |key| self.stated(key);
        let listed = devices::setup_of(&self.devices, 1);
        let is_rccl = self.is_rccl || self.banner.as_ref().is_some_and(|it| it.starts_with("RCCL"));
        let backend = if is_rccl { "rccl" } else { devices::backend_of(&listed) };
        let code = stated("nccl-library=").or(stated("rccl-library="));
        let linked = code.and_then(|code| field::library_version(backend, code.parse().ok()?));
        let compiled = self.compiled_with.map(|version| format!("NCCL {version}"));
        let library = stated("library=").map(|library| library.replacen('-', " ", 1));
        let is_ours = stated("busbw=").is_some();
        Setup {
            run_id: self.run_id.into(),
            backend: stated("backend=").or(self.threads.and(Some(backend))).map(String::from),
            library_version: library.or(self.banner.clone()).or(linked).or(compiled),
            shared_device: if is_ours { Some(self.shares_device) } else { listed.shared_device },
            injected: self.injected.into(),
            method: self.parameters.method(),
            settings: self.parameters.settings.map(String::from),
            label: self.parameters.label.map(String::from),
            dropped_from: self.parameters.dropped_from(),
            ..listed
        }
    }
}

/// How far a rate may be from what six characters show of it.
fn rounding_error(rate: f64) -> f64 {
    match rate {
        ..1e3 => 0.006,
        ..1e4 => 0.06,
        ..1e6 => 0.6,
        _ => rate / 2.0,
    }
}

pub fn unreadable(line: Line) -> anyhow::Error {
    anyhow!(
        "{line}: cannot read the row {}; mend it, or keep other output out of the table \
         (NCCL_DEBUG_FILE does that for NCCL's)",
        line.quoted()
    )
}
