//! From a path to runs, whatever the format.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use memchr::memmem;

use super::sheet::{Schema, Sheet};
use super::{ReadContext, csv_reader, folder, json_reader, log_reader, rccl_reader};
use crate::failure::{explain, usage};
use crate::record::Run;
use crate::text::{counted, printable};
use crate::units::Bytes;

const LARGEST_FILE: Bytes = Bytes(1 << 30);
pub const STANDARD_INPUT: &str = "-";
/// Only a scan's CSV has these columns.
pub const SCAN_TELLTALE: &[&str] = &["a_host", "b_host", "scan_format", "scan_end"];
const SCAN: Schema = Schema { columns: &[], telltale: SCAN_TELLTALE, optional: &[], trailing: &[] };
const NO_SCANS: &str =
    "it holds a scan, which has pairs and no sizes; `busbw report` and `busbw plot` read it";

/// A file with nothing in it that any reader knows.
#[derive(Debug)]
struct NoResults(&'static str);

impl fmt::Display for NoResults {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Reads at least one run from a file or a folder. `collective` stands in where a file names none.
pub fn read_runs(path: &Path, collective: Option<&str>) -> Result<Vec<Run>> {
    read_results(path, collective, |name, _| Err(anyhow!(NO_SCANS).context(name.to_owned())))
}

/// As [`read_runs`], but `take_scan` gets the name and the text of each scan.
pub fn read_results(
    path: &Path,
    collective: Option<&str>,
    mut take_scan: impl FnMut(&str, &str) -> Result<()>,
) -> Result<Vec<Run>> {
    let mut read_file = |path: &Path| {
        let text = read_text(path)?;
        let source = name_of(path);
        if Sheet::find(&text, &SCAN).is_some() {
            return take_scan(&source, &text).map(|()| Vec::new());
        }
        let mut context = ReadContext::new(&source, collective);
        let runs = parse_runs(&text, &mut context).with_context(|| source.clone())?;
        context.warnings().iter().for_each(|warning| explain(&format!("{source}: {warning}")));
        Ok(runs)
    };
    if is_folder(path) { read_folder(path, read_file) } else { read_file(path) }
}

fn is_folder(path: &Path) -> bool {
    path != STANDARD_INPUT && path.is_dir()
}

/// The files that reading `path` opens. Whatever keeps them from being listed, reading reports.
pub fn files_of(path: &Path) -> Vec<PathBuf> {
    if is_folder(path) { folder::list(path).unwrap_or_default().results } else { vec![path.into()] }
}

fn read_folder(
    path: &Path,
    mut read_file: impl FnMut(&Path) -> Result<Vec<Run>>,
) -> Result<Vec<Run>> {
    const MOST_NAMED: usize = 5;
    let folder::Listing { results, mut passed_over } = folder::list(path)?;
    let mut runs = Vec::new();
    let mut has_results = false;
    for file in results {
        match read_file(&file) {
            Err(error) if error.is::<NoResults>() && folder::is_standard_error(&file) => {
                passed_over.push(file);
            }
            read => {
                runs.extend(read?);
                has_results = true;
            }
        }
    }
    if !passed_over.is_empty() {
        let names = passed_over.iter().take(MOST_NAMED).map(|file| printable(&name_of(file)));
        explain(&format!(
            "passed over {} without current results: {}{}",
            counted(passed_over.len(), "file"),
            names.format(", "),
            if passed_over.len() > MOST_NAMED { ", …" } else { "" }
        ));
    }
    ensure!(has_results, "the folder {} has no logs, CSV or JSON files", path.display());
    Ok(folder::without_copies(runs))
}

/// Even if they can't be read.
pub(super) fn holds_results(text: &str) -> bool {
    !parse_runs(text, &mut ReadContext::new("", None)).is_err_and(|error| error.is::<NoResults>())
}

/// Tells the format by the content.
pub fn parse_runs(text: &str, context: &mut ReadContext) -> Result<Vec<Run>> {
    ensure!(!text.trim_start().is_empty(), NoResults("it is empty; did the benchmark start?"));
    ensure!(Sheet::find(text, &SCAN).is_none(), NO_SCANS);
    if rccl_reader::is_json(text) {
        return rccl_reader::read_json(text, context);
    }
    if json_reader::is_json(text) {
        return json_reader::read(text, context);
    }
    // No reader may skip another's results as a title or as noise.
    let mixed = "it has CSV or JSON results after other text; pass each as a file of its own";
    let is_title = |text| {
        let runs = log_reader::read(text, &mut ReadContext::new("", None));
        runs.is_ok_and(|runs| runs.is_empty())
    };
    if let Some(sheet) = Sheet::find(text, &csv_reader::SCHEMA) {
        ensure!(is_title(sheet.title()), mixed);
        return csv_reader::read(&sheet, context);
    }
    if let Some(sheet) = rccl_reader::find_sheet(text) {
        ensure!(is_title(sheet.title()), mixed);
        return rccl_reader::read_csv(&sheet, context);
    }
    let signs =
        ["algbw_gb_s", "scan_format", "numCycle,", "\"aggregated_iterations\":", "\"busBw\":"];
    ensure!(
        signs.iter().all(|sign| memmem::find(text.as_bytes(), sign.as_bytes()).is_none()),
        mixed
    );
    let runs = log_reader::read(text, context)?;
    if runs.is_empty() {
        return Err(log_reader::unknown_table(text).unwrap_or_else(|| {
            anyhow!(NoResults("found no results; expected a log of a *_perf run, its CSV or JSON"))
        }));
    }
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
