//! The stand-in for HIP and RCCL, installed as ROCm would be.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::launch::{self, Outcome};

pub struct StandIn(TempDir);

impl StandIn {
    pub fn new() -> Self {
        Self::without(&[])
    }

    /// The loader does not find a function whose name is spoiled.
    pub fn without(functions: &[&str]) -> Self {
        let built = std::env::current_exe().unwrap().with_file_name("libstand_in.so");
        let folder = tempfile::tempdir_in(built.parent().unwrap()).unwrap();
        let mut library = std::fs::read(built).unwrap();
        for function in functions {
            let name = memchr::memmem::find(&library, format!("\0{function}\0").as_bytes());
            library[name.expect("the stand-in has it") + 1] = b'_';
        }
        std::fs::create_dir(folder.path().join("lib")).unwrap();
        std::fs::write(folder.path().join("lib/librccl.so.1"), library).unwrap();
        Self(folder)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Adds `--backend rccl` to a line as [`launch::command`] takes it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = launch::command(line);
        command.args(["--backend", "rccl", "--nccl-lib"]).arg(self.folder());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }
}

pub fn run(line: &str) -> Outcome {
    StandIn::new().run(line)
}

pub fn called(outcome: &Outcome, function: &str) -> bool {
    outcome.stderr.contains(&format!(" {function}()"))
}
