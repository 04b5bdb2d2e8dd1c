//! The text that health checks scrape.

use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Stdio;
use std::ptr::null_mut;

use itertools::Itertools;

use crate::launch::{Outcome, command, job::Job};
use crate::{QUICK, quick};

/// Blanks what differs between runs, and keeps every other byte and each column's place.
fn steady(outcome: &Outcome) -> String {
    let steady_line = |line: &str| match line {
        _ if line.starts_with(' ') => {
            let cells = line.split_whitespace().enumerate();
            let is_figure = |field| matches!(field, 5..=7 | 9..=11);
            let cells = cells.map(|(field, cell)| if is_figure(field) { "_" } else { cell });
            format!("{}|{}", &line[..52], cells.skip(5).join(" "))
        }
        _ => ["Run id: ", "Pid ", "bandwidth    : "]
            .iter()
            .find_map(|label| Some(format!("{}{label}_", line.split_once(label)?.0)))
            .unwrap_or(line.replace(env!("CARGO_PKG_VERSION"), "_")),
    };
    outcome.stdout.lines().map(|line| steady_line(line) + "$\n").collect()
}

#[test]
fn the_format_is_as_its_snapshot() {
    let outcome = quick("reduce_perf", "-g 2 -b 1K -f 4 -r 1");
    assert_eq!(steady(&outcome), include_str!("table.snapshot"));
}

#[test]
fn extra_columns_come_with_their_headings() {
    for (flags, fields, heading) in [
        ("-I 1", 21, "#wrong    i_min    i_max    i_p99    i_cv%     time"),
        ("-S 1", 15, "#wrong           timestamp\n"),
        ("-C 1", 13, "root  cputime   algbw"),
    ] {
        let outcome = quick("all_reduce_perf", flags);
        assert_eq!(outcome.prints(heading).rows()[0].len(), fields, "{outcome}");
    }
}

/// Whether a line is one of those that parsers expect, and so may hold their words.
fn is_known(line: &str) -> bool {
    ["#  Rank ", "# nThread ", "# Avg bus bandwidth    : ", "# Out of bounds values : 0 OK"]
        .iter()
        .any(|start| line.starts_with(start))
        || line.split_whitespace().eq(["#", "out-of-place", "in-place"])
}

#[track_caller]
fn keeps_the_rules(outcome: &Outcome, tables: usize, ranks: usize) {
    let count = |start| outcome.stdout.lines().filter(|line| line.starts_with(start)).count();
    assert_eq!(outcome.exits(0).stderr, "");
    assert!(outcome.stdout.starts_with("# nccl-tests version 2.19.6-compatible busbw="));
    assert!(!outcome.stdout.contains(['\t', '\x1b', '\r']), "{outcome}");
    assert_eq!(count("#  Rank "), tables * ranks, "{outcome}");
    assert_eq!(count("# Out of bounds values : 0 OK"), tables, "{outcome}");
    let averages = outcome.stdout.lines().filter_map(|line| {
        line.strip_prefix("# Avg bus bandwidth    : ")?.strip_suffix(' ')?.parse::<f64>().ok()
    });
    assert_eq!(averages.count(), tables, "{outcome}");
    for row in outcome.rows() {
        assert_eq!(row.len(), 13, "{outcome}");
        assert!(row[5..8].concat().chars().all(|it| it.is_ascii_digit() || it == '.'), "{outcome}");
    }
    for line in outcome.stdout.lines().filter(|line| !line.starts_with(' ') && !is_known(line)) {
        assert!(line.is_empty() || line.starts_with('#'), "{line}");
        for word in ["bandwidth", "FAILED", "out-of-place", "Test failure", " Rank ", " on "] {
            assert!(!line.contains(word), "{line}");
        }
        let is_number = line.split_whitespace().map(|word| word.parse::<f64>().is_ok());
        assert!(!is_number.tuple_windows().any(|(a, b)| a && b), "{line}");
    }
}

