//! Each collective library that the search finds, which one wins, and what that one can do.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::report::Report;
use super::{Probe, Request};
use crate::backend::gpu::Vendor;
use crate::backend::nccl::api::Api;
use crate::backend::nccl::features::Feature;
use crate::backend::nccl::search::{self, Place};
use crate::threads::in_parallel;

/// The name of the fact that all ranks must agree on.
pub const CHOSEN: &str = "library";

#[derive(Serialize, Deserialize)]
pub enum Sighting {
    Nothing,
    Broken(String),
    Usable(Library),
}

#[derive(Serialize, Deserialize)]
pub struct Library {
    title: String,
    file: PathBuf,
    cuda: Option<i32>,
    has: Vec<String>,
    lacks: Vec<String>,
}

/// Loads what is in one place into this process.
pub fn look(request: &Request, place: Option<Place>) -> Sighting {
    let named = || Some(search::find(request.vendor(), request.nccl_lib.as_deref()));
    let api = match place.map_or_else(named, |place| place.open(request.vendor())) {
        None => return Sighting::Nothing,
        Some(Err(error)) => return Sighting::Broken(format!("{error:#}")),
        Some(Ok(api)) => api,
    };
    let is_of_use =
        |feature| feature != Feature::PeerPointers || request.vendor() == Vendor::Nvidia;
    let features = Feature::ALL.into_iter().filter(|&(feature, ..)| is_of_use(feature));
    let (has, lacks): (Vec<_>, Vec<_>) = features.partition(|&(feature, ..)| api.has(feature));
    Sighting::Usable(Library {
        title: format!("{} {}", api.flavour.name(), api.version_text()),
        cuda: cuda_built_for(&api),
        has: has
            .into_iter()
            .map(|(_, name, _)| name)
            .chain(api.has_all_to_all_v().then_some("its own alltoallv"))
            .map(String::from)
            .collect(),
        lacks: lacks
            .into_iter()
            .map(|(feature, name, _)| format!("{name}: from {}", api.first_release(feature)))
            .collect(),
        file: api.file,
    })
}

/// No call tells it, but the library's banner does, and that comes before the bulk of its kernels.
fn cuda_built_for(api: &Api) -> Option<i32> {
    const SEARCHED_BYTES: u64 = 32 << 20;
    let mut start = Vec::new();
    File::open(&api.file).ok()?.take(SEARCHED_BYTES).read_to_end(&mut start).ok()?;
    let banner = format!("{}+cuda", api.version_text());
    let after = &start[memchr::memmem::find(&start, banner.as_bytes())? + banner.len()..];
    str::from_utf8(after.split(|&byte| byte == b'.').next()?).ok()?.parse().ok()
}

pub fn examine(request: &Request) -> Report {
    let named = request.nccl_lib.as_ref().map(|_| None);
    let places = named.into_iter().chain(Place::all(request.vendor()).map(Some)).collect_vec();
    let sight = |&place| {
        let answer = Probe::Library(place).ask(request);
        Ok(answer.unwrap_or_else(|error| Sighting::Broken(format!("{error:#}"))))
    };
    let sightings = in_parallel(&places, sight).expect("errors are sightings");
    let label = |index: usize| places[index].map_or("--nccl-lib".into(), Place::description);
    let winner = sightings.iter().position(|sighting| !matches!(sighting, Sighting::Nothing));

    let mut report = Report::default();
    match winner.map(|index| (index, &sightings[index])) {
        Some((_, Sighting::Usable(library))) => {
            report.fact(CHOSEN, &library.title);
            report.fact("library file", library.file.display());
            if let Some(cuda) = library.cuda {
                report.fact("built for", format!("CUDA {cuda}"));
            }
            report.library_cuda = library.cuda;
            for (name, features) in [("it has", &library.has), ("it lacks", &library.lacks)] {
                if !features.is_empty() {
                    report.detailed(name, "", features.join("\n"));
                }
            }
        }
        Some((index, Sighting::Broken(why))) => {
            report.fact(CHOSEN, "none that works");
            report.problem(format!("the library from {}: {why}", label(index)));
        }
        _ => {
            report.fact(CHOSEN, "none");
            report.problem(search::none_found(request.vendor()));
        }
    }
    let mut lines = sightings.iter().enumerate().map(|(index, sighting)| {
        let found = match sighting {
            Sighting::Nothing => "nothing".into(),
            Sighting::Broken(_) if winner == Some(index) => "unusable".into(),
            Sighting::Broken(why) => format!("unusable: {why}"),
            Sighting::Usable(library) => format!("{}, {}", library.title, library.file.display()),
        };
        format!("{}: {found}{}", label(index), if winner == Some(index) { " (wins)" } else { "" })
    });
    report.detailed("searched, in order", "", lines.join("\n"));
    report
}

/// Within one major version of CUDA, any driver runs any build.
pub fn match_with_driver(report: &mut Report) {
    if let (Some(driver), Some(library)) = (report.driver_cuda, report.library_cuda)
        && library > driver
    {
        report.problem(format!(
            "the library was built for CUDA {library}, and the driver runs only CUDA {driver}; \
             update the driver, or `pip install nvidia-nccl-cu{driver}` and name that with --nccl-lib"
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_for_a_newer_cuda_than_the_drivers_is_a_problem() {
        for (driver, library, problems) in [(12, 13, 1), (12, 12, 0), (13, 12, 0)] {
            let mut report = Report {
                driver_cuda: Some(driver),
                library_cuda: Some(library),
                ..Report::default()
            };
            match_with_driver(&mut report);
            assert_eq!(report.troubles.len(), problems);
        }
    }
}
