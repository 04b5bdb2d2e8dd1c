//! Our CSV: one line for each record, complete in itself.

use std::io::{self, Write};

use itertools::Itertools;

use crate::record::{End, Record, Run, Setup};

pub const FORMAT_VERSION: u32 = 1;

pub const COLUMNS: [&str; 26] = [
    "collective",
    "backend",
    "ranks",
    "size",
    "count",
    "type",
    "redop",
    "root",
    "placement",
    "time_us",
    "algbw_gb_s",
    "busbw_gb_s",
    "wrong",
    "cpu_time_us",
    "rank_times_us",
    "measured_at",
    "nodes",
    "groups",
    "device",
    "shared_device",
    "library_version",
    "first_host",
    "injected",
    "run_id",
    "format_version",
    "run_end",
];

/// `run_end` is empty except on a run's last line. A line is therefore written up to its last
/// comma and finished later: a killed run leaves valid CSV that does not claim to be whole.
pub struct CsvWriter<W: Write> {
    out: W,
    line_is_open: bool,
    line: Vec<u8>,
}

/// The cells that a collective's lines have in common, each with its comma.
struct SharedCells {
    leading: Vec<u8>,
    trailing: Vec<u8>,
}

impl SharedCells {
    fn new(collective: &str, setup: &Setup) -> io::Result<Self> {
        let leading =
            [text(collective), optional(setup.backend.as_deref().map(text)), optional(setup.ranks)];
        let trailing = [
            optional(setup.nodes),
            optional(setup.groups),
            optional(setup.device.as_deref().map(text)),
            optional(setup.shared_device),
            optional(setup.library_version.as_deref().map(text)),
            optional(setup.first_host.as_deref().map(text)),
            text(&setup.injected),
            text(&setup.run_id),
            FORMAT_VERSION.to_string(),
        ];
        Ok(Self { leading: encode(&leading)?, trailing: encode(&trailing)? })
    }
}

impl<W: Write> CsvWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(format!("{}\n", COLUMNS.join(",")).as_bytes())?;
        Ok(Self { out, line_is_open: false, line: Vec::new() })
    }

    /// Hands `out` the record in one write.
    pub fn record(&mut self, setup: &Setup, record: &Record) -> io::Result<()> {
        self.records(setup, std::slice::from_ref(record))
    }

    /// Writes all of a run. One without records gets a line too, or its end would be lost.
    pub fn run(&mut self, run: &Run) -> io::Result<()> {
        if run.records.is_empty() {
            let shared = SharedCells::new("", &run.setup)?;
            self.open_line(&shared, |line| line.write_all(&[b','; RECORD_CELLS]))?;
        }
        self.records(&run.setup, &run.records)?;
        self.end_run(run.end)
    }

    fn records(&mut self, setup: &Setup, records: &[Record]) -> io::Result<()> {
        for records in records.chunk_by(|a, b| a.case.collective == b.case.collective) {
            let shared = SharedCells::new(&records[0].case.collective, setup)?;
            for record in records {
                self.open_line(&shared, |line| record_cells(line, record))?;
            }
        }
        Ok(())
    }

    fn open_line(
        &mut self,
        shared: &SharedCells,
        own_cells: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.line.clear();
        self.line.extend(self.line_is_open.then_some(b'\n'));
        self.line.extend(&shared.leading);
        own_cells(&mut self.line)?;
        self.line.extend(&shared.trailing);
        self.line_is_open = true;
        self.out.write_all(&self.line)
    }

    /// Finishes the run's last line. Another run may follow.
    pub fn end_run(&mut self, end: End) -> io::Result<()> {
        if self.line_is_open {
            self.out.write_all(format!("{}\n", end.name()).as_bytes())?;
        }
        self.line_is_open = false;
        self.out.flush()
    }
}

const RECORD_CELLS: usize = 13;

/// From `size` to `measured_at`. None of them needs quotes.
fn record_cells(line: &mut Vec<u8>, record: &Record) -> io::Result<()> {
    let case = &record.case;
    integer(line, Some(case.size.0));
    integer(line, Some(case.count));
    cell(line, case.datatype.name());
    cell(line, case.op_name());
    integer(line, Some(case.root_or_minus_one()));
    cell(line, record.placement.name());
    decimal(line, record.time_us);
    decimal(line, Some(record.algbw_gb_s));
    decimal(line, Some(record.busbw_gb_s));
    integer(line, record.wrong);
    decimal(line, record.cpu_time_us);
    write!(line, "{:.3},", record.rank_times_us.iter().format(" "))?;
    write!(line, "{:.3},", record.measured_at.iter().format(""))
}

fn cell(line: &mut Vec<u8>, text: &str) {
    line.extend(text.as_bytes());
    line.push(b',');
}

fn integer(line: &mut Vec<u8>, value: Option<impl itoa::Integer>) {
    let mut digits = itoa::Buffer::new();
    cell(line, value.map_or("", |value| digits.format(value)));
}

/// The shortest digits that read back the same, without an exponent.
fn decimal(line: &mut Vec<u8>, value: Option<f64>) {
    let mut digits = zmij::Buffer::new();
    match value.map_or("", |value| digits.format(value)) {
        text if text.contains('e') => cell(line, &optional(value)),
        text => cell(line, text.strip_suffix(".0").unwrap_or(text)),
    }
}

fn encode(cells: &[String]) -> io::Result<Vec<u8>> {
    let mut encoded = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    for cell in cells.iter().map(String::as_str).chain([""]) {
        encoded.write_field(cell)?;
    }
    encoded.into_inner().map_err(|error| error.into_error())
}

fn optional(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// A leading apostrophe keeps a spreadsheet from running the cell as a formula.
pub fn text(cell: &str) -> String {
    let is_hazard = cell.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']);
    if is_hazard { format!("'{cell}") } else { cell.into() }
}
