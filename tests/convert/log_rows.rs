use records::record::{End, Placement, Record};
use verifiable::Op;

use crate::*;

const DEBUG: &str = ":100:107 [0] NCCL INFO 4096 Bytes -> Algo 1 time 1.5 2.5 3.5 4\n";

fn records(header: &str, row: &str) -> Vec<Record> {
    run(&format!("# size count type {header}\n{row}\n")).records
}

#[test]
fn launcher_prefixes_change_nothing() {
    let prefixes = [
        "0: ",
        "[1,0]<stdout>:",
        "[0] ",
        "node-a: ",
        "> ",
        "#12 3.456 ",
        "2027-01-02T09:00:00.1Z ",
        "Jan 02 09:00:00 node-a job[7]: ",
    ];
    for prefix in prefixes {
        assert_eq!(run(&map_lines(LOG, |line| format!("{prefix}{line}"))), run(LOG), "{prefix}");
    }
    let numbered: String =
        (1..).zip(LOG.lines()).map(|(n, line)| format!("{n}:{line}\n")).collect();
    assert_eq!(run(&numbered), run(LOG));
    assert_eq!(run(&map_lines(LOG, |line| format!("[1,0]<stdout>:{}", line.trim()))), run(LOG));
}

#[test]
fn spacing_colours_and_line_ends_change_nothing() {
    for (old, new) in [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "\n\n"),
        ("  ", "\t"),
        ("\n", "\0\n"),
        ("\n", "\x1b[0m\n\x1b[32m"),
        ("#\n", "#\x1b]\n"),
        (" ", "\u{a0}"),
    ] {
        assert_eq!(run(&edit(LOG, old, new)), run(LOG), "{new:?}");
    }
}

#[test]
fn messages_between_and_inside_rows_change_nothing() {
    let messages = [
        format!("node-a{DEBUG}"),
        format!("node-a{DEBUG}node-b{DEBUG}"),
        format!("1942ef{DEBUG}"),
        format!("[1,3]<stdout>:node-b{DEBUG}[1,0]<stdout>:"),
        "\nnode-a:100:107 [0] net.cc:1 NCCL WARN retry 1 of 3\n".into(),
        "# rank=0 time 1.5 2.5 3.5 4\n".into(),
    ];
    for message in &messages {
        for piece_end in ["      -1", "       0", "       0\n"] {
            let log = edit(LOG, piece_end, &format!("{piece_end}{message}"));
            assert_eq!(read_as(&log, None), read_as(LOG, None), "{log}");
        }
    }
}

#[test]
fn digits_of_a_host_name_do_not_join_a_count() {
    let log = edit(LOG, "12.00       0", &format!("12.00      35{}{DEBUG}", "1942ef"));
    assert_eq!(run(&edit(&log, "node-a", "1942ef")).records[2].wrong, Some(35));
    assert_refused(&log, "line 16");
}

#[test]
fn a_row_that_cannot_be_read_is_refused_with_its_line() {
    let damage = [
        ("32.77", "32.x7"),
        ("32.77", "32,77"),
        ("32.77", "-32.77"),
        ("32.77", ""),
        ("32.77", &format!("3node-a{DEBUG}2.77")),
        ("32.77", "3\n2.77"),
        ("15.00", "inf"),
        ("15.00", "nan"),
        ("15.00       0", "15.00"),
        ("15.00       0", "15.00 0.5"),
        ("15.00       0", "15.00 0 7"),
        ("15.00       0\n", "15.00 0 "),
        ("262144", "26?144"),
        ("65536     float", "65536 fp4"),
        ("65536     float     sum", "65536 float xor"),
    ];
    for (old, new) in damage {
        assert_refused(&edit(LOG, old, new), "line 16: cannot read the row");
    }
    assert_refused(&edit(LOG, "300.75       0", "300"), "line 17");
    assert_refused("8? 2 float sum -1 1.5 0.00 0.00 0 1.5 0.00 0.00 0\n", "line 1:");
    assert_refused(&edit(LOG, "algbw", "speed"), "line 13");
}

#[test]
fn figures_of_other_programs_around_the_table_are_not_rows() {
    let other = "65536 1000 97.50 97.25 0.18\nusing 2 4 double buffers\ngemm half 1.5 2.5 3.5\n";
    assert_eq!(run(&format!("{other}{LOG}{other}")), run(LOG));
}

