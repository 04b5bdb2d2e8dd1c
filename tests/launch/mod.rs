//! Starting the real binaries, as users do. Each test program uses only part of this.
#![allow(dead_code)]

pub mod job;

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// Our binaries' folder. `BUSBW_BIN` names it where the tests were built on another machine.
pub fn binaries() -> PathBuf {
    let built = || Path::new(env!("CARGO_BIN_EXE_busbw")).parent().unwrap().into();
    std::env::var_os("BUSBW_BIN").map_or_else(built, PathBuf::from)
}

/// `line` is one of our programs and its arguments, parted by spaces. `NAME=value` words may lead.
pub fn command(line: &str) -> Command {
    under(&[], line)
}

/// As `command`, behind the words of a launcher.
pub fn under(launcher: &[&str], line: &str) -> Command {
    let mut words = line.split_whitespace().peekable();
    let variables =
        std::iter::from_fn(|| words.next_if(|word| word.contains('='))?.split_once('='));
    let variables: Vec<_> = variables.collect();
    let program = binaries().join(words.next().unwrap());
    let mut command = Command::new(launcher.first().map_or(program.as_path(), Path::new));
    if let [_, arguments @ ..] = launcher {
        command.args(arguments).arg(program);
    }
    command.args(words).envs(variables).stdin(Stdio::null());
    command
}

/// Under Open MPI, on loopback, with more ranks than cores if need be.
pub fn mpirun(processes: u32, line: &str) -> Command {
    let launcher = std::env::var("BUSBW_OPEN_MPI").unwrap_or("mpirun".into());
    let mut command = under(&[&launcher, "--oversubscribe", "-np", &processes.to_string()], line);
    command.envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_btl", "self,vader"),
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ]);
    command
}

/// Under MPICH, on loopback.
pub fn mpiexec(processes: u32, line: &str) -> Command {
    let launcher = std::env::var("BUSBW_MPICH").unwrap_or("mpiexec.mpich".into());
    let mut command =
        under(&[&launcher, "-hosts", "127.0.0.1", "-np", &processes.to_string()], line);
    command.env("UCX_TLS", "self,sm");
    command
}

pub fn run(line: &str) -> Outcome {
    Outcome::of(&mut command(line))
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// For messages.
    pub command: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        Self::from_output(command.output().unwrap(), format!("{command:?}"))
    }

    pub fn from_output(output: Output, command: String) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            command,
        }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "`{text}` is not in the output of {self}");
        self
    }

    #[track_caller]
    pub fn explains(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "`{text}` is not among the messages of {self}");
        self
    }

    /// The fields of each row of the tables.
    pub fn rows(&self) -> Vec<Vec<&str>> {
        let rows = self.stdout.lines().filter(|line| line.starts_with(' '));
        rows.map(|row| row.split_whitespace().collect()).collect()
    }

    /// It passed, with this many rows, and each was checked.
    #[track_caller]
    pub fn passes(&self, rows: usize) -> &Self {
        self.exits(0).prints("# Out of bounds values : 0 OK\n");
        assert_eq!(self.rows().iter().filter(|row| row[8] == "0").count(), rows, "{self}");
        self
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}\n{}\n{}", self.command, self.stdout, self.stderr)
    }
}
