//! The CSV of a benchmark.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;

use super::ReadContext;
use super::csv_writer::{COLUMNS, FORMAT_VERSION};
use super::field::{self, quoted};
use super::sheet::{Schema, Sheet, SheetLine, SheetRow, named, whole, without_zero_fraction};
use crate::record::{Case, End, IterationStats, Placement, Record, Run, Setup};
use crate::units::Bytes;

pub const SCHEMA: Schema = Schema {
    columns: &COLUMNS,
    telltale: &["time_us", "algbw_gb_s", "busbw_gb_s", "run_id", "format_version", "run_end"],
    optional: SINCE_FORMAT_2,
    trailing: COLUMNS.split_at(FIRST_NEW_COLUMN + 1).1,
};

const FIRST_NEW_COLUMN: usize = 25;
const SINCE_FORMAT_2: &[&str] = COLUMNS.split_at(COLUMNS.len() - 1).0.split_at(FIRST_NEW_COLUMN).1;

/// These are empty on the line of a run that measured nothing.
const RECORD_COLUMNS: [&str; 4] = ["collective", "size", "busbw_gb_s", "wrong"];

pub fn read(sheet: &Sheet, context: &mut ReadContext) -> Result<Vec<Run>> {
    let mut reader = Reader::default();
    sheet.read(|line| match line {
        SheetLine::Header => {
            reader.close_part();
            reader.awaits_first_row = true;
            Ok(())
        }
        SheetLine::Row(row) => reader.row(&row),
    })?;
    ensure!(!reader.runs.is_empty(), "it has a header and no rows: the run measured nothing");
    reader.close_part();
    if let Some(date) = reader.unreadable_date {
        context.warn(format!("left out measured_at, which a spreadsheet rewrote as {date}"));
    }
    let setups = reader.runs.iter().map(|run| &run.setup).unique();
    for id in setups.map(|setup| &setup.run_id).duplicates().filter(|id| !id.is_empty()) {
        context.warn(format!("the rows of run {} differ in set-up, which splits it", quoted(id)));
    }
    let finish = |run: Rows| {
        let end = run.end();
        context.run(Setup { hosts: run.hosts, ..run.setup }, run.records, end)
    };
    Ok(reader.runs.into_iter().map(finish).collect())
}

#[derive(Default)]
struct Rows {
    setup: Setup,
    /// Apart from the set-up, since not every line has them.
    hosts: Option<String>,
    records: Vec<Record>,
    /// The lines' `record` numbers, which format 1 lacks.
    numbers: Vec<u64>,
    end: Option<End>,
}

impl Rows {
    /// The last line says how the run ended, and the numbers show whether all before it are there.
    fn end(&self) -> End {
        let mut numbers = self.numbers.iter().sorted().dedup().zip(1..);
        match self.end {
            None => End::CutOff,
            Some(End::Complete) if numbers.any(|(&number, due)| number != due) => End::LostRows,
            Some(end) => end,
        }
    }
}

#[derive(Default)]
struct Reader {
    /// Rows may be sorted, so a run is all rows that share a set-up.
    run_of_setup: HashMap<Setup, usize>,
    runs: Vec<Rows>,
    awaits_first_row: bool,
    /// The runs that ended since the last header.
    ended: Vec<usize>,
    unreadable_date: Option<String>,
}

impl Reader {
    fn row(&mut self, row: &SheetRow) -> Result<()> {
        let is_numbered = row.version("format_version", FORMAT_VERSION)? >= 2;
        if is_numbered {
            row.require_optional_columns()?;
        }
        let index = *self.run_of_setup.entry(setup(row)?).or_insert_with_key(|setup| {
            self.runs.push(Rows { setup: setup.clone(), ..Rows::default() });
            self.runs.len() - 1
        });
        let end = row.optional("run_end", |text| named(text, End::ALL, End::name))?;
        if end.is_none() || RECORD_COLUMNS.iter().any(|column| !row.cell(column).is_empty()) {
            let measured_at = self.date(row.cell("measured_at"));
            self.runs[index].records.push(record(row, measured_at)?);
        }
        let run = &mut self.runs[index];
        if is_numbered {
            run.numbers.push(row.parse("record", whole)?);
        }
        if run.hosts.is_none() {
            run.hosts = row.text("hosts");
        }
        if end.is_some() && matches!(run.end, None | Some(End::Complete)) {
            run.end = end;
            self.ended.push(index);
        }
        self.awaits_first_row = false;
        Ok(())
    }

