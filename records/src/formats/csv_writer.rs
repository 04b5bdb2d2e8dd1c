//! Our CSV: one line for each record, complete in itself.

use std::io::{self, Write};

use itertools::Itertools;

use super::cells::Cells;
use crate::record::{End, Record, Run, Setup};

pub const FORMAT_VERSION: u32 = 2;

pub const COLUMNS: [&str; 38] = [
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
    "record",
    "requested_size",
    "group_times_us",
    "iter_min_us",
    "iter_max_us",
    "iter_p99_us",
    "iter_cv_pct",
    "dropped_from",
    "method",
    "settings",
    "label",
    "hosts",
    "run_end",
];

/// A longer list of hosts stands only on a run's first line, or it would dwarf the results.
const MOST_REPEATED_BYTES: usize = 1000;

/// `run_end` is empty except on a run's last line. A line is therefore written up to its last
/// comma and finished later: a killed run leaves valid CSV that does not claim to be whole.
pub struct CsvWriter<W: Write> {
    out: W,
    /// Of the current run. The last is still open.
    lines: u64,
    line: Cells,
}

impl<W: Write> CsvWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(format!("{}\n", COLUMNS.join(",")).as_bytes())?;
        Ok(Self { out, lines: 0, line: Cells::default() })
    }

    /// Hands `out` the record in one write.
    pub fn record(&mut self, setup: &Setup, record: &Record) -> io::Result<()> {
        self.open_line(setup, Some(record))
    }

    /// Writes all of a run. One without records gets a line too, or its end would be lost.
    pub fn run(&mut self, run: &Run) -> io::Result<()> {
        if run.records.is_empty() {
            self.open_line(&run.setup, None)?;
        }
        run.records.iter().try_for_each(|record| self.record(&run.setup, record))?;
        self.end_run(run.end)
    }

    fn open_line(&mut self, setup: &Setup, record: Option<&Record>) -> io::Result<()> {
        let line = &mut self.line;
        line.0.clear();
        if self.lines > 0 {
            line.0.push('\n');
        }
        line.text(record.map(|record| &*record.case.collective));
        line.text(setup.backend.as_deref()).integer(setup.ranks);
        match record {
            Some(record) => record_cells(line, record),
            None => line.empty(RECORD_CELLS),
        };
        line.integer(setup.nodes).integer(setup.groups);
        line.text(setup.device.as_deref()).truth(setup.shared_device);
        line.text(setup.library_version.as_deref()).text(setup.first_host.as_deref());
        line.text(&*setup.injected).text(&*setup.run_id).integer(Some(FORMAT_VERSION));
        line.integer(Some(self.lines + 1));
        line.integer(record.and_then(|it| it.requested_size).map(|size| size.0));
        line.times(record.map_or(&[], |it| &it.group_times_us));
        match record.and_then(|it| it.iterations) {
            Some(it) => [it.min_us, it.max_us, it.p99_us, it.cv_pct]
                .into_iter()
                .fold(&mut *line, |line, value| line.decimal(Some(value))),
            None => line.empty(4),
        };
        line.integer(setup.dropped_from.map(|size| size.0)).text(setup.method.as_deref());
        line.text(setup.settings.as_deref()).text(setup.label.as_deref());
        let is_written = |hosts: &&str| self.lines == 0 || hosts.len() <= MOST_REPEATED_BYTES;
        line.text(setup.hosts.as_deref().filter(is_written));
        self.out.write_all(line.0.as_bytes())?;
        self.lines += 1;
        Ok(())
    }

    /// Finishes the run's last line. Another run may follow.
    pub fn end_run(&mut self, end: End) -> io::Result<()> {
        if self.lines > 0 {
            self.out.write_all(format!("{}\n", end.name()).as_bytes())?;
        }
        self.lines = 0;
        self.out.flush()
    }
}

const RECORD_CELLS: usize = 13;

/// From `size` to `measured_at`.
fn record_cells<'a>(line: &'a mut Cells, record: &Record) -> &'a mut Cells {
    let case = &record.case;
    line.integer(Some(case.size.0)).integer(Some(case.count));
    line.word(case.datatype.name()).word(case.op_name()).integer(Some(case.root_or_minus_one()));
    line.word(record.placement.name()).decimal(record.time_us);
    line.decimal(Some(record.algbw_gb_s)).decimal(Some(record.busbw_gb_s));
    line.integer(record.wrong).decimal(record.cpu_time_us);
    line.times(&record.rank_times_us);
    line.word(&format!("{:.3}", record.measured_at.iter().format("")))
}
