//! Our CSV, as written or as a spreadsheet saved it.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use fnv::FnvHashMap;
use itertools::Itertools;
use jiff::Timestamp;

use super::ReadContext;
use super::cells::read_text;
use super::csv_writer::{COLUMNS, FORMAT_VERSION};
use super::field::{self, quoted};
use crate::record::{Case, End, Placement, Record, Run, Setup};
use crate::units::Bytes;

/// These are empty on the line of a run that measured nothing.
const RECORD_COLUMNS: [&str; 4] = ["collective", "size", "busbw_gb_s", "wrong"];

/// Where the header starts, and what separates its names.
#[derive(Clone, Copy)]
pub struct Header {
    pub offset: usize,
    pub delimiter: u8,
}

/// Looks past the few lines of a title.
pub fn find_header(text: &str) -> Option<Header> {
    const SEARCHED_BYTES: usize = 8192;
    let mut offset = 0;
    for line in text[..text.floor_char_boundary(SEARCHED_BYTES)].split_inclusive(['\n', '\r']) {
        let splits = |&delimiter: &u8| is_header(line.split(char::from(delimiter)));
        if let Some(delimiter) = b",;\t|".iter().copied().find(splits) {
            return Some(Header { offset, delimiter });
        }
        offset += line.len();
    }
    None
}

/// A log's header has some of the names too, but none of those with an underscore.
fn is_header<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    cells.filter_map(column_named).filter(|name| name.contains('_')).nth(1).is_some()
}

fn column_named(cell: &str) -> Option<&'static str> {
    let name = cell.trim_matches(|c: char| !c.is_alphanumeric()).replace([' ', '-'], "_");
    COLUMNS.into_iter().find(|column| column.eq_ignore_ascii_case(&name))
}

pub fn read(text: &str, header: Header, context: &mut ReadContext) -> Result<Vec<Run>> {
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(header.delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(&text.as_bytes()[header.offset..]);
    let mut reader = Reader::default();
    let mut cells = StringRecord::new();
    while rows.read_record(&mut cells)? {
        let start = header.offset + cells.position().map_or(0, |at| at.byte() as usize);
        reader.row(&cells).with_context(|| format!("line {}", line_at(text, start)))?;
    }
    ensure!(!reader.runs.is_empty(), "it has a header and no rows: the run measured nothing");
    reader.close_part();
    if let Some(date) = reader.locale.unreadable_date {
        context.warn(format!("left out measured_at, which a spreadsheet rewrote as {date}"));
    }
    let setups = reader.runs.iter().map(|run| &run.setup).unique();
    for id in setups.map(|setup| &setup.run_id).duplicates().filter(|id| !id.is_empty()) {
        context.warn(format!("the rows of run {} differ in set-up, which splits it", quoted(id)));
    }
    let finish = |run: Rows| context.run(run.setup, run.records, run.end.unwrap_or(End::CutOff));
    Ok(reader.runs.into_iter().map(finish).collect())
}

/// The csv crate starts a row at the line ends before it.
fn line_at(text: &str, start: usize) -> usize {
    let before = &text[..text.len() - text[start..].trim_start_matches(['\r', '\n']).len()];
    1 + before.matches('\n').count().max(before.matches('\r').count())
}

#[derive(Default)]
struct Rows {
    setup: Setup,
    records: Vec<Record>,
    end: Option<End>,
}

#[derive(Default)]
struct Reader {
    columns: FnvHashMap<&'static str, usize>,
    width: usize,
    locale: Locale,
    /// Rows may be sorted, so a run is all rows that share a set-up.
    run_of_setup: HashMap<Setup, usize>,
    runs: Vec<Rows>,
    awaits_first_row: bool,
    /// The runs that ended since the last header.
    ended: Vec<usize>,
}

impl Reader {
    fn row(&mut self, cells: &StringRecord) -> Result<()> {
        if cells.iter().all(|cell| cell.trim().is_empty()) {
            return Ok(());
        }
        let starts_with_name = cells.iter().take(4).any(|cell| column_named(cell).is_some());
        if self.columns.is_empty() || (starts_with_name && is_header(cells.iter())) {
            return self.header(cells);
        }
        let row = CsvRow { cells, columns: &self.columns };
        row.check_width(self.width)?;
        row.parse("format_version", check_version)?;
        let index = *self.run_of_setup.entry(row.setup()?).or_insert_with_key(|setup| {
            self.runs.push(Rows { setup: setup.clone(), ..Rows::default() });
            self.runs.len() - 1
        });
        let run = &mut self.runs[index];
        let end = row.optional("run_end", |text| named(text, End::ALL, End::name))?;
        if end.is_none() || row.has_record() {
            run.records.push(row.record(&mut self.locale)?);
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
        self.locale.decimal_mark = None;
    }

    fn header(&mut self, cells: &StringRecord) -> Result<()> {
        self.close_part();
        self.awaits_first_row = true;
        self.columns.clear();
        for (index, cell) in cells.iter().enumerate() {
            if let Some(name) = column_named(cell) {
                let is_new = self.columns.insert(name, index).is_none();
                ensure!(is_new, "the header has {name} twice; remove or rename one");
            }
        }
        let missing = COLUMNS.iter().filter(|name| !self.columns.contains_key(*name)).join(", ");
        ensure!(missing.is_empty(), "the header lacks {missing}; keep all of busbw's columns");
        self.width = cells.len();
        Ok(())
    }
}

fn check_version(text: &str) -> Result<()> {
    ensure!(!text.is_empty(), "it is empty; if this line is a total or a note, remove it");
    match whole::<u32>(text)? {
        1..=FORMAT_VERSION => Ok(()),
        other => bail!("this busbw reads up to {FORMAT_VERSION}, not {other}; upgrade it"),
    }
}

struct CsvRow<'a> {
    cells: &'a StringRecord,
    columns: &'a FnvHashMap<&'static str, usize>,
}

impl CsvRow<'_> {
    /// Spreadsheets may drop an empty last cell, or add some.
    fn check_width(&self, width: usize) -> Result<()> {
        let found = self.cells.len();
        let is_short = found < width
            && self.columns.iter().any(|(&name, &index)| index >= found && name != "run_end");
        let is_long = self.cells.iter().skip(width).any(|cell| !cell.trim().is_empty());
        let shape = || format!("it has {found} cells and the header has {width}");
        ensure!(!is_short, "{}; the file was cut or edited here, so remove the line", shape());
        ensure!(!is_long, "{}; two lines were joined, or a cell lost its quotes", shape());
        Ok(())
    }

    fn cell(&self, column: &str) -> &str {
        self.cells.get(self.columns[column]).unwrap_or_default().trim()
    }

    fn parse<T>(&self, column: &'static str, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        read(self.cell(column)).context(column)
    }

    fn optional<T>(
        &self,
        column: &'static str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.parse(column, |text| (!text.is_empty()).then(|| read(text)).transpose())
    }

    fn text(&self, column: &str) -> Option<String> {
        read_text(self.cell(column))
    }

    fn setup(&self) -> Result<Setup> {
        let truth = |value| if value { "true" } else { "false" };
        Ok(Setup {
            run_id: self.text("run_id").unwrap_or_default(),
            backend: self.text("backend"),
            ranks: self.optional("ranks", whole)?,
            groups: self.optional("groups", whole)?,
            nodes: self.optional("nodes", whole)?,
            device: self.text("device"),
            library_version: self.text("library_version"),
            shared_device: self.optional("shared_device", |t| named(t, [true, false], truth))?,
            injected: self.text("injected").unwrap_or_default(),
            first_host: self.text("first_host"),
        })
    }

    fn has_record(&self) -> bool {
        RECORD_COLUMNS.iter().any(|column| !self.cell(column).is_empty())
    }

    fn record(&self, locale: &mut Locale) -> Result<Record> {
        let case = Case {
            collective: self.text("collective").context("collective is empty")?.into(),
            datatype: self.parse("type", field::datatype)?,
            op: self.parse("redop", field::op)?,
            root: self.parse("root", |text| field::root(without_zero_fraction(text)))?,
            size: Bytes(self.parse("size", whole)?),
            count: self.parse("count", whole)?,
        };
        let has_time = ["time_us", "cpu_time_us"].iter().any(|time| !self.cell(time).is_empty());
        ensure!(has_time, "time_us is empty");
        Ok(Record {
            case,
            placement: self.parse("placement", |t| named(t, Placement::BOTH, Placement::name))?,
            time_us: self.optional("time_us", |text| locale.decimal(text))?,
            cpu_time_us: self.optional("cpu_time_us", |text| locale.decimal(text))?,
            algbw_gb_s: self.parse("algbw_gb_s", |text| locale.decimal(text))?,
            busbw_gb_s: self.parse("busbw_gb_s", |text| locale.decimal(text))?,
            wrong: self.optional("wrong", whole)?,
            measured_at: locale.date(self.cell("measured_at")),
            // A spreadsheet leaves a list alone, but takes a single time for a number.
            rank_times_us: self.parse("rank_times_us", |text| {
                text.split_whitespace()
                    .map(|time| field::time_or_rate(&time.replace(',', ".")))
                    .collect()
            })?,
        })
    }
}

