//! Finding the library.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::api::Api;
use crate::backend::gpu::{Vendor, rocm_folder};

/// A vendor's library, as it is installed.
struct Quarry {
    title: &'static str,
    files: [&'static str; 2],
    python_package: &'static str,
    installing: &'static str,
}

fn quarry(vendor: Vendor) -> Quarry {
    match vendor {
        Vendor::Nvidia => Quarry {
            title: "NCCL",
            files: ["libnccl.so.2", "libnccl.so"],
            python_package: "nvidia/nccl",
            installing: "`pip install nvidia-nccl-cu12`",
        },
        Vendor::Amd => Quarry {
            title: "RCCL",
            files: ["librccl.so.1", "librccl.so"],
            python_package: "torch",
            installing: "ROCm's package `rccl`",
        },
    }
}

/// A place to look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Home,
    Loader,
    Rocm,
    Python,
}

impl Place {
    /// In order of preference.
    pub fn all(vendor: Vendor) -> impl Iterator<Item = Self> {
        let places = [Self::Home, Self::Loader, Self::Rocm, Self::Python];
        places.into_iter().filter(move |&place| place != Self::Rocm || vendor == Vendor::Amd)
    }

    pub fn description(self) -> String {
        match (self, std::env::var("NCCL_HOME")) {
            (Self::Home, Ok(home)) => format!("NCCL_HOME ({home})"),
            (Self::Home, Err(_)) => "NCCL_HOME (not set)".into(),
            (Self::Loader, _) => "the loader's path".into(),
            (Self::Rocm, _) => format!("ROCM_PATH ({})", rocm_folder().display()),
            (Self::Python, _) => "the active Python environment".into(),
        }
    }

    /// `None` if no library is there. One that is there and broken is an error, not a reason to go on.
    pub fn open(self, vendor: Vendor) -> Option<Result<Api>> {
        let file = match self {
            Self::Home => {
                let home = std::env::var_os("NCCL_HOME").filter(|home| !home.is_empty())?;
                within(vendor, Path::new(&home))?
            }
            Self::Rocm => within(vendor, &rocm_folder())?,
            Self::Python => {
                let package = quarry(vendor).python_package;
                python_paths().iter().find_map(|path| within(vendor, &path.join(package)))?
            }
            Self::Loader => {
                let is_absent = |name: &str, error: &anyhow::Error| {
                    format!("{error:#}").contains(&format!("{name}: cannot open"))
                };
                let names = quarry(vendor).files.into_iter();
                let mut attempts = names.map(|name| (name, open(vendor, Path::new(name))));
                return attempts
                    .find(|(name, api)| !api.as_ref().is_err_and(|error| is_absent(name, error)))
                    .map(|(_, api)| api);
            }
        };
        Some(open(vendor, &file))
    }
}

pub fn find(vendor: Vendor, named: Option<&Path>) -> Result<Api> {
    let Some(path) = named else {
        let found = Place::all(vendor).find_map(|place| place.open(vendor));
        return found.unwrap_or_else(|| Err(none_found(vendor)));
    };
    let file = if path.is_file() { Some(std::path::absolute(path)?) } else { within(vendor, path) };
    let file = file.with_context(|| {
        format!(
            "--nccl-lib {} is neither a library nor a folder that holds {}",
            path.display(),
            quarry(vendor).files[0]
        )
    })?;
    open(vendor, &file)
}

pub fn none_found(vendor: Vendor) -> anyhow::Error {
    let Quarry { title, files: [file, _], installing, .. } = quarry(vendor);
    anyhow!(
        "no {title}: looked for {file} in {}. Install it ({installing}), or name it with --nccl-lib. \
         To run without it, add --backend host.",
        Place::all(vendor).map(Place::description).join(", ")
    )
}

fn open(vendor: Vendor, file: &Path) -> Result<Api> {
    let checked = Api::open(file).and_then(|api| {
        let (name, backend) =
            (api.flavour.name(), quarry(api.flavour.vendor()).title.to_lowercase());
        ensure!(api.flavour.vendor() == vendor, "it is {name}, which needs --backend {backend}");
        Ok(api)
    });
    checked.with_context(|| format!("cannot use {} (name another with --nccl-lib)", file.display()))
}

fn within(vendor: Vendor, folder: &Path) -> Option<PathBuf> {
    let multiarch = format!("lib/{ARCH}-linux-gnu");
    let folders = ["lib", "lib64", "build/lib", &multiarch, "."];
    let places = itertools::iproduct!(folders, quarry(vendor).files);
    places.map(|(sub, name)| folder.join(sub).join(name)).find(|file| file.is_file())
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
