//! A file like those that NCCL leaves in `/dev/shm` when a communicator is not destroyed.

use std::fs::{self, File};

pub struct ShmFile {
    path: String,
    _open: File,
}

impl ShmFile {
    pub fn create() -> Self {
        let suffix: String = (0..6).map(|_| fastrand::alphanumeric()).collect();
        let path = format!("/dev/shm/nccl-{suffix}");
        let file = File::create_new(&path).expect("the file in /dev/shm cannot be made");
        // In one write, so that other messages do not split it.
        let line = format!("stand-in: created {path}\n");
        eprint!("{line}");
        Self { path, _open: file }
    }
}

impl Drop for ShmFile {
    fn drop(&mut self) {
        // The caller may have tidied up already.
        let _ = fs::remove_file(&self.path);
    }
}
