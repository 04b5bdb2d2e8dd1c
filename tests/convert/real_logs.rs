//! Logs in the shapes that bug reports show.

use records::record::Placement;

use crate::launch::{self, Outcome};
use crate::*;

fn path(name: &str) -> String {
    format!("{}/tests/fixtures/logs/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn log(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

fn check(name: &str) -> Outcome {
    Outcome::of(launch::command("busbw check --min-busbw 1").arg(path(name)))
}

fn times(run: &Run) -> Vec<f64> {
    run.records.iter().map(|record| record.time_us.unwrap()).collect()
}

/// Most of the files hold this run.
#[track_caller]
fn assert_is_whole(run: &Run) {
    assert_eq!(times(run), [50.0, 50.0, 80.0, 80.0, 140.0, 140.0]);
    assert_eq!((run.end, run.setup.ranks), (End::Complete, Some(2)));
    assert!(run.records.iter().all(|record| record.wrong == Some(0)));
}

#[test]
fn a_label_may_come_before_each_piece_of_a_row() {
    let tagged = log("tags-inside-rows.log");
    for label in ["[1,0]<stdout>:", "[job-a-7@1,0]<stdout>: ", "[0] ", "0: ", "node-a: "] {
        let text = edit(&tagged, "[1,0]<stdout>:", label);
        assert_is_whole(&run(&text));
        assert_is_whole(&run(&edit(&text, "      0\n", &format!("      0{label}\n"))));
        let wrong = edit(&text, "29.96      0", "29.96     10");
        assert_eq!(run(&wrong).records[4].wrong, Some(10), "{label}");
    }
}

#[test]
fn json_of_version_4_is_read_with_its_tuning() {
    let json = log("version4.json");
    assert_is_whole(&run(&json));
    let tuning = r##""tuning": {"algo": "RING", "#channels": "N/A"}, "actual_iterations""##;
    assert_is_whole(&run(&edit(&json, "\"actual_iterations\"", tuning)));
}

#[test]
fn times_of_2018_are_milliseconds() {
    let old = log("milliseconds-2018.log");
    assert_is_whole(&run(&old));
    assert_eq!(run(&old).setup.library_version.unwrap(), "NCCL 2.2");
    assert_is_whole(&run(&keep_lines(&old, |line| !line.contains("algbw"))));

    let broadcast = "nThread 1 nGpus 2\n# out-of-place\n# bytes N type root time algbw busbw res\n\
                     1048576 262144 float 1 0.050 20.97 20.97 0e+00\n \
                     Out of bounds values : 0 OK\n Avg bus bandwidth    : 20.97\n";
    let run = run(broadcast);
    assert_eq!((run.end, times(&run)), (End::Complete, vec![50.0]));
    assert_eq!(run.records[0].case.root, Some(1));
    assert_eq!(run.records[0].placement, Placement::OutOfPlace);
}

#[test]
fn a_failed_footer_is_wrong_data_whatever_follows() {
    check("old-layout-wrong-data.log").exits(3).prints("reports wrong data");
    let wrong = log("old-layout-wrong-data.log");
    for after in ["", "a: Test NCCL failure x:1\n", "Segmentation fault (core dumped)\n"] {
        assert_eq!(run(&format!("{wrong}{after}")).end, End::WrongData);
    }
}

#[test]
fn hash_marks_may_be_dropped_or_escaped() {
    assert_is_whole(&run(&log("no-hash-marks.log")));
    for (old, new) in [("#", ""), ("#", "\\#"), ("# ", "#")] {
        assert_eq!(run(&edit(LOG, old, new)), run(LOG), "{new}");
    }
    let wrapped = format!("{LOG}Run id: 7\nAvg bus bandwidth : 104 GB/s\n");
    assert_eq!(run(&wrapped), run(LOG));
}

#[test]
fn a_rank_that_died_after_the_footer_is_a_miss() {
    check("crash-after-footer.log").exits(4).prints("a rank died").explains("line 16");
    let reports = [
        "srun: error: node-b: task 1: Segmentation fault",
        "srun: error: node-b: tasks 1-2: Exited with exit code 1",
        "slurmstepd: error: *** STEP 7.0 ON node-a CANCELLED AT 09:00 DUE TO TIME LIMIT ***",
        "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
        "mpirun detected that one or more processes exited with non-zero status, thus causing",
        "job.sh: line 3: 100 Killed                  ./a.out",
    ];
    for report in reports {
        assert_eq!(run(&format!("{LOG}{report}\n")).end, End::RankDied, "{report}");
    }
}

#[test]
fn a_missed_gate_explains_an_exit_status_but_no_crash() {
    let end = |report| run(&format!("{LOG}# Test failure: gate missed\n{report}\n")).end;
    assert_eq!(end("srun: error: node-a: task 0: Exited with exit code 4"), End::Complete);
    assert_eq!(end("srun: error: node-b: task 1: Segmentation fault"), End::RankDied);
}

#[test]
fn an_average_that_is_marked_failed_is_a_miss() {
    assert_eq!(run(&edit(LOG, "104.688 ", "104.688 FAILED")).end, End::BelowMinBw);
    assert_eq!(run(&edit(LOG, "104.688 ", "104.688 OK")).end, End::Complete);
    assert_eq!(run(&edit(JSON, "unchecked", "false")).end, End::BelowMinBw);
}

#[test]
fn one_rank_jobs_are_pointed_out_with_their_likely_cause() {
    check("two-one-rank-jobs.log").explains("2 separate one-rank jobs").explains("without MPI=1");
    let both = log("two-one-rank-jobs.log");
    assert_eq!(runs(&both).iter().map(|run| run.setup.ranks).collect_vec(), [Some(1); 2]);
    let first = both.split_inclusive('\n').take(14).join("");
    assert!(!read_as(&first, None).unwrap().1.contains("one-rank"));
    assert_warns(&map_lines(&first, |line| format!("{line}\n{line}")), "2 separate one-rank jobs");
}

#[test]
fn two_jobs_in_one_stream_are_one_miss_that_says_so() {
    check("two-jobs-interleaved.log").exits(4).prints("jobs wrote one stream");
    let mixed = log("two-jobs-interleaved.log");
    assert_eq!((run(&mixed).end, run(&mixed).records), (End::Interleaved, vec![]));
    assert_eq!(
        ends(&format!("{LOG}{mixed}{}", foreign_log())),
        [End::Complete, End::Interleaved, End::Complete]
    );
    assert_eq!(run(&edit(&mixed, "7.49      0", "7.49      3")).end, End::WrongData);
}

#[test]
fn rccl_tests_is_told_by_its_version_line_or_its_gpus() {
    let text = log("rccl-2026.log");
    let setup = run(&edit(&text, "AMD Instinct", "Model")).setup;
    assert_eq!(setup.backend.unwrap(), "rccl");
    assert_eq!(setup.library_version.unwrap(), "RCCL 2.27.7");
    let unnamed = keep_lines(&text, |line| !line.contains("rccl"));
    assert_eq!(run(&unnamed).setup.backend.unwrap(), "rccl");
}

#[test]
fn a_command_needs_no_flags_to_name_its_collective() {
    let text = log("bare-command.log");
    let name = |line| {
        run(&edit(&text, "$ ./build/alltoall_perf", line)).records[0].case.collective.clone()
    };
    for line in [
        "$ ./build/alltoall_perf",
        "me@node-a:~$ NCCL_DEBUG=WARN alltoall_perf_mpi 2>&1",
        "root@node-a:/# ./build/alltoall_perf",
        "+ srun -N 2 build/alltoall_perf",
    ] {
        assert_eq!(&*name(line), "alltoall", "{line}");
    }
    for line in ["$ ls build/alltoall_perf", "Linking a.o > build/alltoall_perf"] {
        assert_eq!(&*name(line), "unknown", "{line}");
    }
}

#[test]
fn a_table_in_an_unknown_layout_is_refused_by_name() {
    let table = "# length speed delay\n# (B) (MB/s) (ns)\n1024 3.5 7\n2048 4.5 9\n";
    let preamble = LOG.split_inclusive('\n').take(11).join("");
    let footer = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 4\n";
    for text in [
        table.to_owned(),
        format!("{preamble}{table}"),
        format!("{preamble}{table}{footer}"),
        format!("{LOG}{table}{footer}"),
    ] {
        assert_refused(&text, "the table under \"# length speed delay\" is in a layout");
    }
    assert_refused(&edit(LOG, "(us)", "(ms)"), "line 14: the table is in a layout");
    assert_refused(&edit(LOG, " count ", " elements "), "with the columns \"# size elements type");
}

#[test]
fn json_lines_of_rccl_tests_are_read_but_do_not_say_that_they_are_whole() {
    let lines = log("rccl-lines.json");
    let run = run(&lines);
    assert_eq!((times(&run), run.end), (vec![50.0; 2], End::CutOff));
    assert_eq!((run.setup.backend.as_deref(), run.setup.ranks), (Some("rccl"), Some(2)));
    let last = &run.records[1];
    assert_eq!(last.case.with_placement(last.placement), "all_reduce 1M float sum, in place");
    assert_eq!((last.case.count, last.busbw_gb_s, last.wrong), (262_144, 20.97, Some(0)));
    assert_warns(&lines, "does not say whether the run finished");
}

#[test]
fn the_list_and_the_csv_of_rccl_tests_hold_the_same_results() {
    let list = r#"[
        {"numCycle":0, "name":"AllGather", "nodes":1, "ranks":4, "ranksPerNode":4, "gpusPerRank":2,
         "size":1024, "type":"half", "redop":"none", "inPlace":1, "time":8.5, "algBw":0.12,
         "busBw":0.1, "wrong":"3"}
    ]"#;
    let listed = run(list);
    assert_eq!(
        (listed.end, listed.setup.ranks, listed.setup.nodes),
        (End::Complete, Some(8), None)
    );
    assert_eq!((listed.records[0].case.count, listed.records[0].wrong), (64, Some(3)));
    assert_eq!(run(&edit(list, "\"3\"", "\"N/A\"")).records[0].wrong, None);
    assert_eq!(run(&edit(list, "Node\":4", "Node\":2")).setup.ranks, None);
    assert_refused(list.trim_end_matches(']'), "JSON file of rccl-tests");

    let csv = "numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,\
               algbw,busbw,#wrong\n0,\"AllGather\",1,4,4,2,1024,\"half\",\"none\",1,8.5,0.12,0.1,\"3\"\n";
    let without_mpi = edit(&edit(csv, "ranks,rankspernode,gpusperrank", "gpus"), "1,4,4,2", "8");
    for text in [csv, &edit(csv, ",", ", "), &edit(csv, "ive,", "ive,nodes,"), &without_mpi] {
        assert_eq!((run(text).records, run(text).setup.ranks), (listed.records.clone(), Some(8)));
    }
}