#[test]
fn healthy_runs_keep_the_rules_of_the_parsers() {
    let folder = tempfile::tempdir().unwrap();
    let files = format!("-J {0}/a.json --csv {0}/a.csv --junit {0}/a.xml", folder.path().display());
    let gates = "--min-busbw 1e-9@4K --max-latency 100s";
    for flags in ["", "-z 1 -p 1", "-z 3", "-c 0", "-N 2", "--duration 50ms", gates, &files] {
        keeps_the_rules(&quick("all_reduce_perf -g 2", flags), 1, 2);
    }
    keeps_the_rules(&Job::of(3).run(&format!("gather_perf {QUICK}")), 1, 3);
    keeps_the_rules(&quick("all_reduce_perf", "--per-rank"), 1, 1);
    keeps_the_rules(&quick("NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY=1 alltoallv_perf", "-g 3"), 1, 3);
    let with_a_skip = quick("busbw run", "-g 3");
    keeps_the_rules(with_a_skip.prints("\n# Skipped hypercube: "), 10, 3);
}

#[test]
fn every_failure_prints_one_short_line_and_explains_itself_apart() {
    for (flags, code, kind) in [
        ("--csv /dev/null/a.csv", 1, "could not run"),
        ("--no-such-flag", 2, "could not run"),
        ("--inject flip@0", 3, "wrong data"),
        ("--min-busbw 1e9", 4, "gate missed"),
        ("--inject hang@0 -T 1", 5, "timed out"),
    ] {
        let outcome = quick("all_reduce_perf", flags);
        let lines = outcome.exits(code).stdout.lines().filter(|line| line.contains("Test failure"));
        assert_eq!(lines.collect_vec(), [format!("# Test failure: {kind}; see standard error")]);
        assert!(!outcome.stderr.is_empty());
    }
}

#[test]
fn a_soak_ends_with_the_figures_of_each_case() {
    let outcome = quick("all_reduce_perf", "-b 1K -f 4 --duration 100ms --inject slow@0:1ms");
    let lines = outcome.exits(0).stdout.lines().filter(|line| line.contains("runs=")).collect_vec();
    assert_eq!(lines.len(), 4, "{outcome}");
    assert!(lines[0].starts_with("#  all_reduce 1K float sum, out of place: runs="));
    let figure = |line: &str, name: &str| -> f64 {
        line.split(' ').find_map(|word| word.strip_prefix(name)).unwrap().parse().unwrap()
    };
    let runs: f64 = lines.iter().map(|line| figure(line, "runs=")).sum();
    assert_eq!(runs as usize, 2 * outcome.rows().len());
    for line in lines {
        let times = ["min_us=", "median_us=", "p99_us="].map(|name| figure(line, name));
        assert!(times.is_sorted() && times[0] >= 1000.0 && line.contains(" drift="), "{line}");
    }
}

#[test]
fn the_progress_bar_is_drawn_to_a_terminal() {
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: the call fills in two new descriptors, which nothing else owns.
    let (mut screen, terminal) = unsafe {
        assert_eq!(
            libc::openpty(&mut screen, &mut terminal, null_mut(), null_mut(), null_mut()),
            0
        );
        (File::from_raw_fd(screen), OwnedFd::from_raw_fd(terminal))
    };
    let mut run = command(&format!("TERM=xterm all_reduce_perf {QUICK} -b 1K -f 2"));
    let outcome = Outcome::of(run.stdout(Stdio::piped()).stderr(terminal));
    keeps_the_rules(&outcome, 1, 1);
    rustix::io::ioctl_fionbio(&screen, true).unwrap();
    let mut drawn = Vec::new();
    crate::launch::job::eventually("the bar", || {
        let _would_block = screen.read_to_end(&mut drawn);
        String::from_utf8_lossy(&drawn).contains("1/3 rows").then_some(())
    });
}
