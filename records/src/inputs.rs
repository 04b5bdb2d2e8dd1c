//! The files that a subcommand reads, which may hold runs or a scan.

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::failure::usage;
use crate::formats::{is_scan, name_of, read_runs, read_text, runs_in};
use crate::record::Run;
use crate::scan::{self, results::ScanResults};

#[derive(Clone, Debug)]
pub struct Inputs {
    pub files: Vec<PathBuf>,
    /// Stands in where a log names none.
    pub collective: Option<String>,
}

impl Inputs {
    /// The runs of all files, in order.
    pub fn read(&self) -> Result<Vec<Run>> {
        let read = |path: &PathBuf| read_runs(path, self.collective.as_deref());
        self.files.iter().map(read).flatten_ok().collect()
    }

    /// As `read`, but one of the files may hold a scan.
    pub fn read_with_scan(&self) -> Result<(Vec<Run>, Option<ScanResults>)> {
        let mut runs = Vec::new();
        let mut scan = None;
        for path in &self.files {
            let text = read_text(path)?;
            let name = name_of(path);
            if !is_scan(&text) {
                runs.extend(runs_in(&text, path, self.collective.as_deref())?);
            } else if scan.replace(scan::file::read(&text).context(name.clone())?).is_some() {
                return Err(usage(format!("{name} is a second scan; pass one at a time")));
            }
        }
        Ok((runs, scan))
    }
}
