//! How a job measures, as its results record it.

use std::path::{Path, PathBuf};

use backend::Implementation;
use collectives::Traffic;
use itertools::Itertools;
use records::setup::assignments;

use super::{BackendKind, Config};

impl Config {
    /// Every flag that changes what a time means, by its letter if it has one.
    pub fn method_in_words(&self) -> String {
        let Self { method, layout, comm, .. } = self;
        let (kernel, blocks, contexts) = match comm.implementation {
            Implementation::Library => (0, None, 0),
            Implementation::PeerKernels { is_vectorised, blocks, .. } => {
                (1 + u32::from(is_vectorised), Some(blocks), 0)
            }
            Implementation::HostRma { contexts } => (0, None, contexts),
        };
        let mut flags = Vec::new();
        let mut add =
            |flag: &'static str, value: &dyn ToString| flags.push((flag, value.to_string()));
        add("t", &layout.threads);
        add("g", &layout.per_thread);
        add("n", &method.iterations);
        add("m", &method.aggregated);
        add("a", &(method.average as u32));
        add("z", &(method.blocking as u32));
        add("G", &method.graph_launches);
        add("I", &u32::from(method.per_iteration));
        add("u", &method.unalign);
        if let Some(gpu) = &self.gpu {
            add("y", &u32::from(gpu.null_stream));
            add("R", &(comm.registration as u32));
            add("x", &comm.cta_policy.map_or("unset".into(), |it| (it as u32).to_string()));
            add("D", &kernel);
            blocks.iter().for_each(|blocks| add("V", blocks));
            add("H", &contexts);
            if self.backend == BackendKind::Rccl {
                add("memory_type", &format!("{:?}", gpu.memory_type).to_lowercase());
                let mask = format!("{:x}", gpu.compute_units.iter().format(","));
                add("cumask", &if mask.is_empty() { "unset" } else { &mask });
            }
        }
        if self.variables.is_split() {
            add("split", &format!("{:?}", self.variables.split).to_lowercase());
        }
        if self.selection.collectives().iter().any(|it| it.has_traffic()) {
            add("traffic", &traffic_in_words(&self.variables.traffic));
        }
        assignments(flags)
    }
}

pub fn traffic_in_words(traffic: &Traffic) -> String {
    match traffic {
        Traffic::Spread(spread) => format!("spread({spread})"),
        Traffic::Matrix(matrix) => format!("matrix({:x})", system::digest(matrix)),
    }
}

/// A library's settings that the environment lacks come from these. The first to have one wins.
pub fn configuration_files(backend: BackendKind) -> Vec<PathBuf> {
    let name = format!("{}.conf", backend.name());
    let own = std::env::var_os("NCCL_CONF_FILE").map(PathBuf::from);
    let own = own.or_else(|| Some(std::env::home_dir()?.join(format!(".{name}"))));
    let files = own.into_iter().chain([Path::new("/etc").join(name)]);
    files.filter(|file| backend.uses_gpus() && file.is_file()).collect()
}

pub fn variables_in(file: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

pub fn settings(backend: BackendKind) -> String {
    let from_files = configuration_files(backend).into_iter().flat_map(|file| variables_in(&file));
    records::tuning::settings(backend.name(), system::environment().into_iter().chain(from_files))
}
