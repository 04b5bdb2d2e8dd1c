//! Questions that are each put to a process of their own.
//!
//! A driver or library that hangs or crashes then costs one answer, and the loader cannot hand back
//! a library that was opened earlier under the same name.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use anyhow::{Context, Result, bail};
use backend::nccl::search::Place;
use records::failure::Status;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Request, gpus, libraries, machine, print};

/// Sets the answer apart from whatever a library prints.
const MARK: &str = "busbw answers: ";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Probe {
    Gpus,
    /// With no place, the one that `--nccl-lib` names.
    Library(Option<Place>),
    Machine,
}

impl Probe {
    pub fn answer(self, request: &Request) -> Result<Status> {
        let answer = match self {
            Self::Gpus => serde_json::to_string(&gpus::examine(request)),
            Self::Library(place) => serde_json::to_string(&libraries::look(request, place)),
            Self::Machine => serde_json::to_string(&machine::examine(request.backend)),
        };
        print(&format!("\n{MARK}{}\n", answer?))?;
        // The libraries' exit handlers may block.
        signal_hook::low_level::exit(0)
    }

    pub(super) fn ask<T: DeserializeOwned>(self, request: &Request) -> Result<T> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["doctor", "--backend", request.backend.name()]);
        command.args(["--probe", &serde_json::to_string(&self)?]);
        if let Some(path) = &request.nccl_lib {
            command.arg("--nccl-lib").arg(path);
        }
        // The loader would give that library again, and not the system's.
        if matches!(self, Self::Library(Some(Place::System)))
            && Place::LibraryPath.file(request.vendor()).is_some()
        {
            command.env_remove("LD_LIBRARY_PATH");
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context("cannot start a process; check `ulimit -u`")?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = output.split(b'\n').map_while(Result::ok);
            let answer = lines.find(|line| line.starts_with(MARK.as_bytes()));
            answer.map(|line| sender.send(line))
        });
        let (subject, fix) = match self {
            Self::Gpus => {
                ("the GPU driver", "look in the kernel log, then reset the GPUs or reboot")
            }
            Self::Library(_) => {
                ("loading it", "check its file system, or name another with --nccl-lib")
            }
            Self::Machine => {
                ("reading /sys and /dev", "look in the kernel log for a stuck adapter")
            }
        };
        match receiver.recv_timeout(request.limit) {
            Ok(line) => Ok(serde_json::from_slice(&line[MARK.len()..])?),
            Err(RecvTimeoutError::Disconnected) => {
                bail!("{subject} crashed ({}); {fix}", child.wait()?)
            }
            Err(RecvTimeoutError::Timeout) => {
                // One that is stuck in the kernel may never end, so it is not waited for.
                child.kill()?;
                let seconds = request.limit.as_secs();
                bail!(
                    "{subject} gave no answer in {seconds} s; raise -T if it is only slow, or {fix}"
                )
            }
        }
    }
}
