use crate::*;

const LAST_HALF: &str = "  42842.6  200.50  300.75       0\n";

fn without_footer(log: &str) -> &str {
    log.split_once("# Out of").unwrap().0
}

#[test]
fn a_failure_line_tells_how_the_run_ended() {
    let lines = [
        ("# Test failure: interrupted by a signal", End::Interrupted),
        ("# Test failure: timed out after 5 s", End::TimedOut),
        ("# Test failure: could not run: no memory", End::Failed),
        ("# Test failure: wrong data in another group", End::WrongData),
        ("3:  .. node-b pid 200: Test failure common.cu:1", End::Failed),
        ("node-b: Test CUDA failure common.cu:1 'out of memory'", End::Failed),
        ("node-b: Test timeout (5s) common.cu:1\n .. node-b: Test failure x:2", End::TimedOut),
    ];
    for (line, end) in lines {
        assert_eq!(run(&format!("{LOG}{line}\n")).end, end, "{line}");
        assert_eq!(run(&format!("{}{line}\n", without_footer(LOG))).end, end, "{line}");
    }
    assert_eq!(run(&format!("{LOG}# Test failure: gate missed\n")).end, End::Complete);
    assert_eq!(run(&format!("{LOG}+ grep 'Test failure' log\n")).end, End::Complete);
    assert_eq!(ends(&format!("a: Test NCCL failure x:1\n{LOG}")), [End::Failed, End::Complete]);
}

#[test]
fn wrong_data_is_in_the_records_or_fails_the_run() {
    let in_footer = edit(LOG, "0 OK", "1 FAILED");
    assert_eq!(run(&in_footer).end, End::WrongData);
    assert_warns(&in_footer, "line 18: only the footer reports wrong data");
    let in_row = edit(&in_footer, "300.75       0", "300.75 1.04858e+06");
    for last_line in ["", "# Test failure: wrong data\n", " .. node-a pid 1: Test failure x:1\n"] {
        let run = run(&format!("{in_row}{last_line}"));
        assert_eq!((run.end, run.records[5].wrong), (End::Complete, Some(1_048_580)));
    }
}

#[test]
fn only_the_footer_judges_an_error_column() {
    let log = edit(&edit(LOG, "#wrong", "error"), "       0\n", "  2e-07\n");
    let verdict = |log: &str| (run(log).end, run(log).records[1].wrong);
    assert_eq!(verdict(&log), (End::Complete, Some(0)));
    assert_eq!(verdict(without_footer(&log)), (End::CutOff, None));
    assert_eq!(verdict(&edit(&log, "0 OK", "2 FAILED")), (End::WrongData, None));
    assert_eq!(verdict(&edit(&log, "2e-07", "2e-01*")), (End::WrongData, None));
    assert_eq!(verdict(&edit(&log, "2e-07", "nan")), (End::WrongData, None));
}

#[test]
fn a_torn_last_row_is_reported_and_the_next_run_is_read() {
    let torn = LOG.split_once(LAST_HALF).unwrap().0;
    let next = foreign_log();
    let cases = [
        (torn.to_owned(), vec![End::CutOff]),
        (format!("{torn}  428"), vec![End::CutOff]),
        (LOG.split_once("483648").unwrap().0.to_owned(), vec![End::CutOff]),
        (format!("{torn}{next}"), vec![End::CutOff, End::Complete]),
        (format!("{torn}node-a: Test NCCL failure x:1\n{next}"), vec![End::Failed, End::Complete]),
    ];
    for (log, expected) in cases {
        assert_eq!((ends(&log), runs(&log)[0].records.len()), (expected, 4), "{log}");
        assert_warns(&log, "line 17: the run stops inside this row");
    }
}

#[test]
fn a_log_that_lost_rows_is_cut_off_despite_its_footer() {
    let tail = LOG.split_inclusive('\n').skip(16).join("");
    for log in [tail, keep_lines(LOG, |line| !line.contains("262144"))] {
        assert_eq!(run(&log).end, End::CutOff);
        assert_warns(&log, "rows are missing");
    }
}

#[test]
fn an_old_average_may_cover_threads_that_print_no_rows() {
    let log = edit(&edit(LOG, "#wrong", "error"), "104.688", "103.5");
    assert_eq!(run(&log).end, End::CutOff);
    assert_eq!(run(&edit(&log, "nThread 1", "nThread 2")).end, End::Complete);
}

#[test]
fn tables_with_one_id_are_one_run_that_needs_its_last_table() {
    let first = format!("{LOG}# Another collective follows\n");
    let second = edit(LOG, "all_reduce", "reduce_scatter");
    let joined = run(&format!("{first}{second}"));
    assert_eq!((joined.end, joined.records.len()), (End::Complete, 12));
    assert_eq!(&*joined.records[6].case.collective, "reduce_scatter");
    assert_eq!(ends(&first), [End::CutOff]);
    assert_eq!(ends(&format!("{first}{}", without_footer(&second))), [End::CutOff]);
    assert_eq!(ends(&format!("{first}# Test failure: interrupted\n")), [End::Interrupted]);
    assert_eq!(ends(&(first + &edit(LOG, "r-fixture", "other"))), [End::CutOff, End::Complete]);
}

#[test]
fn jobs_that_ran_side_by_side_are_told_apart_by_their_labels() {
    let (first, second) = (foreign_log(), edit(&foreign_log(), "20.50", "99.00"));
    let mix = |second: &str| {
        let labelled = |label, log| map_lines(log, |line| format!("{label}: {line}"));
        let (a, b) = (labelled("a", &first), labelled("b", second));
        a.split_inclusive('\n').interleave(b.split_inclusive('\n')).join("")
    };
    assert_eq!(runs(&mix(&second)), [run(&first), run(&second)]);
    let failed = mix(&format!("{}b: Test failure x:1\n", without_footer(&second)));
    assert_eq!(ends(&failed), [End::Complete, End::Failed]);
}

#[test]
fn jobs_that_mixed_their_lines_without_labels_do_not_pass() {
    let mixed = map_lines(&foreign_log(), |line| format!("{line}\n{line}"));
    assert_eq!(ends(&mixed), [End::Interleaved]);
}
