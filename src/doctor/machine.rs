//! The operating system and its limits.

use std::env::consts::ARCH;
use std::path::Path;

use indicatif::HumanBytes;
use rustix::fs::{Access, access, statvfs};
use rustix::process::{Resource, getrlimit};
use system::environment;

use super::examination::Examination;
use super::network::{self, Network};
use crate::job::BackendKind;

/// NCCL takes some tens of megabytes for each rank, and a container gets 64 MiB unless told.
const AMPLE_SHARED_MEMORY: u64 = 512 << 20;

pub fn examine(backend: BackendKind) -> Examination {
    let mut exam = Examination::default();
    let system = rustix::system::uname();
    let (name, release) = (system.sysname().to_string_lossy(), system.release().to_string_lossy());
    exam.fact("system", format!("{name} {release} on {ARCH}"));
    if cfg!(target_os = "linux") {
        shared_memory(&mut exam, Path::new("/dev/shm"), backend.uses_gpus());
    }
    let locked = getrlimit(Resource::Memlock).current;
    exam.fact(
        "locked memory",
        locked.map_or("unlimited".into(), |bytes| HumanBytes(bytes).to_string()),
    );
    let files = getrlimit(Resource::Nofile).maximum;
    exam.fact("open files", files.map_or("unlimited".into(), |count| format!("up to {count}")));
    let network = Network::read(Path::new("/"), network::addresses());
    network.describe(&mut exam);
    if backend.uses_gpus() {
        network.judge(&mut exam, &environment(), locked);
    }
    exam
}

fn shared_memory(exam: &mut Examination, folder: &Path, is_needed: bool) {
    const FIX: &str = "give the container more (--shm-size=1g, or a memory emptyDir at /dev/shm)";
    let free = match access(folder, Access::WRITE_OK).and_then(|()| statvfs(folder)) {
        Ok(space) => {
            let (total, free) = (space.f_blocks * space.f_frsize, space.f_bavail * space.f_frsize);
            let size = format!("{:.1} GiB", total as f64 / f64::from(1 << 30));
            exam.detailed("shared memory", size, format!("({} free)", HumanBytes(free)));
            free
        }
        Err(error) => {
            exam.fact("shared memory", format!("cannot be written: {error}"));
            0
        }
    };
    if is_needed && free < AMPLE_SHARED_MEMORY {
        exam.warning(format!(
            "{} has under {} to spare, so several ranks may fail to start; {FIX}",
            folder.display(),
            HumanBytes(AMPLE_SHARED_MEMORY)
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_shared_memory_is_a_warning_only_where_it_is_needed() {
        let folder = tempfile::tempdir().unwrap();
        for (is_needed, warnings) in [(true, 1), (false, 0)] {
            let mut exam = Examination::default();
            shared_memory(&mut exam, &folder.path().join("absent"), is_needed);
            assert_eq!(exam.troubles.len(), warnings);
        }
    }
}
