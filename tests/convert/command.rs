use std::io::Write;
use std::process::{Command, Output, Stdio};

use crate::*;

fn convert() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_busbw"));
    command.arg("convert").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn feed(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

fn converted(input: impl AsRef<[u8]>) -> String {
    let output = feed(&mut convert(), input.as_ref());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn complaint(output: Output, code: i32) -> String {
    assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn every_format_and_encoding_gives_the_same_csv() {
    for text in [LOG, CSV, CSV_2, &undated_json()] {
        let (csv, marked) = (converted(text), format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(in_format_1(run(&csv)), run(CSV));
        assert_eq!(converted(&marked), csv);
        assert_eq!(converted(marked.encode_utf16().flat_map(u16::to_le_bytes).collect_vec()), csv);
    }
    assert_eq!(converted([b"caf\xe9\n", LOG.as_bytes()].concat()), CSV_2);
}

#[test]
fn runs_get_ids_that_are_distinct_and_depend_only_on_content() {
    let (first, second) = (foreign_log(), edit(&foreign_log(), "20.50", "20.75"));
    let ids = |text: &str| runs(&converted(text)).into_iter().map(|run| run.setup.run_id);
    let together = ids(&format!("{first}{second}{first}")).collect_vec();
    assert_eq!(together.iter().unique().count(), 3);
    assert_eq!(ids(&second).collect_vec(), together[1..2]);
}

#[test]
fn a_run_that_failed_before_its_first_row_survives_conversion() {
    let failed = keep_lines(&foreign_log(), |line| line.contains("Rank")) + "a: Test failure x:1\n";
    let csv = converted(failed + LOG);
    assert_eq!(ends(&csv), [End::Failed, End::Complete]);
    assert_eq!(runs(&csv)[0].records, []);
    assert!(csv.lines().map(|line| line.matches(',').count()).all_equal());
}

#[test]
fn a_host_name_stays_text_and_reads_back() {
    let csv = converted(edit(LOG, "node-a", "=SUM(1,\"2\")"));
    assert!(csv.contains(",\"'=SUM(1,\"\"2\"\")\","), "{csv}");
    assert_eq!(run(&csv).setup.first_host.unwrap(), "=SUM(1,\"2\")");
}

#[test]
fn every_column_survives_conversion_without_exponents() {
    let line = "reduce,host,2,8,2,float,max,1,in_place,10000000000000000,0.0000004,0.1,,1.5,\
                1.250 2.000,2027-01-02T09:00:00.125Z,1,2,\"A, B\",true,x 1,h,flip@2,id,2,1,9,\
                3.000 4.000,1,2,1.5,0.5,64,n=1,NCCL_ALGO=Ring,\"a, b\",h i,timed_out";
    let csv = format!("{}\n{line}\n", CSV_2.lines().next().unwrap());
    assert_eq!(converted(&csv), csv);
}

#[test]
fn an_error_names_the_file_and_line_and_nothing_is_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, edit(LOG, "32.77", "32.x7")).unwrap();
    let message = complaint(feed(convert().arg("-").arg(file.path()), LOG.as_bytes()), 1);
    assert!(message.contains(&format!("{}: line 16: ", file.path().display())), "{message}");
}

#[test]
fn an_oversized_file_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((1 << 30) + 1).unwrap();
    assert!(complaint(feed(convert().arg(file.path()), b""), 1).contains("limit of 1G"));
}

#[test]
fn an_unknown_collective_is_a_usage_error() {
    let output = feed(convert().args(["--collective", "all_rescue"]), b"");
    assert!(complaint(output, 2).contains("all_reduce, all_gather"));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    // More than a pipe holds, as another test's child may keep the read end open for a moment.
    let log = foreign_log().repeat(200);
    assert_eq!(complaint(feed(convert().stdout(writer), log.as_bytes()), 141), "");
}
