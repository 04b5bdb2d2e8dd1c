//! From a path to runs, whatever the format.

use std::borrow::Cow;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use memchr::memmem;

use super::{Reading, csv_reader, json_reader, log_reader};
use crate::failure::{explain, usage};
use crate::record::Run;
use crate::scan::{self, survey::Survey};
use crate::units::Bytes;

const LARGEST_FILE: Bytes = Bytes(1 << 30);
const STANDARD_INPUT: &str = "-";

/// The files that a subcommand reads.
#[derive(clap::Args, Clone, Debug)]
pub struct Inputs {
    /// Results as busbw's CSV, -J JSON or a text log; - is standard input
    #[arg(value_name = "FILE", default_value = STANDARD_INPUT)]
    pub files: Vec<PathBuf>,

    /// The collective of logs that do not name theirs, such as all_reduce
    #[arg(long, value_name = "NAME", value_parser = known_collective)]
    pub collective: Option<String>,
}

impl Inputs {
    /// The runs of all files, in order.
    pub fn read(&self) -> Result<Vec<Run>> {
        let read = |path: &PathBuf| read_runs(path, self.collective.as_deref());
        self.files.iter().map(read).flatten_ok().collect()
    }

    /// As `read`, but one of the files may hold a scan.
    pub fn read_with_scan(&self) -> Result<(Vec<Run>, Option<Survey>)> {
        let (mut runs, mut survey) = (Vec::new(), None);
        for path in &self.files {
            let text = read_text(path)?;
            if !scan::file::is_scan(&text) {
                runs.extend(runs_in(&text, path, self.collective.as_deref())?);
            } else if survey.replace(scan::file::read(&text).context(name_of(path))?).is_some() {
                return Err(usage(format!(
                    "{} is a second scan; pass one at a time",
                    name_of(path)
                )));
            }
        }
        Ok((runs, survey))
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.files
    }
}

pub fn known_collective(name: &str) -> Result<String, String> {
    let names = || collectives::ALL.iter().map(|collective| collective.name()).join(", ");
    let found = collectives::by_name(name).map(|collective| collective.name().to_owned());
    found.ok_or_else(|| format!("expected one of {}", names()))
}

/// Reads at least one run. `collective` stands in where the file names none.
pub fn read_runs(path: &Path, collective: Option<&str>) -> Result<Vec<Run>> {
    runs_in(&read_text(path)?, path, collective)
}

fn runs_in(text: &str, path: &Path, collective: Option<&str>) -> Result<Vec<Run>> {
    let source = name_of(path);
    let mut reading = Reading::new(&source, collective);
    let runs = parse_runs(text, &mut reading).with_context(|| source.clone())?;
    reading.warnings().iter().for_each(|warning| explain(&format!("{source}: {warning}")));
    Ok(runs)
}

/// Tells the format by the content.
pub fn parse_runs(text: &str, reading: &mut Reading) -> Result<Vec<Run>> {
    ensure!(!text.trim_start().is_empty(), "it is empty; did the benchmark start?");
    ensure!(
        !scan::file::is_scan(text),
        "it holds a scan, which has pairs and no sizes; `busbw report` and `busbw plot` read it"
    );
    if json_reader::is_json(text) {
        return json_reader::read(text, reading);
    }
    // Neither reader may skip the other's results as a title or as noise.
    let mixed = "it has CSV or JSON results after other text; pass each as a file of its own";
    if let Some(header) = csv_reader::find_header(text) {
        ensure!(
            log_reader::read(&text[..header.offset], reading).is_ok_and(|runs| runs.is_empty()),
            mixed
        );
        return csv_reader::read(text, header, reading);
    }
    let signs = ["algbw_gb_s,busbw_gb_s", "\"aggregated_iterations\":"];
    ensure!(
        signs.iter().all(|sign| memmem::find(text.as_bytes(), sign.as_bytes()).is_none()),
        mixed
    );
    let runs = log_reader::read(text, reading)?;
    ensure!(!runs.is_empty(), "found no results; expected a log of a *_perf run, its CSV or JSON");
    Ok(runs)
}

/// Reads UTF-8, or UTF-16 behind a byte order mark. `-` is standard input.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path).with_context(|| format!("cannot read {}", name_of(path)))?;
    Ok(match encoding_rs::UTF_8.decode(&bytes).0 {
        // Unchanged, so spare the copy.
        Cow::Borrowed(text) if text.len() == bytes.len() => String::from_utf8(bytes)?,
        text => text.into_owned(),
    })
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let (reader, known_length): (Box<dyn Read>, u64) = if path != STANDARD_INPUT {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        (Box::new(file), length)
    } else if std::io::stdin().is_terminal() {
        return Err(usage("it is a terminal; name a file, or pipe one in"));
    } else {
        (Box::new(std::io::stdin()), 0)
    };
    let too_large = || format!("it is larger than the limit of {LARGEST_FILE}; split it by run");
    ensure!(known_length <= LARGEST_FILE.0, too_large());
    let mut bytes = Vec::with_capacity(known_length as usize);
    reader.take(LARGEST_FILE.0 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LARGEST_FILE.get(), too_large());
    Ok(bytes)
}

fn name_of(path: &Path) -> String {
    if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() }
}
