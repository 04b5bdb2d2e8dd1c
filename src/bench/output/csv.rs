//! `--csv`.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use records::failure::Failure;
use records::formats::csv_writer::CsvWriter;
use records::formats::destination::{cannot_write, create_keeping_old};
use records::record::{End, Run};

use super::{Heading, Sink, TableRow, Totals};

/// Unbuffered, so that a killed run loses no finished row.
pub struct Csv {
    heading: Arc<Heading>,
    path: PathBuf,
    file: Arc<File>,
    writer: CsvWriter<Arc<File>>,
}

impl Csv {
    pub fn create(path: &Path, heading: Arc<Heading>) -> Result<Self> {
        let file = Arc::new(create_keeping_old(path)?);
        let writer = CsvWriter::new(file.clone()).with_context(|| cannot_write(path))?;
        Ok(Self { heading, path: path.into(), file, writer })
    }
}

impl Sink for Csv {
    fn row(&mut self, row: &TableRow) -> Result<()> {
        let start = self.file.stream_position();
        let written = row
            .placements
            .iter()
            .try_for_each(|half| self.writer.record(&self.heading.setup, &half.record));
        // Half a line, left by a full disk, would make the rows before it unreadable.
        if let (Err(_), Ok(start)) = (&written, start) {
            let _ = self.file.set_len(start).and_then(|()| self.file.seek(SeekFrom::Start(start)));
        }
        written.with_context(|| cannot_write(&self.path))
    }

    fn end(&mut self, totals: &Totals, failure: Option<&Failure>) -> Result<()> {
        let end = failure.map_or(End::Complete, |failure| failure.status.end());
        let setup = self.heading.setup.clone();
        let written = match totals.records {
            0 => self.writer.run(&Run { source: String::new(), setup, records: Vec::new(), end }),
            _ => self.writer.end_run(end),
        };
        written.with_context(|| cannot_write(&self.path))
    }
}
