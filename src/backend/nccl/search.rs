//! Finding the library.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::api::Api;

const NAMES: [&str; 2] = ["libnccl.so.2", "libnccl.so"];

/// A place to look, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Home,
    Loader,
    Python,
}

impl Place {
    pub const ALL: [Self; 3] = [Self::Home, Self::Loader, Self::Python];

    pub fn description(self) -> String {
        match (self, std::env::var("NCCL_HOME")) {
            (Self::Home, Ok(home)) => format!("NCCL_HOME ({home})"),
            (Self::Home, Err(_)) => "NCCL_HOME (not set)".into(),
            (Self::Loader, _) => "the loader's path".into(),
            (Self::Python, _) => "the active Python environment".into(),
        }
    }

    /// `None` if no library is there. One that is there and broken is an error, not a reason to go on.
    pub fn open(self) -> Option<Result<Api>> {
        let file = match self {
            Self::Home => {
                within(Path::new(&std::env::var_os("NCCL_HOME").filter(|home| !home.is_empty())?))?
            }
            Self::Python => {
                python_paths().iter().find_map(|path| within(&path.join("nvidia/nccl")))?
            }
            Self::Loader => {
                let is_absent = |name: &str, error: &anyhow::Error| {
                    format!("{error:#}").contains(&format!("{name}: cannot open"))
                };
                let mut attempts = NAMES.into_iter().map(|name| (name, open(Path::new(name))));
                return attempts
                    .find(|(name, api)| !api.as_ref().is_err_and(|error| is_absent(name, error)))
                    .map(|(_, api)| api);
            }
        };
        Some(open(&file))
    }
}

pub fn find(named: Option<&Path>) -> Result<Api> {
    if let Some(path) = named {
        let file = if path.is_file() { Some(std::path::absolute(path)?) } else { within(path) };
        return open(&file.with_context(|| {
            format!(
                "--nccl-lib {} is neither a library nor a folder that holds {}",
                path.display(),
                NAMES[0]
            )
        })?);
    }
    Place::ALL.into_iter().find_map(Place::open).unwrap_or_else(|| Err(none_found()))
}

pub fn none_found() -> anyhow::Error {
    anyhow!(
        "no NCCL: looked for {} in {}. Install it (`pip install nvidia-nccl-cu12`), or name it with --nccl-lib. \
         To run without it, add --backend host.",
        NAMES[0],
        Place::ALL.into_iter().map(Place::description).join(", ")
    )
}

fn open(file: &Path) -> Result<Api> {
    Api::open(file)
        .with_context(|| format!("cannot use {} (name another with --nccl-lib)", file.display()))
}

fn within(folder: &Path) -> Option<PathBuf> {
    let multiarch = format!("lib/{ARCH}-linux-gnu");
    let folders = ["lib", "lib64", "build/lib", &multiarch, "."];
    let mut files =
        itertools::iproduct!(folders, NAMES).map(|(sub, name)| folder.join(sub).join(name));
    files.find(|file| file.is_file())
}

/// Where Python looks for packages: the Python installed beside us, as by a wheel, then the active one.
fn python_paths() -> Vec<PathBuf> {
    let beside = std::env::current_exe().map(|program| program.with_file_name("python3"));
    let ask = |python: PathBuf| {
        let mut command = Command::new(python);
        command
            .args(["-c", "import sys; print(*sys.path, sep='\\n')"])
            .stdin(Stdio::null())
            .output()
            .ok()
    };
    let answers = beside.into_iter().chain(["python3".into()]).filter_map(ask);
    let lines = answers.flat_map(|answer| {
        String::from_utf8_lossy(&answer.stdout).lines().map(PathBuf::from).collect_vec()
    });
    lines.filter(|path| path.is_absolute()).collect()
}
