//! Outputs that must not outlive their run, and files that must not be taken for outputs.

use std::fs::{self, File};

use crate::QUICK;
use crate::files::Files;
use crate::launch::{Outcome, command};

#[test]
fn earlier_outputs_move_aside_however_early_the_command_is_refused() {
    let outputs = "--csv=a.csv -Ja.json --juni a.xml --markdown a.md";
    let names = "a.csv a.json a.xml a.md";
    for (line, names) in [
        (format!("all_reduce_perf {QUICK} -b 8K {outputs}"), names),
        (format!("all_reduce_perf --min-busbw 4OO -Q stray {outputs}"), names),
        (format!("NCCL_TESTS_SPLIT=junk busbw run {outputs}"), names),
        (format!("RANK=0 WORLD_SIZE=x all_reduce_perf {outputs}"), names),
        ("busbw report absent.csv --min-busbw 4OO -o a.html".into(), "a.html"),
        ("busbw check --tolerance 5 --junit a.xml".into(), "a.xml"),
        ("busbw scan -f 2 --csv a.csv --exclude-file bad".into(), "a.csv bad"),
    ] {
        let files = Files::new();
        names.split(' ').for_each(|name| fs::write(files.path(name), "earlier").unwrap());
        assert_ne!(files.run(&line).code, Some(0), "{line}");
        for name in names.split(' ') {
            assert!(!files.path(name).exists(), "{name} after {line}");
            assert_eq!(files.read(&format!("{name}.0")), "earlier");
        }
    }
}

#[test]
fn help_and_a_name_that_is_refused_move_nothing() {
    let files = Files::new();
    fs::write(files.path("notes"), "mine").unwrap();
    for flags in ["--csv notes -h", "-J notes", "--csv notes --gate notes -Q"] {
        files.run(&format!("all_reduce_perf {flags}"));
        assert_eq!(files.read("notes"), "mine", "{flags}");
    }
}

#[test]
fn a_file_of_results_is_never_taken_as_a_verdicts_output() {
    let files = Files::new();
    let log = files.run(&format!("all_reduce_perf {QUICK} -g 2")).stdout;
    fs::write(files.path("node2.log"), &log).unwrap();
    for (name, text) in [("node1.log", &*log), ("node1", &log), ("empty.log", ""), ("n.txt", "")] {
        fs::write(files.path(name), text).unwrap();
        for flag in ["--junit", "--markdown"] {
            files.run(&format!("busbw check {flag} {name} node2.log")).exits(2).explains(name);
            assert_eq!(files.read(name), text);
        }
    }
    for _ in 0..2 {
        files.run("busbw check --junit verdict.out node2.log").exits(0);
    }
}

#[test]
fn a_dash_gives_standard_output_to_the_csv_alone() {
    let files = Files::new();
    let outcome = files.run(&format!("all_reduce_perf {QUICK} -g 2 --csv -"));
    fs::write(files.path("a.csv"), &outcome.exits(0).explains("# Avg bus").stdout).unwrap();
    assert_eq!((files.converted("a.csv").records.len(), outcome.stdout.lines().count()), (2, 3));
    assert!(!files.path("-").exists());
}

#[test]
fn a_csv_and_the_table_share_standard_output_in_whole_lines() {
    let files = Files::new();
    let line = format!("all_reduce_perf {QUICK} -g 2 -b 1K -f 2 --csv /dev/stdout");
    Outcome::of(command(&line).stdout(File::create(files.path("both")).unwrap())).exits(0);
    let both = files.read("both");
    let (csv, log): (Vec<_>, Vec<_>) =
        both.split_inclusive('\n').partition(|line| line.starts_with(char::is_alphabetic));
    for (name, lines) in [("a.csv", csv), ("a.log", log)] {
        fs::write(files.path(name), lines.concat()).unwrap();
        assert_eq!(files.converted(name).records.len(), 6, "{both}");
    }
}
