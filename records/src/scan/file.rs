//! A scan's CSV: a line for each test, complete in itself, and a last line that says how it ended.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::results::{
    Conditions, Fault, Figures, Halt, Pair, Purpose, ScanResults, Test, Unit, UnitKind,
};
use crate::formats::csv_writer::text;
use crate::formats::{SCAN_VERSION_COLUMN, find_header};
use crate::record::End;

const FORMAT_VERSION: u32 = 1;
const MOST_UNITS: u32 = 65_536;

/// Figures are text here, since a spreadsheet may save them with a decimal comma.
#[derive(Default, Serialize, Deserialize)]
struct Row {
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
    scan_format: u32,
    /// On the last line: how many tests there are, so that a lost line shows.
    tests: Option<usize>,
    scan_end: String,
}

pub struct ScanWriter<W: Write>(csv::Writer<W>);

impl<W: Write> ScanWriter<W> {
    pub fn new(out: W) -> Self {
        Self(csv::Writer::from_writer(out))
    }

    pub fn tests(&mut self, survey: &ScanResults, tests: &[Test]) -> Result<()> {
        for Test { round, pair, purpose, figures, halt } in tests {
            let (a, b) = (survey.unit(pair.0), survey.unit(pair.1));
            self.0.serialize(Row {
                round: Some(*round),
                purpose: Some(*purpose),
                a: Some(pair.0),
                b: Some(pair.1),
                a_host: text(&a.host),
                b_host: text(&b.host),
                busbw_gb_s: spell(figures.map(|it| it.busbw_gb_s)),
                time_us: spell(figures.map(|it| it.time_us)),
                median_us: spell(figures.map(|it| it.median_us)),
                wrong: figures.map(|it| it.wrong),
                halt: halt.as_ref().map(|it| it.fault),
                late: halt.as_ref().and_then(|it| it.late),
                detail: halt.as_ref().map(|it| text(&it.detail)).unwrap_or_default(),
                a_ranks: Some(a.ranks),
                b_ranks: Some(b.ranks),
                a_device: a.device,
                b_device: b.device,
                ..Row::shared(survey)
            })?;
        }
        Ok(self.0.flush()?)
    }

    pub fn end(&mut self, survey: &ScanResults) -> Result<()> {
        let (tests, scan_end) = (Some(survey.tests.len()), survey.end.name().into());
        self.0.serialize(Row { tests, scan_end, ..Row::shared(survey) })?;
        Ok(self.0.flush()?)
    }
}

fn spell(figure: Option<f64>) -> String {
    figure.map(|figure| figure.to_string()).unwrap_or_default()
}

fn figure(cell: &str) -> Result<Option<f64>> {
    let parse = || {
        let value =
            cell.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
        value.with_context(|| format!("{cell:?} is not a time or a rate"))
    };
    (!cell.is_empty()).then(parse).transpose()
}

/// Undoes [`text`].
fn plain(cell: &str) -> String {
    cell.strip_prefix('\'').unwrap_or(cell).into()
}

impl Row {
    fn shared(survey: &ScanResults) -> Self {
        let conditions = &survey.conditions;
        Self {
            unit: conditions.kind,
            units: survey.count(),
            case: text(&conditions.case),
            min_busbw: spell(conditions.min_busbw),
            backend: text(&conditions.backend),
            library_version: text(&conditions.library),
            device: text(&conditions.device),
            shared_device: conditions.shared_device.to_string(),
            injected: text(&conditions.injected),
            run_id: text(&conditions.run_id),
            scan_format: FORMAT_VERSION,
            ..Self::default()
        }
    }

    fn begin(&self) -> Result<ScanResults> {
        ensure!((1..=MOST_UNITS).contains(&self.units), "units must be from 1 to {MOST_UNITS}");
        let conditions = Conditions {
            kind: self.unit,
            case: plain(&self.case),
            min_busbw: figure(&self.min_busbw)?,
            backend: plain(&self.backend),
            library: plain(&self.library_version),
            device: plain(&self.device),
            shared_device: self.shared_device.eq_ignore_ascii_case("true"),
            injected: plain(&self.injected),
            run_id: plain(&self.run_id),
        };
        let unknown = |unit| Unit { host: format!("#{unit}"), ..Unit::default() };
        let units = (0..self.units).map(unknown).collect();
        Ok(ScanResults { conditions, units, tests: Vec::new(), end: End::CutOff })
    }

    fn add_test(&self, survey: &mut ScanResults) -> Result<()> {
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
            let known = survey
                .units
                .get_mut(unit as usize)
                .with_context(|| format!("there is no unit {unit}"))?;
            *known = Unit {
                host: plain(host),
                ranks: ranks.context("a rank count is missing")?,
                device,
            };
        }
        ensure!(self.late.is_none_or(|late| late == a || late == b), "late must be a or b");
        let halt = self
            .halt
            .map(|fault| Box::new(Halt { fault, late: self.late, detail: plain(&self.detail) }));
        let figures = match (
            figure(&self.busbw_gb_s)?,
            figure(&self.time_us)?,
            figure(&self.median_us)?,
            self.wrong,
        ) {
            (Some(busbw_gb_s), Some(time_us), Some(median_us), Some(wrong)) => {
                Some(Figures { busbw_gb_s, time_us, median_us, wrong })
            }
            _ => None,
        };
        ensure!(figures.is_some() || halt.is_some(), "a test that finished needs all its figures");
        survey.tests.push(Test { round, pair: Pair::of(a, b), purpose, figures, halt });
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
    let (mut survey, mut stated) = (None, None);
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
            let row: Row = cells.deserialize(Some(&names))?;
            let survey: &mut ScanResults = match &mut survey {
                Some(survey) => survey,
                none => none.insert(row.begin()?),
            };
            ensure!(plain(&row.run_id) == survey.conditions.run_id, several);
            if row.scan_end.is_empty() {
                return row.add_test(survey);
            }
            let end = End::ALL.into_iter().find(|end| end.name() == row.scan_end);
            (survey.end, stated) = (end.context("scan_end is not known")?, row.tests);
            Ok(())
        };
        if cells.iter().any(|cell| !cell.is_empty()) {
            add().with_context(|| format!("row {line}"))?;
        }
    }
    let mut survey = survey.context("it has a header and no rows: the scan measured nothing")?;
    survey.tests.sort_by_key(|test| test.round);
    if stated != Some(survey.tests.len()) {
        survey.end = End::CutOff;
    }
    Ok(survey)
}
