//! Live runs that must not pass, and verdicts that must not change on the way out.

use records::record::End;
use rustix::process::Signal;

use crate::files::Files;
use crate::launch::job::{Job, finish};
use crate::launch::{Outcome, command};
use crate::{QUICK, quick};

const REFUSED: &str = "could not pass, so nothing was measured";

#[test]
fn a_gate_that_the_plan_cannot_meet_is_refused_before_a_long_run() {
    let files = Files::new();
    let rules =
        "[[rule]]\nranks = 8\nmin_busbw = 1\noptional = true\n[[rule]]\nmax_latency = '9s'\n";
    std::fs::write(files.path("g.toml"), rules).unwrap();
    files.run(&format!("all_reduce_perf {QUICK} -g 2 -z 1 --csv old.csv")).exits(0);
    for (flags, why) in [
        ("-g 2 --min-busbw 1@8G", "no row matches"),
        ("-g 1 --max-latency 9s", "a communicator of one rank"),
        ("-g 7 --gate g.toml", "none is for all_reduce, float, 7 ranks"),
        ("-g 2 -m 16 --baseline old.csv", "-m was 1 and is 16; -z was 1 and is 0"),
    ] {
        let outputs = "--duration 8h --csv a.csv --markdown a.md";
        let outcome = files.run(&format!("all_reduce_perf {QUICK} {flags} {outputs}"));
        outcome.exits(4).explains(REFUSED).explains(why).prints("Test failure");
        assert!(files.read("a.md").starts_with("### Gate missed"));
        files.run("busbw check a.csv").exits(4);
    }
}

#[test]
fn one_rank_says_why_its_busbw_is_zero_and_groups_of_one_pass_no_speed_rule() {
    quick("all_reduce_perf", "").passes(1).prints("# One rank: no data crosses a link");
    let line = format!("NCCL_TESTS_SPLIT=%2 sendrecv_perf {QUICK} --max-latency 9s");
    Job::of(3).run(&line).exits(4).explains("a communicator of one rank");
}

#[test]
fn sizes_that_memory_cannot_hold_are_recorded_and_miss_a_rule_over_them() {
    let files = Files::new();
    let sweep = format!("all_reduce_perf {QUICK} -g 2 -e 1024T -f 2");
    files
        .run(&format!("{sweep} --min-busbw 1e-9@4K.. --csv a.csv"))
        .exits(4)
        .explains("dropped for lack of memory");
    assert!(files.converted("a.csv").setup.dropped_from.is_some());
}

#[test]
fn a_miss_of_nccl_tests_min_bw_is_in_every_file() {
    let files = Files::new();
    let flags = format!("-g 2 --max-latency 9s --junit a.xml --markdown a.md {}", files.flags());
    let outcome = files.run(&format!("NCCL_TESTS_MIN_BW=1e9 all_reduce_perf {QUICK} {flags}"));
    files.agree_with(outcome.exits(4), End::BelowMinBw);
    assert!(
        files.read("a.xml").contains("failures=\"1\"") && files.read("a.md").contains("MIN\\_BW")
    );
}

#[test]
fn a_gate_counts_in_rank_0_and_is_an_error_in_another_rank_alone() {
    let plain = format!("all_reduce_perf {QUICK}");
    for gated in [format!("{plain} --min-busbw 1e9"), format!("NCCL_TESTS_MIN_BW=1e9 {plain}")] {
        for (lines, code) in [([&gated, &plain], 4), ([&plain, &gated], 2)] {
            let job = Job::of(2);
            finish([job.start_rank(0, lines[0]), job.start_rank(1, lines[1])]).exits(code);
        }
    }
}

/// A sleep gives one group a least time, which no load can lower.
#[test]
fn the_csv_and_the_gates_see_the_slowest_group() {
    let files = Files::new();
    let flags = format!("-a 1 --inject slow@3:300ms -c 0 -w 0 {}", files.flags());
    let outcome = Job::of(4).run(&format!("NCCL_TESTS_SPLIT=%2 all_reduce_perf {QUICK} {flags}"));
    outcome.exits(0).prints("# Slowest group: ").prints("# Fastest group: ");
    let record = &files.converted("a.csv").records[0];
    let [first, second] = record.group_times_us[..] else { panic!("{record:?}") };
    // Rank 1 may start its clock after rank 3 has gone to sleep.
    assert!(second >= 150e3 && (record.time_us.unwrap() - first.max(second)).abs() < 1e-3);
    assert!(record.time_us.unwrap() > outcome.rows()[0][5].parse().unwrap());
    let limit = format!("--max-latency {}us@4K", first.max(second) * 0.999);
    files.run(&format!("busbw check a.csv {limit}")).exits(4).prints("MISS  latency");
    files.run("busbw check a.json --max-latency 9s").exits(4).prints("MISS  every group");
}

