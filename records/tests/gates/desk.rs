//! A folder of results, and what a command said of them.

use std::fs::{self, File};
use std::path::PathBuf;

use records::formats::csv_writer::CsvWriter;
use records::record::{Run, Setup};
use tempfile::TempDir;

pub struct Desk(TempDir);

pub struct Answer {
    pub code: Option<i32>,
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
