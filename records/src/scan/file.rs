//! A scan's CSV: a line for each test, complete in itself, and a last line that says how it ended.

use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::value::{self, StringDeserializer};

use super::results::{Halt, Pair, PairMeasurement, ScanResults, Test, Unit, UnitKind};
use crate::formats::SCAN_TELLTALE;
use crate::formats::cells::Cells;
use crate::formats::sheet::{Schema, Sheet, SheetLine, SheetRow, named, whole};
use crate::record::{End, Setup};
use crate::text::printable;

const FORMAT_VERSION: u32 = 1;
const MOST_UNITS: u32 = 65_536;

const SCHEMA: Schema = Schema {
    columns: &[
        "round",
        "purpose",
        "a",
        "b",
        "a_host",
        "b_host",
        "busbw_gb_s",
        "time_us",
        "median_us",
        "wrong",
        "halt",
        "late",
        "detail",
        "a_ranks",
        "b_ranks",
        "a_device",
        "b_device",
        "unit",
        "units",
        "case",
        "min_busbw",
        "backend",
        "library_version",
        "device",
        "shared_device",
        "injected",
        "run_id",
        "scan_format",
        "tests",
        "scan_end",
    ],
    telltale: SCAN_TELLTALE,
    optional: &[],
    trailing: &["tests", "scan_end"],
};
/// From `round` to `b_device`.
const TEST_CELLS: usize = 17;

pub struct ScanWriter<W: Write> {
    out: W,
    /// What has not been written yet. The header waits here for the first line.
    pending: Cells,
}

impl<W: Write> ScanWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Cells(SCHEMA.columns.join(",") + "\n") }
    }

    pub fn tests(&mut self, results: &ScanResults, tests: &[Test]) -> Result<()> {
        for Test { round, pair, purpose, measured, halt } in tests {
            let (a, b) = (results.unit(pair.0), results.unit(pair.1));
            let halt = halt.as_deref();
            let line = &mut self.pending;
            line.integer(Some(*round)).word(purpose.name());
            line.integer(Some(pair.0)).integer(Some(pair.1)).text(&*a.host).text(&*b.host);
            line.decimal(measured.map(|it| it.busbw_gb_s)).decimal(measured.map(|it| it.time_us));
            line.decimal(measured.map(|it| it.median_us)).integer(measured.map(|it| it.wrong));
            line.text(halt.map(|it| it.fault.name())).integer(halt.and_then(|it| it.late));
            line.text(halt.map(|it| &*it.detail));
            line.integer(Some(a.ranks)).integer(Some(b.ranks)).integer(a.device).integer(b.device);
            self.end_line(results, None, "");
        }
        self.write()
    }

    pub fn end(&mut self, results: &ScanResults) -> Result<()> {
        self.pending.empty(TEST_CELLS);
        self.end_line(results, Some(results.tests.len()), results.end.name());
        self.write()
    }

    /// From `unit` to `scan_end`.
    fn end_line(&mut self, results: &ScanResults, tests: Option<usize>, end: &str) {
        let setup = &results.setup;
        let line = &mut self.pending;
        line.word(results.kind.noun()).integer(Some(results.count()));
        line.text(&*results.case).decimal(results.min_busbw);
        line.text(setup.backend.as_deref()).text(setup.library_version.as_deref());
        line.text(setup.device.as_deref()).truth(Some(setup.shared_device == Some(true)));
        line.text(&*setup.injected).text(&*setup.run_id);
        line.integer(Some(FORMAT_VERSION)).integer(tests);
        line.0.extend([end, "\n"]);
    }

    fn write(&mut self) -> Result<()> {
        self.out.write_all(std::mem::take(&mut self.pending).0.as_bytes())?;
        Ok(self.out.flush()?)
    }
}

/// The cells that every line of a scan repeats.
#[derive(PartialEq)]
struct Description {
    setup: Setup,
    kind: UnitKind,
    units: u32,
    case: String,
    min_busbw: Option<f64>,
}

impl Description {
    fn of(row: &SheetRow) -> Result<Self> {
        let units = row.parse("units", whole)?;
        ensure!((1..=MOST_UNITS).contains(&units), "units must be from 1 to {MOST_UNITS}");
        let setup = Setup {
            backend: row.text("backend"),
            library_version: row.text("library_version"),
            device: row.text("device"),
            shared_device: Some(row.truth("shared_device")? == Some(true)),
            injected: row.text("injected").unwrap_or_default(),
            run_id: row.text("run_id").unwrap_or_default(),
            ..Setup::default()
        };
        Ok(Self {
            setup,
            kind: row.parse("unit", variant)?,
            units,
            case: row.text("case").unwrap_or_default(),
            min_busbw: positive(row, "min_busbw")?,
        })
    }

