//! The operating system and its limits.

use std::env::consts::ARCH;
use std::path::Path;

use indicatif::HumanBytes;
use rustix::fs::{Access, access, statvfs};
use rustix::process::{Resource, getrlimit};

use super::network::{self, Network};
use super::report::Report;
use crate::plan::BackendKind;
use crate::world::environment;

/// NCCL takes some tens of megabytes for each rank, and a container gets 64 MiB unless told.
const AMPLE_SHARED_MEMORY: u64 = 512 << 20;

pub fn examine(backend: BackendKind) -> Report {
    let mut report = Report::default();
    let system = rustix::system::uname();
    let (name, release) = (system.sysname().to_string_lossy(), system.release().to_string_lossy());
    report.fact("system", format!("{name} {release} on {ARCH}"));
    if cfg!(target_os = "linux") {
        shared_memory(&mut report, Path::new("/dev/shm"), backend.uses_gpus());
    }
    let locked = getrlimit(Resource::Memlock).current;
    report.fact(
        "locked memory",
        locked.map_or("unlimited".into(), |bytes| HumanBytes(bytes).to_string()),
    );
    let files = getrlimit(Resource::Nofile).maximum;
    report.fact("open files", files.map_or("unlimited".into(), |count| format!("up to {count}")));
    let network = Network::read(Path::new("/"), network::addresses());
    network.describe(&mut report);
    if backend.uses_gpus() {
        network.judge(&mut report, &environment(), locked);
    }
    report
}

fn shared_memory(report: &mut Report, folder: &Path, is_needed: bool) {
    const FIX: &str = "give the container more (--shm-size=1g, or a memory emptyDir at /dev/shm)";
    let free = match access(folder, Access::WRITE_OK).and_then(|()| statvfs(folder)) {
        Ok(space) => {
            let (total, free) = (space.f_blocks * space.f_frsize, space.f_bavail * space.f_frsize);
            let size = format!("{:.1} GiB", total as f64 / f64::from(1 << 30));
            report.detailed("shared memory", size, format!("({} free)", HumanBytes(free)));
            free
        }
        Err(error) => {
            report.fact("shared memory", format!("cannot be written: {error}"));
            0
        }
    };
    if is_needed && free < AMPLE_SHARED_MEMORY {
        report.warning(format!(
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
            let mut report = Report::default();
            shared_memory(&mut report, &folder.path().join("absent"), is_needed);
            assert_eq!(report.troubles.len(), warnings);
        }
    }
}
