//! The CSV and JSON files, and gates on a live run.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use collectives::Placement;
use itertools::Itertools;
use records::formats::read_runs;
use records::record::{End, Run};
use serde_json::Value;
use tempfile::TempDir;

use crate::launch::{Outcome, command, job::Job, run, under};
use crate::{QUICK, quick};

/// Where one run's results go.
pub struct Files(TempDir);

impl Files {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs `line` in the folder.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(command(line).current_dir(self.path("")))
    }

    pub fn flags(&self) -> String {
        format!("--csv {} -J {}", self.path("a.csv").display(), self.path("a.json").display())
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("a.json")).unwrap()).unwrap()
    }

    /// The one run in a file, after a trip through `busbw convert`.
    pub fn converted(&self, name: &str) -> Run {
        let outcome = run(&format!("busbw convert {}", self.path(name).display()));
        fs::write(self.path("converted.csv"), &outcome.exits(0).stdout).unwrap();
        let runs = read_runs(&self.path("converted.csv"), None).unwrap();
        runs.into_iter().exactly_one().unwrap_or_else(|_| panic!("{outcome}"))
    }

    /// The log, the CSV and the JSON file hold the same run, and it ended so.
    #[track_caller]
    pub fn agree_with(&self, outcome: &Outcome, end: End) {
        self.json();
        fs::write(self.path("a.log"), &outcome.stdout).unwrap();
        let exact = self.converted("a.csv");
        assert_eq!((exact.end, exact.records.len()), (end, 2 * outcome.rows().len()), "{outcome}");
        for name in ["a.log", "a.json"] {
            let other = self.converted(name);
            assert_eq!((other.end, &other.setup), (end, &exact.setup), "{name}");
            assert_eq!(other.records.len(), exact.records.len(), "{name}");
            for (a, b) in exact.records.iter().zip(&other.records) {
                assert_eq!((&a.case, a.placement, a.wrong), (&b.case, b.placement, b.wrong));
                assert_eq!(a.requested_size, b.requested_size, "{name}");
                assert_eq!(a.iterations.is_some(), b.iterations.is_some(), "{name}");
                // The table shows two decimals, or else five digits.
                let is_close = |a: f64, b: f64| (a - b).abs() <= 0.00501 + a * 5e-5;
                if let [first, second] = a.group_times_us[..] {
                    assert!(is_close((first + second) / 2.0, b.time_us.unwrap()), "{a:?} {b:?}");
                    continue;
                }
                assert!(is_close(a.time_us.unwrap(), b.time_us.unwrap()), "{a:?} {b:?}");
                assert!(is_close(a.algbw_gb_s, b.algbw_gb_s), "{a:?} {b:?}");
                assert!(is_close(a.busbw_gb_s, b.busbw_gb_s), "{a:?} {b:?}");
            }
        }
    }
}

#[test]
fn the_log_the_csv_and_the_json_hold_the_same_run() {
    for (program, flags, code) in [
        ("reduce_perf", "-g 2 -b 0 -f 64 -r all -o all", 0),
        ("alltoallv_perf", "-g 3 -I 1 -S 1 --label =a,b", 0),
        ("busbw run", "-g 3 -b 1K -f 4", 0),
        ("NCCL_TESTS_SPLIT=%2 hypercube_perf", "-g 2 -c 0", 0),
        ("all_gather_perf", "--per-rank --duration 20ms", 0),
        ("busbw run all_reduce sendrecv", "--inject flip@1", 3),
        ("all_reduce_perf", "--min-busbw 1e9", 4),
    ] {
        let files = Files::new();
        let outcome = Job::of(2).run(&format!("{program} {QUICK} {flags} {}", files.flags()));
        files.agree_with(outcome.exits(code), End::Complete);
    }
}

#[test]
fn one_placement_alone_reads_back_as_that_placement() {
    for (flag, placement) in [(0, Placement::InPlace), (1, Placement::OutOfPlace)] {
        let files = Files::new();
        let outcome =
            quick("all_reduce_perf -g 2", &format!("--out_of_place {flag} {}", files.flags()));
        fs::write(files.path("a.log"), &outcome.exits(0).stdout).unwrap();
        for name in ["a.log", "a.csv", "a.json"] {
            let run = files.converted(name);
            let read =
                run.records.iter().map(|record| (record.placement, record.wrong)).collect_vec();
            assert_eq!((run.end, read), (End::Complete, vec![(placement, Some(0))]), "{name}");
        }
    }
}

/// Each leaf's path and type, in the file's order.
fn outline(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| format!("{key}:{}", outline(value)));
            format!("{{{}}}", members.format(" "))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(outline).dedup().format("|")),
        Value::Number(number) if number.is_f64() => "real".into(),
        Value::Number(_) => "int".into(),
        Value::String(_) => "text".into(),
        other => other.to_string(),
    }
}

