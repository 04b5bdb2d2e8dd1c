//! What busbw needs from the operating system: C libraries, MPI and threads.

pub mod dynamic;
pub mod mpi;
pub mod threads;
pub mod waiting;

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub type Environment = HashMap<String, String>;

/// An empty variable counts as unset.
pub fn environment() -> Environment {
    let text = |value: OsString| value.to_string_lossy().into_owned();
    std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

pub fn full_host_name() -> String {
    gethostname::gethostname().to_string_lossy().into()
}

/// Without its domain.
pub fn host_name() -> String {
    full_host_name().split('.').next().unwrap_or_default().into()
}

/// The same in every process of one build.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Raises the limit of open files towards `wanted`, and returns the limit that then holds.
pub fn allow_open_files(wanted: u64) -> std::io::Result<u64> {
    let limit = getrlimit(Resource::Nofile);
    let allowed = wanted.min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < allowed) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..limit })?;
    }
    Ok(allowed)
}
