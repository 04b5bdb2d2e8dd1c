//! Finding the library: the one that a program linked to it would get, and then some.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use system::dynamic::{Library, file_holding, installed_in, on_ld_library_path};

use super::api::{Api, Functions};
use crate::Vendor;
use crate::gpu::rocm_folder;

/// A vendor's library, as it is installed.
struct Package {
    title: &'static str,
    files: [&'static str; 2],
    in_python: &'static str,
    installing: &'static str,
}

fn package(vendor: Vendor) -> Package {
    match vendor {
        Vendor::Nvidia => Package {
            title: "NCCL",
            files: ["libnccl.so.2", "libnccl.so"],
            in_python: "nvidia/nccl",
            installing: "`pip install nvidia-nccl-cu12`",
        },
        Vendor::Amd => Package {
            title: "RCCL",
            files: ["librccl.so.1", "librccl.so"],
            in_python: "torch",
            installing: "ROCm's package `rccl`",
        },
    }
}

/// A place to look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Preloaded,
    LibraryPath,
    Home,
    System,
    Rocm,
    Python,
}

impl Place {
    /// In order of preference.
    pub fn all(vendor: Vendor) -> impl Iterator<Item = Self> {
        [Self::Preloaded, Self::LibraryPath, Self::Home, Self::System, Self::Rocm, Self::Python]
            .into_iter()
            .filter(move |&place| place != Self::Rocm || vendor == Vendor::Amd)
    }

    pub fn description(self) -> String {
        match self {
            Self::Preloaded => "LD_PRELOAD".into(),
            Self::LibraryPath => "LD_LIBRARY_PATH".into(),
            Self::Home => {
                format!("NCCL_HOME ({})", std::env::var("NCCL_HOME").unwrap_or("not set".into()))
            }
            Self::System => "the system's libraries".into(),
            Self::Rocm => format!("ROCM_PATH ({})", rocm_folder().display()),
            Self::Python => "the active Python environment".into(),
        }
    }

    /// `None` if no library is there. One that is there and broken is an error, not a reason to go on.
    pub fn open(self, vendor: Vendor) -> Option<Result<Api>> {
        match self {
            Self::Preloaded => preloaded_file().map(|file| open_preloaded(vendor, file)),
            _ => self.file(vendor).map(|file| open(vendor, &file)),
        }
    }

    pub fn file(self, vendor: Vendor) -> Option<PathBuf> {
        let Package { files, in_python, .. } = package(vendor);
        match self {
            Self::Preloaded => None,
            Self::LibraryPath => on_ld_library_path(&files),
            Self::Home => installed_in(system::environment().get("NCCL_HOME")?.as_ref(), &files),
            // Only the loader can say what it would find.
            Self::System => files.into_iter().map(PathBuf::from).find(|name| {
                let absent = format!("{}: cannot open", name.display());
                !Library::open(name, libc::RTLD_LOCAL)
                    .is_err_and(|error| format!("{error:#}").contains(&absent))
            }),
            Self::Rocm => installed_in(&rocm_folder(), &files),
            Self::Python => {
                python_paths().iter().find_map(|path| installed_in(&path.join(in_python), &files))
            }
        }
    }
}

pub fn find(vendor: Vendor, named: Option<&Path>) -> Result<Api> {
    let Some(path) = named else {
        let found = Place::all(vendor).find_map(|place| place.open(vendor));
        return found.unwrap_or_else(|| Err(none_found(vendor)));
    };
    let files = package(vendor).files;
    let file =
        if path.is_file() { Some(std::path::absolute(path)?) } else { installed_in(path, &files) };
    let (path, name) = (path.display(), files[0]);
    let file = file.with_context(|| {
        format!("--nccl-lib {path} is neither a library nor a folder that holds {name}")
    })?;
    open(vendor, &file)
}

pub fn none_found(vendor: Vendor) -> anyhow::Error {
    let Package { title, files: [file, _], installing, .. } = package(vendor);
    anyhow!(
        "no {title}: looked for {file} in {}. Install it ({installing}), or name it with --nccl-lib. \
         To run without it, add --backend host.",
        Place::all(vendor).map(Place::description).join(", ")
    )
}

fn open(vendor: Vendor, file: &Path) -> Result<Api> {
    let flags = match preloaded_file() {
        // A library that is chosen over a preloaded one must not call into that one.
        #[cfg(target_env = "gnu")]
        Some(_) => libc::RTLD_DEEPBIND,
        _ => libc::RTLD_LOCAL,
    };
    let api = Library::open(file, flags).and_then(|it| Api::new(it, Functions::within(it)?));
    checked(vendor, file, api)
}

fn checked(vendor: Vendor, file: &Path, api: Result<Api>) -> Result<Api> {
    let api = api.and_then(|api| {
        let name = api.flavour.name();
        let backend = package(api.flavour.vendor()).title.to_lowercase();
        ensure!(api.flavour.vendor() == vendor, "it is {name}, which needs --backend {backend}");
        Ok(api)
    });
    api.with_context(|| format!("cannot use {} (name another with --nccl-lib)", file.display()))
}

/// The preloaded library that has some of NCCL's calls, if one has.
fn preloaded_file() -> Option<PathBuf> {
    const CALLS: [&str; 10] = [
        "ncclAllReduce",
        "ncclAllGather",
        "ncclReduceScatter",
        "ncclBroadcast",
        "ncclReduce",
        "ncclSend",
        "ncclAlltoAll",
        "ncclGroupEnd",
        "ncclCommInitRank",
        "ncclCommInitRankConfig",
    ];
    std::env::var_os("LD_PRELOAD").filter(|files| !files.is_empty())?;
    Library::global_scope().first_symbol(&CALLS).and_then(file_holding)
}

/// As for a program that is linked to NCCL, each call goes to the preloaded library if that has it.
fn open_preloaded(vendor: Vendor, file: PathBuf) -> Result<Api> {
    let global = Library::global_scope();
    // A replacement's communicators must not reach NCCL through the optional calls that it lacks.
    let of_replacement = Functions::within(global);
    let open = || {
        // A wrapper passes its calls on to the next library in the global scope.
        if let Some(next) = Place::all(vendor).find_map(|place| place.file(vendor)) {
            Library::open(next, libc::RTLD_GLOBAL)?;
        }
        let functions = of_replacement.or_else(|_| Functions::within(global))?;
        Api::new(global, functions)
    };
    let mut api = checked(vendor, &file, open())?;
    api.preloaded = Some(file);
    Ok(api)
}

/// Where Python looks for packages: the Python installed beside us, as by a wheel, then the active one.
fn python_paths() -> Vec<PathBuf> {
    let beside = std::env::current_exe().map(|program| program.with_file_name("python3"));
    let ask = |python: PathBuf| {
        let mut command = Command::new(python);
        command.args(["-c", "import sys; print(*sys.path, sep='\\n')"]);
        command.env_remove("LD_PRELOAD").output().ok()
    };
    let answers = beside.into_iter().chain(["python3".into()]).filter_map(ask);
    let lines = answers.flat_map(|answer| {
        String::from_utf8_lossy(&answer.stdout).lines().map(PathBuf::from).collect_vec()
    });
    lines.filter(|path| path.is_absolute()).collect()
}
