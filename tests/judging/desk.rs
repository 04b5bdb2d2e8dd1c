//! A folder in which to run `busbw` as a user does.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use records::formats::csv_writer::CsvWriter;
use records::record::{Run, Setup};
use tempfile::TempDir;

pub struct Desk(TempDir);

pub struct Answer {
    code: Option<i32>,
    pub text: String,
}

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save(self, name: &str, runs: &[Run]) -> Self {
        let mut csv = CsvWriter::new(File::create(self.path(name)).unwrap()).unwrap();
        for (place, run) in runs.iter().enumerate() {
            let setup = Setup { run_id: format!("run-{place}"), ..run.setup.clone() };
            run.records.iter().for_each(|record| csv.record(&setup, record).unwrap());
            csv.end_run(run.end).unwrap();
        }
        self
    }

    pub fn write(self, name: &str, text: &str) -> Self {
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn busbw(&self, line: &str) -> Answer {
        self.busbw_reading(line, Stdio::null())
    }

    pub fn busbw_reading(&self, line: &str, input: impl Into<Stdio>) -> Answer {
        let mut command = Command::new(env!("CARGO_BIN_EXE_busbw"));
        command.current_dir(&self.0).args(line.split_whitespace()).stdin(input);
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Answer { code: output.status.code(), text }
    }
}

impl Answer {
    #[track_caller]
    pub fn is(&self, code: i32, words: &str) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self.says(words)
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.text.contains(words), "no `{words}` in:\n{}", self.text);
        self
    }
}

pub fn check(runs: &[Run], flags: &str) -> Answer {
    Desk::new().save("new.csv", runs).busbw(&format!("check new.csv {flags}"))
}
