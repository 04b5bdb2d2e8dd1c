//! Jobs of several processes, which a test can watch and signal while they run.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Outcome, command};

/// Polls, and fails only after far longer than any loaded machine needs.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// It is killed when dropped, so that a failed test leaves nothing running.
pub struct Process {
    child: Child,
    streams: [NamedTempFile; 2],
    command: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let streams = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [stdout, stderr] =
            streams.each_ref().map(|file| File::options().append(true).open(file).unwrap());
        let child = command.stdout(stdout).stderr(stderr).spawn().unwrap();
        Self { child, streams, command: format!("{command:?}") }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    pub fn so_far(&self) -> Outcome {
        let [stdout, stderr] =
            self.streams.each_ref().map(|file| fs::read_to_string(file).unwrap());
        Outcome { code: None, stdout, stderr, command: self.command.clone() }
    }

    pub fn await_rows(&self, rows: usize) -> Outcome {
        eventually(&self.command, || Some(self.so_far()).filter(|it| it.rows().len() >= rows))
    }

    pub fn finish(mut self) -> Outcome {
        let status = eventually(&self.command, || self.child.try_wait().unwrap());
        Outcome { code: status.code(), ..self.so_far() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A job that `RANK` and `WORLD_SIZE` describe.
pub struct Job {
    size: u32,
    /// The variables that say where.
    pub venue: String,
}

impl Job {
    /// Its processes meet at a socket of this machine.
    pub fn of(size: u32) -> Self {
        Self { size, venue: format!("BUSBW_JOB={}-{}", std::process::id(), fastrand::u64(..)) }
    }

    pub fn over_tcp(size: u32, port: u16) -> Self {
        Self { size, venue: format!("MASTER_ADDR=127.0.0.1 MASTER_PORT={port}") }
    }

    pub fn start_rank(&self, rank: u32, line: &str) -> Process {
        let Self { size, venue } = self;
        Process::start(&mut command(&format!("RANK={rank} WORLD_SIZE={size} {venue} {line}")))
    }

    pub fn start(&self, line: &str) -> Vec<Process> {
        (0..self.size).map(|rank| self.start_rank(rank, line)).collect()
    }

    pub fn run(&self, line: &str) -> Outcome {
        finish(self.start(line))
    }
}

/// The first process's outcome. All the others must have exited as it did.
#[track_caller]
pub fn finish(processes: impl IntoIterator<Item = Process>) -> Outcome {
    let mut outcomes = processes.into_iter().map(Process::finish);
    let first = outcomes.next().unwrap();
    for other in outcomes {
        assert_eq!(other.code, first.code, "{first}\n{other}");
    }
    first
}
