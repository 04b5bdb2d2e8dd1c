//! From a path to runs, whatever the format.

use std::borrow::Cow;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::{ReadContext, csv_reader, json_reader, log_reader};
use crate::failure::{explain, usage};
use crate::record::Run;
use crate::units::Bytes;

const LARGEST_FILE: Bytes = Bytes(1 << 30);
pub const STANDARD_INPUT: &str = "-";
/// Only a scan's CSV has this column.
pub const SCAN_VERSION_COLUMN: &str = "scan_format";

/// Reads at least one run. `collective` stands in where the file names none.
pub fn read_runs(path: &Path, collective: Option<&str>) -> Result<Vec<Run>> {
    runs_in(&read_text(path)?, path, collective)
}

pub fn runs_in(text: &str, path: &Path, collective: Option<&str>) -> Result<Vec<Run>> {
    let source = name_of(path);
    let mut context = ReadContext::new(&source, collective);
    let runs = parse_runs(text, &mut context).with_context(|| source.clone())?;
    context.warnings().iter().for_each(|warning| explain(&format!("{source}: {warning}")));
    Ok(runs)
}

pub fn is_scan(text: &str) -> bool {
    let header = csv_reader::find_header(text);
    let line = header.and_then(|header| text[header.offset..].split(['\r', '\n']).next());
    line.is_some_and(|line| line.contains(SCAN_VERSION_COLUMN))
}

/// Tells the format by the content.
pub fn parse_runs(text: &str, context: &mut ReadContext) -> Result<Vec<Run>> {
    ensure!(!text.trim_start().is_empty(), "it is empty; did the benchmark start?");
    ensure!(
        !is_scan(text),
        "it holds a scan, which has pairs and no sizes; `busbw report` and `busbw plot` read it"
    );
    if json_reader::is_json(text) {
        return json_reader::read(text, context);
    }
    // Neither reader may skip the other's results as a title or as noise.
    let mixed = "it has CSV or JSON results after other text; pass each as a file of its own";
    if let Some(header) = csv_reader::find_header(text) {
        ensure!(
            log_reader::read(&text[..header.offset], context).is_ok_and(|runs| runs.is_empty()),
            mixed
        );
        return csv_reader::read(text, header, context);
    }
    let signs = ["algbw_gb_s,busbw_gb_s", "\"aggregated_iterations\":"];
    ensure!(
        signs.iter().all(|sign| memmem::find(text.as_bytes(), sign.as_bytes()).is_none()),
        mixed
    );
    let runs = log_reader::read(text, context)?;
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

pub fn name_of(path: &Path) -> String {
    if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() }
}
