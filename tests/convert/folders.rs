use std::fs;

use tempfile::TempDir;

use crate::launch::{Outcome, command};
use crate::*;

/// Holds the files in a folder called `results`.
struct Workspace(TempDir);

impl Workspace {
    fn holding(files: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        for (name, text) in files {
            let path = root.path().join("results").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(root)
    }

    fn run(&self, words: &str) -> Outcome {
        Outcome::of(command(&format!("busbw {words}")).current_dir(&self.0))
    }

    fn runs(&self) -> Vec<Run> {
        runs(&self.run("convert results").exits(0).stdout)
    }
}

#[test]
fn every_command_takes_a_folder() {
    let folder = Workspace::holding(&[("a.log", LOG), ("rack/b.out", &foreign_log())]);
    assert_eq!(folder.runs().len(), 2);
    for words in [
        "check results --min-busbw 100 --junit results/verdict.xml",
        "check results/a.log --baseline results",
        "compare results results --tolerance 1%",
        "plot results -o results/curves.svg",
        "report results -o results/page.html",
    ] {
        folder.run(words).exits(0);
    }
    folder.run("check results --min-busbw 200").exits(4).prints("results/rack/b.out");
}

#[test]
fn a_report_finds_the_scan_in_a_folder() {
    let folder =
        Workspace::holding(&[("a.log", LOG), ("b.csv", include_str!("../fixtures/scan1.csv"))]);
    folder.run("report results -o page.html").exits(4).prints("SLOW");
}

#[test]
fn only_a_name_lets_a_file_be_passed_over() {
    let others = [("job.sh", "srun"), ("job.err", ""), ("old.csv.0", CSV), (".hidden", "")];
    let folder = Workspace::holding(&[&others[..], &[("a.log", &foreign_log())]].concat());
    assert_eq!(folder.runs().len(), 1);
    folder.run("check results").exits(0).explains("passed over 3 files");
    Workspace::holding(&others).run("check results").exits(1).explains("has no logs");
    for text in ["", "all_reduce_perf: command not found\n"] {
        let folder = Workspace::holding(&[("a.log", LOG), ("b.log", text)]);
        folder.run("check results").exits(1).explains("b.log");
    }
    let crash = ("a.err", "srun: error: node-b: task 1: Segmentation fault\n");
    Workspace::holding(&[("a.out", LOG), crash])
        .run("check results")
        .exits(4)
        .prints("a rank died");
}

#[test]
fn the_files_of_one_launch_count_once_if_they_agree() {
    let count = |log: &str| {
        Workspace::holding(&[("a.csv", CSV), ("a.json", JSON), ("a.log", log)]).runs().len()
    };
    assert_eq!(count(LOG), 1);
    assert_eq!(count(&edit(LOG, "20.50", "99.00")), 2);
    assert_eq!(count(&format!("{LOG}Segmentation fault\n")), 2);
}

#[test]
fn no_output_replaces_a_result_in_the_folder() {
    let folder = Workspace::holding(&[("a.log", LOG)]);
    folder.run("check results --markdown results/a.log").exits(2).explains("would overwrite");
}
