use crate::*;

fn with_error(json: &str, error: &str) -> String {
    edit(json, r#""errors": [""]"#, &format!(r#""errors": ["{error}"]"#))
}

fn foreign_json() -> String {
    edit(JSON, "BUSBW_", "OTHER_")
}

#[test]
fn errors_tell_how_the_run_ended() {
    let reasons = [
        ("interrupted by a signal", End::Interrupted),
        ("timed out after 5 s", End::TimedOut),
        ("could not run: no memory", End::Failed),
        ("gate missed", End::Complete),
        ("wrong data that no result shows", End::WrongData),
        ("a reason from a later release", End::Failed),
    ];
    for (reason, end) in reasons {
        assert_eq!(run(&with_error(JSON, reason)).end, end, "{reason}");
    }
    assert_eq!(run(&with_error(&foreign_json(), "NET/IB: a port is down")).end, End::Complete);
}

#[test]
fn wrong_data_is_in_the_records_or_fails_the_run() {
    let counted = edit(JSON, r#""count": 0"#, r#""count": 1"#);
    assert_eq!(run(&counted).end, End::WrongData);
    let shown = run(&edit(&counted, r#"300.75, "nwrong": 0.0"#, r#"300.75, "nwrong": 7.0"#));
    assert_eq!((shown.end, shown.records[5].wrong), (End::Complete, Some(7)));
}

#[test]
fn a_file_that_was_closed_early_is_cut_off() {
    let (start, _) = JSON.rsplit_once(",\n      \"in_place\"").unwrap();
    let closed = run(&format!("{start}}}]}}"));
    assert_eq!((closed.end, closed.records.len()), (End::CutOff, 5));
    assert_refused(start, "cut off at line");
}

#[test]
fn one_listed_device_stands_for_its_whole_process() {
    let listed = keep_lines(&foreign_json(), |line| !line.contains("0000:43:00"));
    let listed = edit(&listed, "\"},\n    ]", "\"}]");
    assert_eq!(in_format_1(run(&listed)).setup, in_format_1(run(&foreign_log())).setup);
}

#[test]
fn only_gpus_count_as_shared_devices() {
    let shared = edit(JSON, "0000:43:00", "0000:1b:00");
    assert_eq!(run(&shared).setup.shared_device, Some(true));
    assert_eq!(run(&edit(&shared, "=nccl", "=host")).setup.shared_device, Some(false));
}

#[test]
fn cpu_time_null_and_nan_are_read() {
    let json = edit(&edit(JSON, "\"time\"", "\"cpu_time\""), "\"nwrong\": 0.0", "\"nwrong\": null");
    let json = edit(&edit(&json, "\"size\": 8,", "\"size\": 0,"), "_bw\": 0.0", "_bw\": \"nan\"");
    let first = &run(&json).records[0];
    assert_eq!((first.time_us, first.cpu_time_us), (None, Some(20.5)));
    assert_eq!((first.busbw_gb_s, first.wrong), (0.0, None));
}

#[test]
fn a_result_may_name_its_own_collective() {
    let json = edit(JSON, "./all_reduce_perf", "busbw");
    let json = json.replacen("name\": \"\"", "name\": \"all_reduce\"", 2);
    let records = run(&edit(&json, "name\": \"\"", "name\": \"reduce_scatter\"")).records;
    let names = [3, 4].map(|index| &*records[index].case.collective);
    assert_eq!(names, ["all_reduce", "reduce_scatter"]);
}

#[test]
fn the_start_and_the_end_date_the_first_and_the_last_record() {
    let zone = jiff::tz::TimeZone::system();
    let records = run(JSON).records;
    let times = records.iter().map(|it| Some(zone.to_datetime(it.measured_at?).to_string()));
    let times = times.map(Option::unwrap_or_default).collect_vec();
    assert_eq!(times, ["2027-01-02T09:00:00", "", "", "", "", "2027-01-02T09:00:05"]);
    assert_warns(&edit(JSON, "2027-01-02", "01/02/2027"), "left out the time");
}

#[test]
fn joined_files_are_several_runs() {
    assert_eq!(ends(&JSON.repeat(2)), [End::Complete; 2]);
}

#[test]
fn damage_is_refused_with_its_cause() {
    assert_refused(&edit(JSON, "\"version\": 3", "\"version\": 5"), "too old for the version 5");
    assert_refused(&edit(JSON, "300.75", "\"nan\""), "bus_bw is NaN");
    assert_refused(&edit(JSON, "300.75, \"nwrong\": 0.0", "300.75"), "`nwrong` at line 35");
    assert_refused(&edit(JSON, "\"float\"", "\"fp4\""), "\"fp4\" is not a data type");
}