#[test]
fn a_split_of_ranks_that_share_a_process_says_that_it_has_no_effect() {
    quick("NCCL_TESTS_SPLIT=%2 all_reduce_perf", "-g 4").passes(1).prints("so it has no effect");
}

#[test]
fn wrong_data_gives_status_3_after_a_signal() {
    let files = Files::new();
    let line = format!("all_reduce_perf {QUICK} -N 0 --inject flip@1 {}", files.flags());
    let processes = Job::of(2).start(&line);
    processes[0].await_rows(2);
    processes[1].signal(Signal::TERM);
    finish(processes).exits(3).prints("Test failure: wrong data").explains("and then: SIGTERM");
    assert_eq!(files.converted("a.csv").end, End::Interrupted);
}

#[cfg(target_os = "linux")]
#[test]
fn wrong_data_gives_status_3_whatever_cannot_be_written() {
    let files = Files::new();
    let line = format!("all_reduce_perf {QUICK} -g 2 --inject flip@1 --csv a.csv");
    for line in [&line, "busbw check a.csv"] {
        files.run(&format!("{line} --junit /dev/full")).exits(3).explains("cannot write /dev/full");
    }
    files.run("busbw report a.csv -o absent/a.html").exits(3);
    for command in ["check", "report -o a.html", "compare --new a.csv --old"] {
        files.run(&format!("busbw {command} absent.log a.csv")).exits(3).explains("absent.log");
    }
    files
        .run("busbw scan --backend host -g 4 -b 4K --inject flip@1 --exclude-file /dev/full")
        .exits(3);
}

#[test]
fn a_scan_with_injected_faults_never_passes() {
    let line = "busbw scan --backend host -g 3 -b 4K -n 1 --min-busbw 1e-9 --inject slow@0:1ms";
    crate::launch::run(line).exits(4).prints("faults were injected");
}

#[test]
fn secrets_reach_no_file_and_no_report() {
    let files = Files::new();
    let secrets = [
        ("OMPI_MCA_mca_base_env_list", "PAT=FAKE1;ID=FAKE2"),
        ("OMPI_MCA_plm_rsh_agent", "sshpass -p FAKE3 ssh"),
        ("NCCL_PROFILER_HEADERS", "Authorization: Bearer FAKE4"),
        ("NCCL_DB_PWD", "FAKE5"),
    ];
    let benchmark = format!("all_reduce_perf {QUICK} {}", files.flags());
    let outputs = [&benchmark, "busbw doctor --backend host"]
        .map(|line| Outcome::of(command(line).envs(secrets).env("NCCL_ALGO", "Ring")).stdout);
    for text in [&outputs[1], &files.read("a.json")] {
        assert!(text.contains("NCCL_DB_PWD") && text.contains("Ring"), "{text}");
    }
    assert!(!(outputs.concat() + &files.read("a.json") + &files.read("a.csv")).contains("FAKE"));
}

#[test]
fn a_pipe_that_nobody_reads_is_named_and_leaves_whole_files() {
    let files = Files::new();
    let (_unread, pipe) = std::io::pipe().unwrap();
    let line = format!("all_reduce_perf {QUICK} -g 2 -N 0 -T 2 {}", files.flags());
    Outcome::of(command(&line).stdout(pipe)).exits(5).explains("cannot write the results");
    assert_eq!(["a.csv", "a.json"].map(|name| files.converted(name).end), [End::TimedOut; 2]);
}

#[test]
fn a_rank_0_that_wakes_from_a_freeze_blames_no_other() {
    let mut processes = Job::of(2).start(&format!("all_reduce_perf {QUICK} -N 0 -T 2"));
    processes[0].await_rows(1);
    processes[0].signal(Signal::STOP);
    processes.remove(1).finish().exits(5);
    processes[0].signal(Signal::CONT);
    finish(processes).exits(5).explains("no answer from rank 0");
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_cannot_start_is_an_error() {
    let limited = ["sh", "-c", r#"ulimit -v 1000000; exec "$0" "$@""#];
    let line = "all_reduce_perf --backend host -t 4096 -b 64 -e 64 -n 1";
    let outcome = Outcome::of(&mut crate::launch::under(&limited, line));
    assert!(!outcome.exits(1).stderr.contains("panicked"), "{outcome}");
}

#[test]
fn a_split_run_passes_a_live_gate_and_with_the_slowest_time_shown_so_does_its_log() {
    let files = Files::new();
    let line = format!("NCCL_TESTS_SPLIT=%2 all_reduce_perf {QUICK} --max-latency 9s");
    for (flags, code) in [("", 4), ("-a 3", 0)] {
        let outcome = Job::of(4).run(&format!("{line} {flags}"));
        std::fs::write(files.path("a.log"), &outcome.exits(0).stdout).unwrap();
        files.run("busbw check a.log --max-latency 9s").exits(code);
    }
}
