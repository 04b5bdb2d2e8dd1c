//! The processes between this one and its launcher.

use std::ffi::OsString;
use std::path::PathBuf;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

pub struct Ancestor {
    pub pid: u32,
    /// Unknown for another user's process, as its variables are.
    pub program: Option<PathBuf>,
    pub variables: Vec<OsString>,
}

/// The parent first.
pub fn ancestors() -> impl Iterator<Item = Ancestor> {
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    let wanted = wanted.with_environ(UpdateKind::Always).with_exe(UpdateKind::Always);
    let mut system = System::new().ok();
    let mut next = Some(Pid::from_u32(std::os::unix::process::parent_id()));
    std::iter::from_fn(move || {
        let (pid, system) = (next?, system.as_mut()?);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let process = system.process(pid);
        next = process.and_then(sysinfo::Process::parent);
        Some(Ancestor {
            pid: pid.as_u32(),
            program: process.and_then(|process| process.exe()).map(PathBuf::from),
            variables: process.map(|process| process.environ().to_vec()).unwrap_or_default(),
        })
    })
}
