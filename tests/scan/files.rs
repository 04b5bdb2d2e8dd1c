//! A scan's files, and what the other commands make of them.

use std::fs;

use records::scan::file::{ScanWriter, read};
use records::scan::results::ScanResults;
use tempfile::TempDir;

use crate::launch::{Outcome, command};

const SAVED: &str = include_str!("../fixtures/scan1.csv");

pub struct Folder(TempDir);

impl Folder {
    pub fn holding(scan: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("scan.csv"), scan).unwrap();
        Self(folder)
    }

    pub fn run(&self, words: &str) -> Outcome {
        Outcome::of(command(&format!("busbw {words}")).current_dir(&self.0))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

pub fn csv_of(results: &ScanResults) -> String {
    let mut bytes = Vec::new();
    let mut writer = ScanWriter::new(&mut bytes);
    writer.tests(results, &results.tests).and_then(|()| writer.end(results)).unwrap();
    drop(writer);
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_saved_scan_gives_the_verdict_that_the_live_one_gave() {
    let folder = Folder::holding("an earlier scan");
    let live = folder
        .run("scan --backend host -g 5 -b 4K --inject flip@2 --csv scan.csv --exclude-file out");
    let saved = folder.run("report scan.csv -o page.html");
    live.exits(3)
        .prints(&saved.exits(3).stdout)
        .prints(&format!("exclude: {}", folder.read("out")));
    assert_eq!(folder.read("out").lines().count(), 1);
    assert_eq!(folder.read("scan.csv.0"), "an earlier scan");
}

#[test]
fn format_1_is_still_read_and_written() {
    assert_eq!(csv_of(&read(SAVED).unwrap()), SAVED);
    let folder = Folder::holding(SAVED);
    folder.run("report scan.csv -o page.html").exits(4).prints("1. SLOW  node node5:");
    assert!(folder.read("page.html").contains("<svg"));
}

#[test]
fn noise_blames_nobody_and_keeps_gpus_from_passing() {
    let overloaded = include_str!("../fixtures/scan1-overloaded.csv");
    for (backend, code) in [(",host,", 0), (",nccl,", 4)] {
        let folder = Folder::holding(&overloaded.replace(",host,", backend));
        let outcome = folder.run("report scan.csv -o page.html");
        outcome.exits(code).prints("too noisy to show a loss under");
        assert!(!outcome.stdout.contains("SLOW"), "{outcome}");
    }
}

#[test]
fn a_spreadsheets_copy_reads_like_the_original() {
    let mut lines: Vec<_> = SAVED.lines().map(|line| line.replace(',', ";")).collect();
    lines[1..].reverse();
    let original = Folder::holding(SAVED).run("report scan.csv -o page.html");
    let copy = format!(
        "\u{feff}{}\r\n",
        lines.join("\r\n").replace('.', ",").replace("4,1,4", "4.1.4").replace("false", "FALSE")
    );
    Folder::holding(&copy).run("report scan.csv -o page.html").exits(4).prints(&original.stdout);
}

#[test]
fn what_pandas_or_a_person_saves_reads_like_the_original() {
    let (header, rows) = SAVED.split_once('\n').unwrap();
    // pandas adds an index, and a column with an empty cell becomes one of floats.
    let with_index = rows.lines().enumerate().map(|(index, row)| {
        let float = |cell: &str| cell.parse::<u32>().map_or(cell.into(), |it| format!("{it}.0"));
        format!("{index},{}\n", row.split(',').map(float).collect::<Vec<_>>().join(","))
    });
    for copy in [
        format!(",{header}\n{}", with_index.collect::<String>().replace("false", "False")),
        format!("Rack 7\n\n{}\n  \n{rows}", header.to_uppercase().replace('_', " ")),
        SAVED.replace(",,\n", "\n").replace("screen", "Screen"),
    ] {
        assert_eq!(read(&copy).unwrap(), read(SAVED).unwrap(), "{copy}");
    }
}

#[test]
fn files_that_cannot_be_used_are_explained() {
    for (text, cause) in [
        (SAVED.replace(",1,,\n", ",2,,\n"), "not 2; upgrade it"),
        (SAVED.replacen(",node,8,", ",node,9,", 1), "line 3: its cells from unit to injected"),
        (SAVED.replace("80043.426", "\"80,043\""), "line 2: time_us: \"80,043\" has a thousands"),
        (SAVED.repeat(2), "more than one scan"),
        (SAVED.replace(",node,8,", ",node,2,"), "there is no unit"),
    ] {
        Folder::holding(&text).run("plot scan.csv -o map.svg").exits(1).explains(cause);
    }
    let folder = Folder::holding(SAVED);
    for words in ["check scan.csv", "convert scan.csv", "compare scan.csv scan.csv"] {
        folder.run(words).exits(1).explains("it holds a scan");
    }
    folder.run("report scan.csv -o page.html --min-busbw 1").exits(2).explains("apply to runs");
}

#[test]
fn a_failed_scan_fails_a_report_whose_runs_passed() {
    let folder = Folder::holding(SAVED);
    folder.run("run all_reduce --backend host -g 2 -b 1K -e 1K --csv run.csv").exits(0);
    folder.run("report run.csv scan.csv -o page.html").exits(4).prints("Passed").prints("SLOW");
    assert!(folder.read("page.html").contains("<title>busbw report: Scan found 1 fault"));
}

#[test]
fn host_names_stay_text() {
    let mut results = read(SAVED).unwrap();
    results.units[4].host = "=1+<b>".into();
    let folder = Folder::holding(&csv_of(&results));
    assert!(!folder.read("scan.csv").contains(",=1"));
    folder.run("report scan.csv -o page.html").prints("exclude: =1+<b>");
    assert!(!folder.read("page.html").contains("<b>"));
}
