//! Running `busbw` as a user does.

use std::process::{Command, Stdio};

use crate::desk::{Answer, Desk};

impl Desk {
    pub fn busbw(&self, line: &str) -> Answer {
        self.busbw_reading(line, Stdio::null())
    }

    pub fn busbw_reading(&self, line: &str, input: impl Into<Stdio>) -> Answer {
        let mut command = Command::new(env!("CARGO_BIN_EXE_busbw"));
        command.current_dir(self.path("")).args(line.split_whitespace()).stdin(input);
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Answer { code: output.status.code(), text }
    }
}
