//! The readers, and `busbw convert`.

mod command;
mod csv_files;
mod earlier_releases;
mod evidence;
mod folders;
mod json_files;
#[path = "../launch/mod.rs"]
mod launch;
mod log_endings;
mod log_rows;
mod real_logs;

use itertools::Itertools;
use records::formats::{ReadContext, parse_runs};
use records::record::{End, Run, Setup};

/// One run, three ways. Later releases must go on reading these files as they are.
const LOG: &str = include_str!("../fixtures/run.log");
const CSV: &str = include_str!("../fixtures/version1.csv");
const CSV_2: &str = include_str!("../fixtures/version2.csv");
const JSON: &str = include_str!("../fixtures/version3.json");

/// The runs and the warnings, or the error.
fn read_as(text: &str, collective: Option<&str>) -> Result<(Vec<Run>, String), String> {
    let mut reading = ReadContext::new("file", collective);
    let runs = parse_runs(text, &mut reading).map_err(|error| format!("{error:#}"))?;
    Ok((runs, reading.warnings().join("\n")))
}

#[track_caller]
fn runs(text: &str) -> Vec<Run> {
    read_as(text, None).unwrap().0
}

#[track_caller]
fn run(text: &str) -> Run {
    let [run] = runs(text).try_into().expect("one run");
    run
}

#[track_caller]
fn ends(text: &str) -> Vec<End> {
    runs(text).iter().map(|run| run.end).collect()
}

#[track_caller]
fn assert_warns(text: &str, expected: &str) {
    let warnings = read_as(text, None).unwrap().1;
    assert!(warnings.contains(expected), "{warnings}");
}

#[track_caller]
fn assert_refused(text: &str, expected: &str) {
    let error = read_as(text, None).unwrap_err();
    assert!(error.contains(expected), "{error}");
}

/// Replaces every `old`, of which there must be one at least.
#[track_caller]
fn edit(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?}");
    text.replace(old, new)
}

fn map_lines(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn keep_lines(text: &str, keep: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n').filter(|line| keep(line)).collect()
}

/// [`LOG`] as nccl-tests prints it.
fn foreign_log() -> String {
    let log = edit(LOG, "-compatible busbw=0.1.0 backend=nccl", " nccl-headers=22803");
    edit(&edit(&log, " library=NCCL-2.28.3", ""), "# Run id: r-fixture\n", "")
}

/// [`JSON`] without the two times that neither [`LOG`] nor [`CSV`] has.
fn undated_json() -> String {
    edit(JSON, "_time\"", "_note\"")
}

/// What format 1 of the CSV can hold.
fn in_format_1(mut run: Run) -> Run {
    run.setup = Setup { hosts: None, method: None, settings: None, ..run.setup };
    run.records.iter_mut().for_each(|record| record.requested_size = None);
    run
}

#[test]
fn the_log_csv_and_json_of_a_run_agree() {
    let logged = run(LOG);
    assert_eq!(run(CSV), in_format_1(logged.clone()));
    assert_eq!(run(CSV), in_format_1(run(&undated_json())));
    assert_eq!(run(CSV_2), logged);

    let (setup, last) = (&logged.setup, &logged.records[5]);
    assert_eq!((logged.records.len(), logged.end), (6, End::Complete));
    assert_eq!(last.case.to_string(), "all_reduce 8G float sum");
    assert_eq!((last.placement.name(), last.case.count), ("in_place", 1 << 31));
    assert_eq!((last.time_us, last.algbw_gb_s, last.busbw_gb_s), (Some(42842.6), 200.5, 300.75));
    assert_eq!((setup.ranks, setup.nodes, setup.groups), (Some(4), Some(2), Some(1)));
    assert_eq!(setup.library_version.as_deref(), Some("NCCL 2.28.3"));
    assert_eq!((setup.device.as_deref(), &*setup.run_id), (Some("Model X"), "r-fixture"));
}

#[test]
fn a_file_cut_at_any_byte_is_complete_only_with_all_its_records() {
    for text in [LOG, CSV, CSV_2, &undated_json()] {
        let whole = run(text).records;
        for length in 0..text.len() {
            let Ok((runs, _)) = read_as(&text[..length], None) else { continue };
            for run in runs.iter().filter(|run| run.end == End::Complete) {
                assert_eq!(run.records, whole, "{}", &text[..length]);
            }
        }
    }
}

#[test]
fn joined_files_of_different_formats_are_refused() {
    let long_log = LOG.repeat(10);
    for pair in [LOG, &long_log, CSV, JSON].into_iter().permutations(2) {
        if pair.contains(&CSV) || pair.contains(&JSON) {
            assert!(read_as(&pair.concat(), None).is_err(), "{pair:?}");
        }
    }
}

#[test]
fn other_files_are_refused() {
    assert_refused(" \n", "empty");
    assert_refused("size,speed\n8,1.5\n", "found no results");
    assert_refused("{\"name\": 1}", "cannot read it as a -J file");
}