fn named<T: Copy, const N: usize>(
    text: &str,
    values: [T; N],
    name: fn(T) -> &'static str,
) -> Result<T> {
    let found = values.into_iter().find(|&value| name(value).eq_ignore_ascii_case(text));
    found.with_context(|| format!("{} is none of {}", quoted(text), values.map(name).join(", ")))
}

/// As in `8.0` or `8,00`. Three zeros could be thousands.
fn without_zero_fraction(text: &str) -> &str {
    match text.split_once(['.', ',']) {
        Some((integer, "0" | "00")) => integer,
        _ => text,
    }
}

fn whole<T: std::str::FromStr>(text: &str) -> Result<T> {
    without_zero_fraction(text).parse().or_else(|_| {
        let cause = if text.contains("E+") || text.contains("e+") {
            "was rounded by a spreadsheet"
        } else {
            "is not a plain whole number"
        };
        bail!("{} {cause}; use the original file, or format the column as 0", quoted(text))
    })
}

/// What a spreadsheet's locale did to the file.
#[derive(Default)]
struct Locale {
    decimal_mark: Option<char>,
    unreadable_date: Option<String>,
}

impl Locale {
    /// One mark throughout is a decimal mark. With two, either could separate thousands.
    fn decimal(&mut self, text: &str) -> Result<f64> {
        let marks = text.chars().filter(|c| matches!(c, '.' | ','));
        let is_plain = match marks.at_most_one() {
            Ok(mark) => mark.is_none_or(|mark| mark == *self.decimal_mark.get_or_insert(mark)),
            Err(_) => false,
        };
        ensure!(
            is_plain,
            "{} has a thousands separator, or another decimal mark than the numbers before it; \
             save the numbers without separators",
            quoted(text)
        );
        field::time_or_rate(&text.replace(',', "."))
    }

    /// No verdict rests on a date, so one that could mean two days is left out.
    fn date(&mut self, text: &str) -> Option<Timestamp> {
        let date = text.parse().or_else(|_| format!("{text}Z").parse()).ok();
        if date.is_none() && !text.is_empty() {
            self.unreadable_date.get_or_insert_with(|| quoted(text));
        }
        date
    }
}
