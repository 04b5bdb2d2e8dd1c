//! What a scan writes: a line for each round, its CSV, the verdict and the hosts to exclude.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use records::formats::destination::{cannot_write, create_keeping_old};
use records::formats::overlap::refuse_overwrites;
use records::record::End;
use records::scan::evidence::Evidence;
use records::scan::file::ScanWriter;
use records::scan::results::{Purpose, ScanResults, Test};
use records::scan::verdict::ScanVerdict;
use records::text::{counted, print};
use records::units::rate;

pub struct Journal {
    /// Its own copy, so that the supervisor can close it while the scan is stuck.
    survey: ScanResults,
    csv: Option<(PathBuf, ScanWriter<File>)>,
    exclude: Option<(PathBuf, File)>,
    has_ended: bool,
}

impl Journal {
    /// Creates every file now, so that no mistake in a name costs a scan.
    pub fn open(survey: &ScanResults, csv: Option<&Path>, exclude: Option<&Path>) -> Result<Self> {
        refuse_overwrites([""; 0], csv.into_iter().chain(exclude))?;
        let create = |path: &Path| create_keeping_old(path).map(|file| (path.to_owned(), file));
        let csv = csv.map(create).transpose()?.map(|(path, file)| (path, ScanWriter::new(file)));
        let exclude = exclude.map(create).transpose()?;
        let units = counted(survey.units.len(), survey.kind.noun());
        let version = env!("CARGO_PKG_VERSION");
        print(&format!("busbw {version} scans {units} with {}\n", survey.subject()))?;
        Ok(Self { survey: survey.clone(), csv, exclude, has_ended: false })
    }

    pub fn round(&mut self, tests: &[Test]) -> Result<()> {
        self.survey.tests.extend_from_slice(tests);
        if let Some((path, csv)) = &mut self.csv {
            csv.tests(&self.survey, tests).with_context(|| cannot_write(path))?;
        }
        let figures = tests.iter().filter_map(|test| test.measured);
        let range = figures.clone().map(|it| it.busbw_gb_s).minmax().into_option();
        let tally = |count: usize, what: &str| (count > 0).then(|| format!("{count} {what}"));
        let retests = tests.iter().filter(|test| test.purpose == Purpose::Retest).count();
        let parts = [
            Some(counted(tests.len(), "test")),
            tally(retests, "of suspects"),
            range.map(|(least, most)| format!("{} to {} GB/s", rate(least), rate(most))),
            tally(figures.filter(|it| it.wrong > 0).count(), "with wrong data"),
            tally(tests.iter().filter(|test| test.halt.is_some()).count(), "did not finish"),
        ];
        print(&format!("Round {}: {}\n", self.survey.rounds(), parts.iter().flatten().join(", ")))
    }

    /// Gives nothing if the scan has ended before.
    pub fn end(&mut self, end: End) -> Result<Option<ScanVerdict>> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(None);
        }
        self.survey.end = end;
        let verdict = ScanVerdict::of(&Evidence::of(&self.survey));
        let printed = print(&(verdict.lines().join("\n") + "\n"));
        if let Some((path, csv)) = &mut self.csv {
            csv.end(&self.survey).with_context(|| cannot_write(path))?;
        }
        if let Some((path, file)) = &mut self.exclude {
            let hosts = verdict.excluded.iter().map(|host| format!("{host}\n")).join("");
            file.write_all(hosts.as_bytes()).with_context(|| cannot_write(path))?;
        }
        printed?;
        Ok(Some(verdict))
    }
}
