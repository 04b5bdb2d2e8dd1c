//! The files and folders that a subcommand reads, which may hold runs or a scan.

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::failure::{Failure, Status, usage};
use crate::formats::overlap::{refuse_overwrites, refuse_results_as_output};
use crate::formats::{files_of, read_results, read_runs};
use crate::gate::GateSpec;
use crate::gate::validity::named_defects;
use crate::record::Run;
use crate::scan::{self, results::ScanResults};
use crate::verdict::Outcome;

#[derive(Clone, Debug)]
pub struct Inputs {
    /// Files or folders.
    pub files: Vec<PathBuf>,
    /// Stands in where a log names none.
    pub collective: Option<String>,
}

impl Inputs {
    /// Every file that is read, those in folders included, which no output may replace.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().flat_map(|path| files_of(path)).collect()
    }

    /// No verdict may be written over one of these, or to what looks like one more of them.
    pub fn refuse_as_pages(&self, gate: &GateSpec) -> Result<()> {
        let (paths, pages) = (self.paths(), gate.outputs());
        refuse_overwrites(paths.iter().chain(&gate.inputs()), &pages)?;
        pages.iter().try_for_each(|page| refuse_results_as_output(page, &paths))
    }

    /// Turns the error of one file into status 3 if another shows wrong data, which it must not hide.
    pub fn or_wrong_data(&self, error: anyhow::Error) -> anyhow::Error {
        let files = self.paths().into_iter().filter(|path| path.is_file());
        let runs = files.flat_map(|file| read_runs(&file, self.collective.as_deref())).flatten();
        let defects = named_defects(&runs.collect_vec());
        match defects.iter().find(|defect| defect.outcome == Outcome::WrongData) {
            Some(wrong) => {
                Failure::new(Status::WrongData, format!("{}\n{error:#}", wrong.sentence())).into()
            }
            None => error,
        }
    }

    /// The runs of all files, in order.
    pub fn read(&self) -> Result<Vec<Run>> {
        let read = |path: &PathBuf| read_runs(path, self.collective.as_deref());
        self.files.iter().map(read).flatten_ok().collect()
    }

    /// As `read`, but one of the files may hold a scan.
    pub fn read_with_scan(&self) -> Result<(Vec<Run>, Option<ScanResults>)> {
        let mut runs = Vec::new();
        let mut scan = None;
        let mut take_scan = |name: &str, text: &str| {
            if scan.replace(scan::file::read(text).context(name.to_owned())?).is_some() {
                return Err(usage(format!("{name} is a second scan; pass one at a time")));
            }
            Ok(())
        };
        for path in &self.files {
            runs.extend(read_results(path, self.collective.as_deref(), &mut take_scan)?);
        }
        Ok((runs, scan))
    }
}
