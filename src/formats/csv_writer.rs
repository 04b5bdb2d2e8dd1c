//! Our CSV: one line for each record, complete in itself.

use std::io::{self, Write};

use itertools::Itertools;

use crate::record::{End, Record, Setup};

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
}

impl<W: Write> CsvWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(format!("{}\n", COLUMNS.join(",")).as_bytes())?;
        Ok(Self { out, line_is_open: false })
    }

    /// Hands `out` the record in one write.
    pub fn record(&mut self, setup: &Setup, record: &Record) -> io::Result<()> {
        let case = &record.case;
        let cells = [
            text(&case.collective),
            optional(setup.backend.as_deref().map(text)),
            optional(setup.ranks),
            case.size.0.to_string(),
            case.count.to_string(),
            case.datatype.name().into(),
            case.op_name().into(),
            case.root_or_minus_one().to_string(),
            record.placement.name().into(),
            optional(record.time_us),
            record.algbw_gb_s.to_string(),
            record.busbw_gb_s.to_string(),
            optional(record.wrong),
            optional(record.cpu_time_us),
            record.rank_times_us.iter().map(|time| format!("{time:.3}")).join(" "),
            optional(record.measured_at.map(|time| format!("{time:.3}"))),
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
        let start = if self.line_is_open { b"\n".to_vec() } else { Vec::new() };
        let mut line = csv::WriterBuilder::new().buffer_capacity(256).from_writer(start);
        for cell in cells.iter().map(String::as_str).chain([""]) {
            line.write_field(cell)?;
        }
        let line = line.into_inner().map_err(|error| error.into_error())?;
        self.line_is_open = true;
        self.out.write_all(&line)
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

fn optional(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// A leading apostrophe keeps a spreadsheet from running the cell as a formula.
pub fn text(cell: &str) -> String {
    let is_hazard = cell.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']);
    if is_hazard { format!("'{cell}") } else { cell.into() }
}
