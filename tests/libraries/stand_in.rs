//! The stand-in, installed as NVIDIA's or AMD's libraries would be.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::launch::job::{self, Job, Process};
use crate::launch::{self, Outcome};

/// The first is what busbw knows RCCL by.
const ONLY_IN_RCCL: [&str; 3] = ["hipGetDeviceCount", "ncclAllToAll", "ncclAllToAllv"];
const ONLY_IN_NCCL: [&str; 8] = [
    "ncclAlltoAll",
    "ncclCommWindowRegister",
    "ncclCommWindowDeregister",
    "ncclGetPeerDevicePointer",
    "ncclPutSignal",
    "ncclWaitSignal",
    "ncclCommGetUniqueId",
    "ncclCommGrow",
];
/// They would make a test depend on who runs it.
const INHERITED: [&str; 4] =
    ["NCCL_HOME", "LD_PRELOAD", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];

pub struct StandIn {
    folder: TempDir,
    file: &'static str,
}

impl StandIn {
    /// HIP and RCCL.
    pub fn new() -> Self {
        Self::without(&[])
    }

    pub fn without(functions: &[&str]) -> Self {
        Self::install("librccl.so.1", &[&ONLY_IN_NCCL, functions].concat())
    }

    /// CUDA and NCCL.
    pub fn nccl() -> Self {
        Self::nccl_without(&[])
    }

    pub fn nccl_without(functions: &[&str]) -> Self {
        let stand_in = Self::install("libnccl.so.2", &[&ONLY_IN_RCCL, functions].concat());
        std::os::unix::fs::symlink(stand_in.file, stand_in.lib().join("libcuda.so.1")).unwrap();
        stand_in
    }

    /// The loader does not find a function whose name is spoiled.
    fn install(file: &'static str, spoiled: &[&str]) -> Self {
        let built = std::env::current_exe().unwrap().with_file_name("libstand_in.so");
        let folder = tempfile::tempdir_in(built.parent().unwrap()).unwrap();
        let mut library = std::fs::read(built).unwrap();
        for function in spoiled {
            let name = memchr::memmem::find(&library, format!("\0{function}\0").as_bytes());
            library[name.expect("the stand-in has it") + 1] = b'_';
        }
        let stand_in = Self { folder, file };
        std::fs::create_dir(stand_in.lib()).unwrap();
        std::fs::write(stand_in.library(), library).unwrap();
        stand_in
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn lib(&self) -> PathBuf {
        self.folder().join("lib")
    }

    pub fn library(&self) -> PathBuf {
        self.lib().join(self.file)
    }

    /// For a line as [`launch::command`] takes it. RCCL is named by flags, and NCCL and CUDA are
    /// found on the loader's path.
    pub fn command(&self, line: &str) -> Command {
        let mut command = launch::command(line);
        for name in INHERITED.into_iter().filter(|name| !line.contains(&format!("{name}="))) {
            command.env_remove(name);
        }
        if self.file.starts_with("librccl") {
            command.args(["--backend", "rccl", "--nccl-lib"]).arg(self.folder());
        } else {
            command.env("LD_LIBRARY_PATH", self.lib());
        }
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Process::start(&mut self.command(line)).finish()
    }

    /// Starts a job with a process for each line.
    pub fn start_each(&self, lines: &[impl AsRef<str>]) -> Vec<Process> {
        let size = lines.len();
        let venue = Job::of(size as u32).venue;
        let start = |(rank, line): (usize, &str)| {
            let line = format!("RANK={rank} WORLD_SIZE={size} {venue} {line}");
            Process::start(&mut self.command(&line))
        };
        lines.iter().map(AsRef::as_ref).enumerate().map(start).collect()
    }

    pub fn start(&self, processes: usize, line: &str) -> Vec<Process> {
        self.start_each(&vec![line; processes])
    }

    /// The first process's outcome. All the others must have exited as it did.
    #[track_caller]
    pub fn run_job(&self, processes: usize, line: &str) -> Outcome {
        if processes == 1 { self.run(line) } else { job::finish(self.start(processes, line)) }
    }
}

/// Over HIP and RCCL.
pub fn run(line: &str) -> Outcome {
    StandIn::new().run(line)
}

/// Over CUDA and NCCL.
pub fn run_nccl(line: &str) -> Outcome {
    StandIn::nccl().run(line)
}

pub fn called(outcome: &Outcome, function: &str) -> bool {
    outcome.stderr.contains(&format!(" {function}()"))
}
