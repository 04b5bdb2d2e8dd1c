//! What a scan writes: a line for each round, its CSV, the verdict and the hosts to exclude.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use records::formats::destination::{cannot_write, create_keeping_old};
use records::gate::unless_wrong_data;
use records::record::End;
use records::scan::evidence::Evidence;
use records::scan::file::ScanWriter;
use records::scan::results::{Purpose, ScanResults, Test};
use records::scan::verdict::ScanVerdict;
use records::text::{counted, print};
use records::units::rate;

use crate::job::OutputConfig;

pub struct Journal {
    /// Its own copy, so that the watchdog can close it while the scan is stuck.
    results: ScanResults,
    csv: Option<(PathBuf, ScanWriter<File>)>,
    exclude: Option<(PathBuf, File)>,
    has_ended: bool,
}

impl Journal {
    /// Creates every file now, so that no mistake in a name costs a scan.
    pub fn open(results: &ScanResults, output: &OutputConfig) -> Result<Self> {
        let create = |path: &Path| create_keeping_old(path).map(|file| (path.to_owned(), file));
        let csv = output
            .csv
            .as_deref()
            .map(create)
            .transpose()?
            .map(|(path, file)| (path, ScanWriter::new(file)));
        let exclude = output.exclude_file.as_deref().map(create).transpose()?;
        let units = counted(results.units.len(), results.kind.noun());
        let version = env!("CARGO_PKG_VERSION");
        print(&format!("busbw {version} scans {units} with {}\n", results.subject()))?;
        Ok(Self { results: results.clone(), csv, exclude, has_ended: false })
    }

    pub fn round(&mut self, tests: &[Test]) -> Result<()> {
        self.results.tests.extend_from_slice(tests);
        if let Some((path, csv)) = &mut self.csv {
            csv.tests(&self.results, tests).with_context(|| cannot_write(path))?;
        }
        let measured = tests.iter().filter_map(|test| test.measured);
        let range = measured.clone().map(|it| it.busbw_gb_s).minmax().into_option();
        let tally = |count: usize, what: &str| (count > 0).then(|| format!("{count} {what}"));
        let retests = tests.iter().filter(|test| test.purpose == Purpose::Retest).count();
        let parts = [
            Some(counted(tests.len(), "test")),
            tally(retests, "of suspects"),
            range.map(|(least, most)| format!("{} to {} GB/s", rate(least), rate(most))),
            tally(measured.filter(|it| it.wrong > 0).count(), "with wrong data"),
            tally(tests.iter().filter(|test| test.halt.is_some()).count(), "did not finish"),
        ];
        print(&format!("Round {}: {}\n", self.results.rounds(), parts.iter().flatten().join(", ")))
    }

    /// Gives nothing if the scan has ended before.
    pub fn end(&mut self, end: End) -> Result<Option<ScanVerdict>> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(None);
        }
        self.results.end = end;
        let verdict = ScanVerdict::of(&Evidence::of(&self.results));
        let printed = print(&(verdict.lines().join("\n") + "\n"));
        unless_wrong_data(verdict.outcomes(), self.finish_files(&verdict).and(printed))?;
        Ok(Some(verdict))
    }

    fn finish_files(&mut self, verdict: &ScanVerdict) -> Result<()> {
        if let Some((path, csv)) = &mut self.csv {
            csv.end(&self.results).with_context(|| cannot_write(path))?;
        }
        if let Some((path, file)) = &mut self.exclude {
            let hosts = verdict.excluded.iter().map(|host| format!("{host}\n")).join("");
            file.write_all(hosts.as_bytes()).with_context(|| cannot_write(path))?;
        }
        Ok(())
    }
}
