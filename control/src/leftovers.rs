//! Shared-memory files that a library removes only in its teardown, which a failed job never reaches.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};

use itertools::Itertools;

#[derive(Default)]
pub struct Leftovers {
    prefix: Option<&'static str>,
    /// A shell that removes the files named to it when this pipe closes, as it does after SIGKILL too.
    janitor: Option<ChildStdin>,
}

impl Leftovers {
    /// Call it before any library starts, or the shell would inherit that library's sockets.
    pub fn starting_with(prefix: &'static str) -> Self {
        const SCRIPT: &str = r#"trap '' HUP INT TERM; while read -r file; do set -- "$@" "$file"; done; rm -f -- "$@""#;
        let mut shell = Command::new("/bin/sh");
        // Launchers kill a rank's whole process group, and wait for whoever holds its output open.
        shell.args(["-c", SCRIPT]).process_group(0).env_remove("LD_PRELOAD");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { prefix: Some(prefix), janitor: shell.spawn().ok().and_then(|shell| shell.stdin) }
    }

    /// Only files that this process holds open, so never another job's.
    fn open_files(&self) -> Vec<PathBuf> {
        let (Some(prefix), Ok(descriptors)) = (self.prefix, std::fs::read_dir("/proc/self/fd"))
        else {
            return Vec::new();
        };
        let files = descriptors.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        files.filter(|file| file.to_string_lossy().starts_with(prefix) && file.exists()).collect()
    }

    /// Has the files that exist now removed after this process ends, however it does.
    /// They can't go at once, since other ranks may still attach to them.
    pub fn note(&self) {
        if let Some(mut janitor) = self.janitor.as_ref() {
            let lines = self.open_files().iter().map(|it| format!("{}\n", it.display())).join("");
            let _ = janitor.write_all(lines.as_bytes());
        }
    }

    pub fn remove(&self) {
        self.open_files().into_iter().for_each(|file| drop(std::fs::remove_file(file)));
    }
}
