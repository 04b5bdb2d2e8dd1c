//! Which files of a folder are results.
//!
//! A file is passed over only if its name shows that it is something else. The log of a node that
//! never started holds no results either, and passing over it would let that node pass.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::record::{Record, Run};
use crate::setup::Weight;

/// What busbw writes besides results, and what starts a job.
const OTHER_SUFFIXES: [&str; 15] = [
    "html", "htm", "svg", "png", "pdf", "xml", "md", "toml", "yaml", "yml", "sh", "sbatch", "py",
    "ipynb", "xlsx",
];

#[derive(Default)]
pub struct Listing {
    pub results: Vec<PathBuf>,
    pub passed_over: Vec<PathBuf>,
}

/// In the order of their names, subfolders included and hidden files left out.
pub fn list(folder: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        let unreadable = || format!("cannot read the folder {}", folder.display());
        for entry in folder.read_dir().with_context(unreadable)? {
            let entry = entry.with_context(unreadable)?;
            let path = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            // A link to a folder may lead in a circle, and a pipe may never end.
            let is_special = path.metadata().is_ok_and(|target| !target.is_file());
            if entry.file_type().with_context(unreadable)?.is_dir() {
                folders.push(path);
            } else if is_special || is_other_file(&path) {
                listing.passed_over.push(path);
            } else {
                listing.results.push(path);
            }
        }
    }
    listing.results.sort();
    listing.passed_over.sort();
    Ok(listing)
}

fn suffix(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// `run.csv.0` is an earlier output that was moved aside, but `run.log.0` may be a rank's log.
fn is_other_file(path: &Path) -> bool {
    let is_numbered = suffix(path).parse::<u32>().is_ok();
    let suffix = if is_numbered { suffix(&path.with_extension("")) } else { suffix(path) };
    OTHER_SUFFIXES.contains(&&*suffix) || (is_numbered && matches!(&*suffix, "csv" | "json"))
}

/// A healthy job's standard error has no results.
pub fn is_standard_error(path: &Path) -> bool {
    matches!(&*suffix(path), "err" | "stderr") || path.ends_with("stderr")
}

/// The log, the CSV and the JSON of one launch must not count as three repeats.
pub fn without_copies(runs: Vec<Run>) -> Vec<Run> {
    let mut kept: Vec<Run> = Vec::new();
    let mut first_with_id = HashMap::new();
    for run in runs {
        let first = *first_with_id.entry(run.setup.run_id.clone()).or_insert(kept.len());
        let is_copy = kept.get(first).is_some_and(|first| is_same_launch(first, &run));
        if !is_copy {
            kept.push(run);
        } else if run.records.iter().any(|record| !record.group_times_us.is_empty()) {
            kept[first] = run;
        }
    }
    kept
}

/// If the files disagree in anything, as when only the log shows a crash, both are judged.
fn is_same_launch(a: &Run, b: &Run) -> bool {
    !a.setup.run_id.is_empty()
        && a.setup.differences_from(&b.setup).iter().all(|it| it.weight == Weight::Incidental)
        && (&a.setup.injected, a.setup.dropped_from) == (&b.setup.injected, b.setup.dropped_from)
        && (a.end, a.records.len()) == (b.end, b.records.len())
        && a.records.iter().zip(&b.records).all(|(a, b)| is_same_result(a, b))
}

fn is_same_result(a: &Record, b: &Record) -> bool {
    // A table shows two decimals, or else five digits.
    let is_close = |a: f64, b: f64| (a - b).abs() <= 0.00501 + a * 5e-5;
    let has_same_speed = is_close(a.busbw_gb_s, b.busbw_gb_s)
        && a.time_us.zip(b.time_us).is_none_or(|(a, b)| is_close(a, b));
    // Of split groups, the CSV has the slowest and the others have the average.
    let is_average_and_slowest = a.group_times_us.is_empty() != b.group_times_us.is_empty();
    (&a.case, a.placement, a.wrong) == (&b.case, b.placement, b.wrong)
        && (is_average_and_slowest || has_same_speed)
}