    fn without_tests(&self) -> ScanResults {
        let unknown = |unit| Unit { host: format!("#{unit}"), ..Unit::default() };
        let units = (0..self.units).map(unknown).collect();
        ScanResults::new(self.setup.clone(), self.kind, self.case.clone(), self.min_busbw, units)
    }
}

fn variant<T: Deserialize<'static>>(text: &str) -> Result<T> {
    let name = StringDeserializer::<value::Error>::new(text.to_lowercase());
    T::deserialize(name).map_err(|error| anyhow!("{}", printable(&error.to_string())))
}

/// The verdict divides by these.
fn positive(row: &SheetRow, column: &'static str) -> Result<Option<f64>> {
    let value = row.time_or_rate(column)?;
    ensure!(
        value != Some(0.0),
        "{column} is 0; if a spreadsheet rounded it, use the original file"
    );
    Ok(value)
}

/// Fills in the unit that these columns describe, and gives its number.
fn read_unit(row: &SheetRow, columns: [&'static str; 4], units: &mut [Unit]) -> Result<u32> {
    let [number, host, ranks, device] = columns;
    let number: u32 = row.parse(number, whole)?;
    *units.get_mut(number as usize).with_context(|| format!("there is no unit {number}"))? = Unit {
        host: row.text(host).unwrap_or_default(),
        ranks: row.parse(ranks, whole)?,
        device: row.optional(device, whole)?,
    };
    Ok(number)
}

fn read_test(row: &SheetRow, units: &mut [Unit]) -> Result<Test> {
    let is_test = ["round", "purpose", "a", "b"].iter().all(|it| !row.cell(it).is_empty());
    ensure!(is_test, "a test needs its round, purpose, a and b");
    let a = read_unit(row, ["a", "a_host", "a_ranks", "a_device"], units)?;
    let b = read_unit(row, ["b", "b_host", "b_ranks", "b_device"], units)?;
    let late = row.optional("late", whole)?;
    ensure!(late.is_none_or(|late| late == a || late == b), "late must be a or b");
    let detail = row.text("detail").unwrap_or_default();
    let halt = row.optional("halt", variant)?.map(|fault| Box::new(Halt { fault, late, detail }));
    let busbw = positive(row, "busbw_gb_s")?;
    let time = positive(row, "time_us")?;
    let median = positive(row, "median_us")?;
    let measured = match (busbw, time, median, row.optional("wrong", whole)?) {
        (Some(busbw_gb_s), Some(time_us), Some(median_us), Some(wrong)) => {
            Some(PairMeasurement { busbw_gb_s, time_us, median_us, wrong })
        }
        _ => None,
    };
    ensure!(
        measured.is_some() || halt.is_some(),
        "a test that finished needs busbw_gb_s, time_us, median_us and wrong"
    );
    let round = row.parse("round", whole)?;
    Ok(Test {
        round,
        pair: Pair::of(a, b),
        purpose: row.parse("purpose", variant)?,
        measured,
        halt,
    })
}

/// Takes the lines in any order.
pub fn read(text: &str) -> Result<ScanResults> {
    const SEVERAL: &str = "it holds more than one scan; give each a file of its own";
    let mut scan: Option<(Description, ScanResults)> = None;
    // The last line has the number of tests, so that a lost line shows.
    let mut stated_tests = None;
    Sheet::find(text, &SCHEMA).context("it has no header of a scan")?.read(|line| {
        let SheetLine::Row(row) = line else {
            ensure!(scan.is_none(), SEVERAL);
            return Ok(());
        };
        row.version("scan_format", FORMAT_VERSION)?;
        let description = Description::of(&row)?;
        if let Some((first, _)) = &scan {
            ensure!(description.setup.run_id == first.setup.run_id, SEVERAL);
            ensure!(
                description == *first,
                "its cells from unit to injected differ from the first row's; make them the same"
            );
        }
        let (_, results) = scan.get_or_insert_with(|| {
            let results = description.without_tests();
            (description, results)
        });
        match row.optional("scan_end", |text| named(text, End::ALL, End::name))? {
            None => results.tests.push(read_test(&row, &mut results.units)?),
            Some(end) => {
                results.end = end;
                stated_tests = row.optional("tests", whole)?;
            }
        }
        Ok(())
    })?;
    let (_, mut results) =
        scan.context("it has a header and no rows: the scan measured nothing")?;
    results.tests.sort_by_key(|test| test.round);
    if stated_tests != Some(results.tests.len()) {
        results.end = End::CutOff;
    }
    Ok(results)
}
