//! A scan's CSV: a line for each test, complete in itself, and a last line that says how it ended.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::results::{
    Fault, Halt, Pair, PairMeasurement, Purpose, ScanResults, Test, Unit, UnitKind,
};
use crate::formats::cells::{Cells, read_text};
use crate::formats::{SCAN_VERSION_COLUMN, find_header};
use crate::record::{End, Setup};

const FORMAT_VERSION: u32 = 1;
const MOST_UNITS: u32 = 65_536;

/// The reader finds the columns by these names.
const HEADER: &str = "round,purpose,a,b,a_host,b_host,busbw_gb_s,time_us,median_us,wrong,halt,late,\
    detail,a_ranks,b_ranks,a_device,b_device,unit,units,case,min_busbw,backend,library_version,\
    device,shared_device,injected,run_id,scan_format,tests,scan_end\n";
/// From `round` to `b_device`.
const TEST_CELLS: usize = 17;

/// Times and rates are text here, since a spreadsheet may save them with a decimal comma.
#[derive(Deserialize)]
struct ScanRow {
    round: Option<u32>,
    purpose: Option<Purpose>,
    a: Option<u32>,
    b: Option<u32>,
    a_host: String,
    b_host: String,
    busbw_gb_s: String,
    time_us: String,
    median_us: String,
    wrong: Option<u64>,
    halt: Option<Fault>,
    late: Option<u32>,
    detail: String,
    a_ranks: Option<u32>,
    b_ranks: Option<u32>,
    a_device: Option<usize>,
    b_device: Option<usize>,
    unit: UnitKind,
    units: u32,
    case: String,
    min_busbw: String,
    backend: String,
    library_version: String,
    device: String,
    shared_device: String,
    injected: String,
    run_id: String,
    /// On the last line: how many tests there are, so that a lost line shows.
    tests: Option<usize>,
    scan_end: String,
}

pub struct ScanWriter<W: Write> {
    out: W,
    /// What has not been written yet. The header waits here for the first line.
    pending: Cells,
}

impl<W: Write> ScanWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Cells(HEADER.into()) }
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

fn time_or_rate(cell: &str) -> Result<Option<f64>> {
    let parse = || {
        let value =
            cell.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
        value.with_context(|| format!("{cell:?} is not a time or a rate"))
    };
    (!cell.is_empty()).then(parse).transpose()
}

fn plain(cell: &str) -> String {
    read_text(cell).unwrap_or_default()
}

impl ScanRow {
    fn begin(&self) -> Result<ScanResults> {
        ensure!((1..=MOST_UNITS).contains(&self.units), "units must be from 1 to {MOST_UNITS}");
        let setup = Setup {
            backend: read_text(&self.backend),
            library_version: read_text(&self.library_version),
            device: read_text(&self.device),
            shared_device: Some(self.shared_device.eq_ignore_ascii_case("true")),
            injected: plain(&self.injected),
            run_id: plain(&self.run_id),
            ..Setup::default()
        };
        let unknown = |unit| Unit { host: format!("#{unit}"), ..Unit::default() };
        let units = (0..self.units).map(unknown).collect();
        Ok(ScanResults::new(
            setup,
            self.unit,
            plain(&self.case),
            time_or_rate(&self.min_busbw)?,
            units,
        ))
    }

    fn add_test(&self, results: &mut ScanResults) -> Result<()> {
        let (Some(round), Some(purpose), Some(a), Some(b)) =
            (self.round, self.purpose, self.a, self.b)
        else {
            anyhow::bail!("a test needs its round, purpose, a and b");
        };
        let ends = [
            (a, &self.a_host, self.a_ranks, self.a_device),
            (b, &self.b_host, self.b_ranks, self.b_device),
        ];
        for (unit, host, ranks, device) in ends {
            let known = results.units.get_mut(unit as usize);
            let known = known.with_context(|| format!("there is no unit {unit}"))?;
            let ranks = ranks.context("a rank count is missing")?;
            *known = Unit { host: plain(host), ranks, device };
        }
        ensure!(self.late.is_none_or(|late| late == a || late == b), "late must be a or b");
        let halt = self
            .halt
            .map(|fault| Box::new(Halt { fault, late: self.late, detail: plain(&self.detail) }));
        let busbw = time_or_rate(&self.busbw_gb_s)?;
        let time = time_or_rate(&self.time_us)?;
        let median = time_or_rate(&self.median_us)?;
        let measured = match (busbw, time, median, self.wrong) {
            (Some(busbw_gb_s), Some(time_us), Some(median_us), Some(wrong)) => {
                Some(PairMeasurement { busbw_gb_s, time_us, median_us, wrong })
            }
            _ => None,
        };
        ensure!(
            measured.is_some() || halt.is_some(),
            "a test that finished needs busbw_gb_s, time_us, median_us and wrong"
        );
        results.tests.push(Test { round, pair: Pair::of(a, b), purpose, measured, halt });
        Ok(())
    }
}

/// Takes the lines in any order.
pub fn read(text: &str) -> Result<ScanResults> {
    let header = find_header(text).context("it has no header")?;
    let mut rows = (csv::ReaderBuilder::new().delimiter(header.delimiter).trim(csv::Trim::All))
        .from_reader(&text.as_bytes()[header.offset..]);
    let names = rows.headers()?.clone();
    let version =
        names.iter().position(|name| name == SCAN_VERSION_COLUMN).context("it is no scan")?;
    let mut results = None;
    let mut stated_tests = None;
    for (line, cells) in (2..).zip(rows.records()) {
        let cells = cells?;
        let mut add = || -> Result<()> {
            let several = "it holds more than one scan; give each a file of its own";
            ensure!(cells[version] != *SCAN_VERSION_COLUMN, several);
            ensure!(
                cells[version].parse() == Ok(FORMAT_VERSION),
                "its {SCAN_VERSION_COLUMN} is {:?}, and this busbw reads {FORMAT_VERSION}; use a newer busbw",
                &cells[version]
            );
            let row: ScanRow = cells.deserialize(Some(&names))?;
            let results: &mut ScanResults = match &mut results {
                Some(results) => results,
                none => none.insert(row.begin()?),
            };
            ensure!(plain(&row.run_id) == results.setup.run_id, several);
            if row.scan_end.is_empty() {
                return row.add_test(results);
            }
            let end = End::ALL.into_iter().find(|end| end.name() == row.scan_end);
            results.end = end.context("scan_end is not known")?;
            stated_tests = row.tests;
            Ok(())
        };
        if cells.iter().any(|cell| !cell.is_empty()) {
            add().with_context(|| format!("row {line}"))?;
        }
    }
    let mut results = results.context("it has a header and no rows: the scan measured nothing")?;
    results.tests.sort_by_key(|test| test.round);
    if stated_tests != Some(results.tests.len()) {
        results.end = End::CutOff;
    }
    Ok(results)
}
