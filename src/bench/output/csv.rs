//! `--csv`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use records::formats::csv_writer::CsvWriter;
use records::formats::destination::{cannot_write, create_csv};
use records::gate::live::LiveVerdict;
use records::record::Run;

use super::{Heading, Sink, TableRow};

/// Unbuffered, so that a killed run loses no finished row.
pub struct Csv {
    heading: Arc<Heading>,
    path: PathBuf,
    writer: CsvWriter<Box<dyn Write + Send>>,
}

impl Csv {
    pub fn create(path: &Path, heading: Arc<Heading>) -> Result<Self> {
        let writer = CsvWriter::new(create_csv(path)?).with_context(|| cannot_write(path))?;
        Ok(Self { heading, path: path.into(), writer })
    }
}

impl Sink for Csv {
    fn row(&mut self, row: &TableRow) -> Result<()> {
        let mut records = row.placements.iter().map(|half| half.judged());
        let written = records.try_for_each(|it| self.writer.record(&self.heading.setup, it));
        written.with_context(|| cannot_write(&self.path))
    }

    fn end(&mut self, verdict: &LiveVerdict) -> Result<()> {
        let (setup, end) = (self.heading.setup.clone(), verdict.end);
        let written = match verdict.totals.records {
            0 => self.writer.run(&Run { source: String::new(), setup, records: Vec::new(), end }),
            _ => self.writer.end_run(end),
        };
        written.with_context(|| cannot_write(&self.path))
    }
}