#[test]
fn the_json_has_the_keys_and_types_of_version_3() {
    let files = Files::new();
    Job::of(2).run(&format!("all_reduce_perf {QUICK} -I 1 {}", files.flags())).exits(0);
    let figures = "{time:real alg_bw:real bus_bw:real nwrong:real}";
    let iterations = "{skipped_iterations:int min_us:real max_us:real avg_us:real p50_us:real \
        p95_us:real p99_us:real stdev_us:real cv_pct:real times_us:[real] per_process_max_times_us:[[real]]}";
    let expected = format!(
        "{{version:int start_time:text args:[text] env:[text] nccl_version:int \
         config:{{nthreads:int ngpus:int minimum_bytes:int maximum_bytes:int step_bytes:int \
         warmup_iters:int iterations:int aggregated_iterations:int validation:int graph:int \
         blocking_collectives:text per_iter_timing:text per_iter_skip:int parallel_init:text \
         devices:[{{rank:int group:int pid:int hostname:text device:int device_hex:text device_info:text}}]}} \
         results:[{{size:int count:int type:text redop:text root:text \
         out_of_place:{figures} out_of_place_per_iter:{iterations} \
         in_place:{figures} in_place_per_iter:{iterations} actual_iterations:int experiment_name:text}}] \
         out_of_bounds:{{count:int okay:text}} average_bus_bandwidth:{{bandwidth:real okay:text}} \
         errors:[text] end_time:text}}"
    );
    let json = files.json();
    assert_eq!(outline(&json), expected);
    assert_eq!(json["results"][0]["root"], "    -1");
    assert_eq!(json["errors"][0], "");
}

#[test]
fn the_json_has_every_device_and_no_secret() {
    let files = Files::new();
    let program = "NCCL_ALGO=Ring NCCL_TOKEN=hush OTHER=hush all_reduce_perf";
    quick(program, &format!("-g 3 {}", files.flags())).exits(0);
    let json = files.json();
    assert_eq!(json["config"]["devices"].as_array().unwrap().len(), 3);
    assert!(
        json["env"].to_string().contains("NCCL_ALGO=Ring") && !json.to_string().contains("hush")
    );
}

#[test]
fn an_old_file_moves_aside_even_if_the_new_run_never_starts() {
    let files = Files::new();
    for size in ["8", "16"] {
        quick("all_reduce_perf", &format!("-b {size} -e {size} {}", files.flags())).exits(0);
    }
    run(&format!("all_reduce_perf --nccl-lib /dev/null/none {}", files.flags())).exits(1);
    for name in ["a.csv", "a.json"] {
        assert!(!files.path(name).exists());
        let size = |number| files.converted(&format!("{name}.{number}")).records[0].case.size.0;
        assert_eq!([size(0), size(1)], [8, 16]);
    }
}

#[test]
fn a_baseline_is_never_moved_to_make_way_for_the_run_that_it_judges() {
    let files = Files::new();
    quick("all_reduce_perf", &files.flags()).exits(0);
    let flags = format!("{} --baseline {}", files.flags(), files.path("a.csv").display());
    quick("all_reduce_perf", &flags).exits(2).explains("would overwrite the input");
    assert_eq!(files.converted("a.csv").end, End::Complete);
}

#[test]
fn a_live_gate_never_passes_for_lack_of_evidence() {
    let files = Files::new();
    quick("all_reduce_perf", &format!("-g 2 {}", files.flags())).exits(0);
    let baseline = format!("--baseline {} -b 8 -e 8", files.path("a.csv").display());
    for flags in [
        "--min-busbw 1e9",
        "--max-latency 0.001us@4K",
        "--min-busbw 1e-9@8G",
        "--min-busbw 1e-9 --inject slow@0:1ms",
        &baseline,
    ] {
        let outcome = Job::of(2).run(&format!("all_reduce_perf {QUICK} {flags}"));
        outcome.exits(4).prints("Test failure: gate missed").explains("MISS");
    }
    quick("all_reduce_perf", "-g 2 --min-busbw 1e9 --inject flip@0").exits(3);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn a_full_disk_ends_every_rank_and_names_the_file() {
    let line = format!("all_reduce_perf {QUICK} -N 0");
    Job::of(2).run(&format!("{line} --csv /dev/full")).exits(1).explains("cannot write /dev/full");
    let full = fs::File::create("/dev/full").unwrap();
    Outcome::of(command(&line).stdout(full)).exits(1).explains("cannot write to standard output");

    let files = Files::new();
    let soon_full = ["sh", "-c", r#"trap '' XFSZ; ulimit -f 512; exec "$0" "$@""#];
    let csv = files.path("a.csv").display().to_string();
    let outcome = Outcome::of(&mut under(&soon_full, &format!("{line} --csv {csv}")));
    outcome.exits(1).explains(&format!("cannot write {csv}"));
    // The disk may fill between the two records of a row.
    assert_eq!(files.converted("a.csv").records.len() / 2, outcome.rows().len());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly_and_marks_its_files() {
    let files = Files::new();
    let mut run = command(&format!("all_reduce_perf {QUICK} -N 0 {}", files.flags()));
    let mut child = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let outcome = Outcome::from_output(child.wait_with_output().unwrap(), format!("{run:?}"));
    assert_eq!(outcome.exits(141).stderr, "");
    assert_eq!(["a.csv", "a.json"].map(|name| files.converted(name).end), [End::Interrupted; 2]);
}
