//! The PMI-1 wire protocol, which Hydra, Flux and `srun --mpi=pmi2` speak. It needs no library.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::BorrowedFd;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;

use super::{Kind, Launcher};

/// Every server takes values of 256 characters.
const BYTES_IN_A_VALUE: usize = 100;

pub const USED_UP: &str = "an earlier program has used up PMI_FD, or a wrapper has closed it; \
    start each program directly, with an mpiexec of its own";

pub struct Pmi(BufReader<File>);

impl Pmi {
    /// The connection that this process's own launcher opened for it, unless it has been used up.
    pub fn of(launcher: &Launcher) -> Option<Self> {
        if !matches!(launcher.kind, Kind::Hydra | Kind::Flux | Kind::Slurm | Kind::Pmi) {
            return None;
        }
        let number: u16 = launcher.variable("PMI_FD")?.parse().ok()?;
        // SAFETY: it is only duplicated, which fails if a wrapper has closed it.
        let socket = unsafe { BorrowedFd::borrow_raw(number.into()) }.try_clone_to_owned().ok()?;
        let kind = FileType::from_raw_mode(rustix::fs::fstat(&socket).ok()?.st_mode);
        // The server never speaks first, so anything to read is the end of the connection.
        let ended = poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&Timespec::default()));
        (kind == FileType::Socket && ended == Ok(0)).then(|| Self(BufReader::new(socket.into())))
    }

    pub fn is_used_up(launcher: &Launcher) -> bool {
        launcher.kind == Kind::Hydra && launcher.has("PMI_FD") && Self::of(launcher).is_none()
    }

    /// Sends one command, and returns the reply's `field`.
    fn ask(&mut self, command: &str, field: &str) -> Result<String> {
        let mut reply = String::new();
        // In one write, since Slurm takes each read for a whole command.
        self.0.get_mut().write_all(format!("cmd={command}\n").as_bytes())?;
        self.0.read_line(&mut reply)?;
        let value_of = |key: &str| {
            reply.split_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
        };
        let refusal = || format!("it answered `{}` to `{command}`", reply.trim());
        ensure!(value_of("rc").is_none_or(|code| code == "0"), refusal());
        value_of(field).map(String::from).with_context(refusal)
    }

    /// Gives every process the bytes of rank 0, and ends the connection.
    pub fn bcast(mut self, process: u32, bytes: &[u8]) -> Result<Vec<u8>> {
        self.exchange(process, bytes).context(
            "cannot ask the launcher's PMI where rank 0 is; unset PMI_FD, and set MASTER_ADDR",
        )
    }

    fn exchange(&mut self, process: u32, bytes: &[u8]) -> Result<Vec<u8>> {
        self.ask("init pmi_version=1 pmi_subversion=1", "cmd")?;
        self.ask("get_maxes", "cmd")?;
        let store = self.ask("get_my_kvsname", "kvsname")?;
        let key = |index: usize| format!("kvsname={store} key=busbw-{index}");
        if process == 0 {
            let pieces = bytes.chunks(BYTES_IN_A_VALUE);
            let values = [pieces.len().to_string()].into_iter().chain(pieces.map(hex::encode));
            for (index, value) in values.enumerate() {
                self.ask(&format!("put {} value={value}", key(index)), "cmd")?;
            }
        }
        self.ask("barrier_in", "cmd")?;
        let mut get = |index| self.ask(&format!("get {}", key(index)), "value");
        let pieces: usize = get(0)?.parse()?;
        let text = (1..=pieces).map(get).collect::<Result<String>>()?;
        self.ask("finalize", "cmd")?;
        Ok(hex::decode(text)?)
    }
}

/// Hydra waits for ever for a stopped process, unless it is told to end the job.
pub fn ask_to_abort(launcher: &Launcher, code: i32) {
    if let (Kind::Hydra, Some(mut pmi)) = (launcher.kind, Pmi::of(launcher)) {
        let _ = pmi.0.get_mut().write_all(format!("cmd=abort exitcode={code}\n").as_bytes());
    }
}