#[test]
fn older_columns_are_read_with_their_header_and_without() {
    let figures = "time algbw busbw error time algbw busbw error";
    let heads = [
        ("", "", None, None),
        ("redop", "", None, None),
        ("redop", "max", Some(Op::Max), None),
        ("root", "3", None, Some(3)),
        ("redop root", "-1", None, None),
        ("redop root", "none 0", None, Some(0)),
        ("redop root", "sum 12", Some(Op::Sum), Some(12)),
    ];
    for (names, cells, op, root) in heads {
        let row = format!("64 16 float {cells} 15948 1.25 2.50 1e-07 1.6e+07 3.25 4.50 N/A");
        let read = records(&format!("{names} {figures}"), &row);
        assert_eq!((read[0].case.op, read[0].case.root), (op, root), "{row}");
        let figures = [0, 1].map(|half| (read[half].time_us, read[half].busbw_gb_s));
        assert_eq!(figures, [(Some(15948.0), 2.5), (Some(1.6e7), 4.5)], "{row}");
        assert_eq!(run(&row).records, read, "{row}");
    }
}

#[test]
fn optional_columns_are_read() {
    let half = "cputime algbw busbw #wrong i_min i_max i_p99 i_cv%";
    let row = "8 2 half sum -1 1.5 2.5 3.5 N/A 9.0 9.0 9.0 9.0 4.5 5.5 6.5 2 9.0 9.0 9.0 9.0";
    let header = format!("redop root {half} {half} timestamp");
    let last = &records(&header, &format!("{row} 2027-01-02 09:00:00"))[1];
    assert_eq!((last.time_us, last.cpu_time_us), (None, Some(4.5)));
    assert_eq!((last.busbw_gb_s, last.wrong), (6.5, Some(2)));
    let local = jiff::tz::TimeZone::system().to_datetime(last.measured_at.unwrap());
    assert_eq!(local.to_string(), "2027-01-02T09:00:00");
    assert_eq!(run(row).records[1].busbw_gb_s, 6.5);
}

#[test]
fn rccl_tests_may_print_one_placement_and_its_algorithm() {
    let log = "# nThread 1 nGpus 2\nrccl-tests: Version develop:0\n\
               #   Rank  0 Pid 1 on a device  0 [0000:05:00.0] Model Y\n\
               #   Rank  1 Pid 1 on a device  1 [0000:26:00.0] Model Z\n\
               RCCL version : 2.27.7-develop:0\n#  in-place\n\
               # size count type redop root time algbw busbw #wrong algo proto nchannels\n\
               8 8 fp8_e4m3 sum -1 1.50 2.50 3.50 0 RING SIMPLE 32\n\
               # Out of bounds values : 0 OK\n# Avg bus bandwidth : 3.5\n";
    let run = run(log);
    assert_eq!((run.end, run.records.len()), (End::Complete, 1));
    assert_eq!(run.records[0].placement, Placement::InPlace);
    assert_eq!(run.setup.library_version.unwrap(), "RCCL 2.27.7");
    assert_eq!(run.setup.device.unwrap(), "Model Y + Model Z");
}

#[test]
fn the_collective_comes_from_the_log_then_its_command_line_then_the_option() {
    let name = |log: &str, option| read_as(log, option).unwrap().0[0].records[0].case.to_string();
    let unnamed = keep_lines(LOG, |line| !line.contains("Collective"));
    let echoed = format!("+ mpirun -np 4 build/reduce_scatter_perf -b 8\n{unnamed}");
    assert_eq!(name(&edit(LOG, "_perf", "_perf_mpi"), Some("reduce")), "all_reduce 8B float sum");
    assert_eq!(name(&echoed, Some("reduce")), "reduce_scatter 8B float sum");
    assert_eq!(name(&format!("reduce_perf -h\n{echoed}"), None), "unknown 8B float sum");
    assert_eq!(name(&edit(&unnamed, "sum", ""), Some("sendrecv")), "sendrecv 8B float sum");
    assert_warns(&unnamed, "--collective NAME");
    assert!(read_as(&unnamed, Some("all_gather")).unwrap().1.contains("do not suit all_gather"));
}

#[test]
fn the_preamble_gives_the_setup() {
    let notes = "# Injected faults: flip@2 slow@1:20ms\n# Shared device: no fabric\n# Using";
    let setup = run(&edit(&edit(LOG, "# Using", notes), "backend=nccl", "backend=host")).setup;
    assert_eq!((&*setup.injected, setup.shared_device), ("flip@2 slow@1:20ms", Some(true)));
    assert_eq!(setup.backend.unwrap(), "host");

    let foreign = |old, new| run(&edit(&foreign_log(), old, new)).setup;
    let split = foreign("0 Pid    200", "1 Pid    200");
    assert_eq!((split.ranks, split.groups), (Some(2), Some(2)));
    assert_eq!(foreign("0000:43:00", "0000:1b:00").shared_device, Some(true));
    assert_eq!(foreign("#  Rank  1", "...").ranks, None);
    assert_eq!(foreign("library=22803", "library=2708").library_version.unwrap(), "NCCL 2.7.8");
}
