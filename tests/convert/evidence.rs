//! What a file says of how its run was planned and measured.

use records::record::IterationStats;

use super::*;

fn requested(run: &Run) -> Vec<Option<u64>> {
    run.records.iter().step_by(2).map(|record| Some(record.requested_size?.0)).collect()
}

#[test]
fn a_log_and_a_json_file_give_what_they_know_of_the_method() {
    let blocking = "# Blocking Enabled: wait after each inner iteration (-m), no barrier \n# Using";
    let log = edit(&edit(&foreign_log(), "agg iters: 1", "agg iters: 16"), "# Using", blocking);
    let setup = run(&log).setup;
    assert_eq!(setup.method.as_deref(), Some("t=1 g=2 n=20 m=16 z=2 G=0 I=0 u=0"));
    assert_eq!((setup.hosts.as_deref(), &setup.settings), (Some("node-a node-b"), &None));

    let json =
        edit(JSON, "\"blocking_collectives\": \"false\"", "\"blocking_collectives\": \"true\"");
    let differences = |old: &str| setup.differences_from(&run(old).setup).into_iter();
    assert_eq!(differences(&json).map(|it| it.sentence).join("; "), "-m was 1 and is 16");
    assert!(differences(JSON).any(|it| it.sentence == "-z was 0 and is 2"));
}

#[test]
fn the_environment_in_a_json_file_gives_settings_without_secrets() {
    let json =
        edit(JSON, "\"env\": [", "\"env\": [\"NCCL_ALGO=Tree\", \"NCCL_DB=hush\", \"A=b\", ");
    assert_eq!(run(&json).setup.settings.unwrap(), "NCCL_ALGO=Tree NCCL_DB=(hidden)");
}

#[test]
fn requested_sizes_come_from_the_plan_unless_a_row_contradicts_it() {
    for text in [LOG, JSON] {
        assert_eq!(requested(&run(text)), [8, 1 << 18, 1 << 33].map(Some));
    }
    assert_eq!(requested(&run(&edit(LOG, "32768(factor)", "2(factor)"))), [None; 3]);
}

#[test]
fn sizes_that_memory_could_not_hold_are_known_to_be_dropped() {
    let dropped = |text: &str| run(text).setup.dropped_from.map(|size| size.0);
    let reduced = "# Reducing maxBytes to 9000000000 due to memory limitation\n# Using";
    let log = edit(LOG, "# Using", reduced);
    let larger =
        |text, key| edit(text, &format!("{key} 8589934592"), &format!("{key} {}", 1u64 << 50));
    assert_eq!(dropped(&larger(&log, "maxBytes")), Some(1 << 48));
    assert_eq!(dropped(&larger(JSON, "\"maximum_bytes\":")), Some(1 << 48));
    assert_eq!([LOG, &log, JSON].map(dropped), [None; 3]);
}

#[test]
fn a_csv_that_lacks_any_row_is_not_complete_in_any_order() {
    let (header, rows) = CSV_2.split_once('\n').unwrap();
    for lost in 0..6 {
        let mut rows = rows.lines().rev().collect_vec();
        // A row that comes twice makes up for no other.
        rows[lost] = rows[(lost + 1) % 6];
        let expected = if lost == 0 { End::CutOff } else { End::LostRows };
        assert_eq!(ends(&format!("{header}\n{}\n", rows.join("\n"))), [expected]);
    }
    assert_eq!(ends(&format!("{header}\n{}\n", rows.lines().rev().join("\n"))), [End::Complete]);
}

#[test]
fn an_average_that_is_no_number_excuses_no_missing_rows() {
    let log = keep_lines(LOG, |line| !line.contains("20.50"));
    assert_eq!(ends(&edit(&log, "104.688", "-nan")), [End::CutOff]);
}

#[test]
fn a_csv_after_logs_is_not_skipped_whatever_its_delimiter() {
    assert_refused(&(LOG.repeat(10) + &CSV_2.replace(',', ";")), "after other text");
}

#[test]
fn the_statistics_of_iterations_are_read_from_a_log() {
    let header = "# size count type redop root";
    let half = " time algbw busbw #wrong i_min i_max i_p99 i_cv%";
    let row = "8 2 float sum -1 5.00 0.00 0.00 0 4.00 9.00 8.00 1.50 6.00 0.00 0.00 0 1.00 2.00 3.00 4.00";
    let records = run(&format!("{header}{half}{half}\n{row}\n")).records;
    let first = IterationStats { min_us: 4.0, max_us: 9.0, p99_us: 8.0, cv_pct: 1.5 };
    assert_eq!(records[0].iterations, Some(first));
    assert_eq!(records[1].iterations.unwrap().p99_us, 3.0);
}