    /// Files may be joined. One that is only a header is a run that died before its first case.
    fn close_part(&mut self) {
        if self.awaits_first_row {
            self.runs.push(Rows::default());
        }
        for index in self.ended.drain(..) {
            self.run_of_setup.remove(&self.runs[index].setup);
        }
    }

    /// No verdict rests on a date, so one that could mean two days is left out.
    fn date(&mut self, text: &str) -> Option<Timestamp> {
        if text.is_empty() {
            return None;
        }
        let date = text.parse().or_else(|_| format!("{text}Z").parse()).ok();
        if date.is_none() {
            self.unreadable_date.get_or_insert_with(|| quoted(text));
        }
        date
    }
}

fn setup(row: &SheetRow) -> Result<Setup> {
    Ok(Setup {
        run_id: row.text("run_id").unwrap_or_default(),
        backend: row.text("backend"),
        ranks: row.optional("ranks", whole)?,
        groups: row.optional("groups", whole)?,
        nodes: row.optional("nodes", whole)?,
        device: row.text("device"),
        library_version: row.text("library_version"),
        shared_device: row.truth("shared_device")?,
        injected: row.text("injected").unwrap_or_default(),
        first_host: row.text("first_host"),
        hosts: None,
        method: row.text("method"),
        settings: row.text("settings"),
        label: row.text("label"),
        dropped_from: row.optional("dropped_from", whole)?.map(Bytes),
    })
}

fn record(row: &SheetRow, measured_at: Option<Timestamp>) -> Result<Record> {
    let case = Case {
        collective: row.text("collective").context("collective is empty")?.into(),
        datatype: row.parse("type", field::datatype)?,
        op: row.parse("redop", field::op)?,
        root: row.parse("root", |text| field::root(without_zero_fraction(text)))?,
        size: Bytes(row.parse("size", whole)?),
        count: row.parse("count", whole)?,
    };
    let has_time = ["time_us", "cpu_time_us"].iter().any(|time| !row.cell(time).is_empty());
    ensure!(has_time, "time_us is empty");
    Ok(Record {
        case,
        placement: row.parse("placement", |text| named(text, Placement::BOTH, Placement::name))?,
        time_us: row.time_or_rate("time_us")?,
        cpu_time_us: row.time_or_rate("cpu_time_us")?,
        algbw_gb_s: row.required_time_or_rate("algbw_gb_s")?,
        busbw_gb_s: row.required_time_or_rate("busbw_gb_s")?,
        wrong: row.optional("wrong", whole)?,
        measured_at,
        requested_size: row.optional("requested_size", whole)?.map(Bytes),
        rank_times_us: row.parse("rank_times_us", times)?,
        group_times_us: row.parse("group_times_us", times)?,
        iterations: iterations(row)?,
    })
}

/// A spreadsheet leaves a list alone, but takes a single time for a number.
fn times(text: &str) -> Result<Vec<f64>> {
    text.split_whitespace().map(|time| field::time_or_rate(&time.replace(',', "."))).collect()
}

fn iterations(row: &SheetRow) -> Result<Option<IterationStats>> {
    let Some(min_us) = row.time_or_rate("iter_min_us")? else { return Ok(None) };
    Ok(Some(IterationStats {
        min_us,
        max_us: row.required_time_or_rate("iter_max_us")?,
        p99_us: row.required_time_or_rate("iter_p99_us")?,
        cv_pct: row.required_time_or_rate("iter_cv_pct")?,
    }))
}
