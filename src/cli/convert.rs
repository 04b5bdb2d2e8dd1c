//! `busbw convert`: any results to our CSV.

use std::collections::HashSet;
use std::hash::Hasher;
use std::io::{self, BufWriter};

use anyhow::{Context, Result};
use fnv::FnvHasher;
use records::failure::Status;
use records::formats::csv_writer::CsvWriter;
use records::inputs::Inputs;
use records::record::Run;

use super::inputs::InputOptions;

/// Write logs, JSON or CSV to standard output as one CSV
#[derive(clap::Args)]
pub struct Convert {
    #[command(flatten)]
    inputs: InputOptions,
}

impl Convert {
    pub fn run(self) -> Result<Status> {
        let mut runs = Inputs::from(self.inputs).read()?;
        give_distinct_ids(&mut runs);
        write(&runs).context("cannot write to standard output")?;
        Ok(Status::Passed)
    }
}

fn write(runs: &[Run]) -> io::Result<()> {
    let mut csv = CsvWriter::new(BufWriter::with_capacity(1 << 16, io::stdout().lock()))?;
    runs.iter().try_for_each(|run| csv.run(run))
}

/// Only the id keeps runs apart in the CSV, so a run that comes twice gets a number.
fn give_distinct_ids(runs: &mut [Run]) {
    let mut taken = HashSet::new();
    for (place, run) in (1..).zip(runs) {
        if run.setup.run_id.is_empty() {
            run.setup.run_id = id_from_content(run);
        }
        while !taken.insert(run.setup.run_id.clone()) {
            run.setup.run_id += &format!("-{place}");
        }
    }
}

/// The same in every release and on every machine. The prefix keeps it text in a spreadsheet.
fn id_from_content(run: &Run) -> String {
    let mut hash = FnvHasher::default();
    hash.write(run.setup.first_host.as_deref().unwrap_or_default().as_bytes());
    for record in &run.records {
        let time = record.time_us.or(record.cpu_time_us).unwrap_or_default();
        hash.write(&record.case.size.0.to_le_bytes());
        hash.write(&time.to_le_bytes());
    }
    format!("run-{:016x}", hash.finish())
}
