//! Each collective library that the search finds, which one wins, and what that one can do.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use backend::Vendor;
use backend::nccl::search::{self, Place};
use backend::nccl::{Api, Feature};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use system::threads::in_parallel;

use super::examination::Examination;
use super::{Probe, Request};

/// The name of the fact that all ranks must agree on.
pub const CHOSEN: &str = "library";

#[derive(Serialize, Deserialize)]
pub enum Lookup {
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
pub fn look(request: &Request, place: Option<Place>) -> Lookup {
    let named = || Some(search::find(request.vendor(), request.nccl_lib.as_deref()));
    let api = match place.map_or_else(named, |place| place.open(request.vendor())) {
        None => return Lookup::Nothing,
        Some(Err(error)) => return Lookup::Broken(format!("{error:#}")),
        Some(Ok(api)) => api,
    };
    let (mut has, mut lacks) = (Vec::new(), Vec::new());
    for (feature, name, _) in Feature::ALL {
        match feature {
            Feature::PeerPointers if request.vendor() != Vendor::Nvidia => {}
            _ if api.has(feature) => has.push(name.into()),
            _ => lacks.push(format!("{name}: from {}", api.first_release(feature))),
        }
    }
    if api.has_all_to_all_v() {
        has.push("its own alltoallv".into());
    }
    let title = format!("{} {}", api.flavour.name(), api.version_text());
    let cuda = cuda_built_for(&api);
    Lookup::Usable(Library { title, file: api.preloaded.unwrap_or(api.file), cuda, has, lacks })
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

pub fn examine(request: &Request) -> Examination {
    let named = request.nccl_lib.as_ref().map(|_| None);
    let places = named.into_iter().chain(Place::all(request.vendor()).map(Some)).collect_vec();
    let look_in = |&place| {
        let answer = Probe::Library(place).ask(request);
        Ok(answer.unwrap_or_else(|error| Lookup::Broken(format!("{error:#}"))))
    };
    let lookups = match in_parallel(&places, look_in) {
        Ok(lookups) => lookups,
        Err(error) => return Examination::of_failure(error),
    };
    let label = |index: usize| places[index].map_or("--nccl-lib".into(), Place::description);
    let winner = lookups.iter().position(|lookup| !matches!(lookup, Lookup::Nothing));

    let mut exam = Examination::default();
    match winner.map(|index| (index, &lookups[index])) {
        Some((_, Lookup::Usable(library))) => {
            exam.fact(CHOSEN, &library.title);
            exam.fact("library file", library.file.display());
            if let Some(cuda) = library.cuda {
                exam.fact("built for", format!("CUDA {cuda}"));
            }
            exam.library_cuda = library.cuda;
            for (name, features) in [("it has", &library.has), ("it lacks", &library.lacks)] {
                if !features.is_empty() {
                    exam.detailed(name, "", features.join("\n"));
                }
            }
        }
        Some((index, Lookup::Broken(why))) => {
            exam.fact(CHOSEN, "none that works");
            exam.problem(format!("the library from {}: {why}", label(index)));
        }
        _ => {
            exam.fact(CHOSEN, "none");
            exam.problem(search::none_found(request.vendor()));
        }
    }
    let mut lines = lookups.iter().enumerate().map(|(index, lookup)| {
        let found = match lookup {
            Lookup::Nothing => "nothing".into(),
            Lookup::Broken(_) if winner == Some(index) => "unusable".into(),
            Lookup::Broken(why) => format!("unusable: {why}"),
            Lookup::Usable(library) => format!("{}, {}", library.title, library.file.display()),
        };
        format!("{}: {found}{}", label(index), if winner == Some(index) { " (wins)" } else { "" })
    });
    exam.detailed("searched, in order", "", lines.join("\n"));
    exam
}

/// Within one major version of CUDA, any driver runs any build.
pub fn match_with_driver(exam: &mut Examination) {
    if let (Some(driver), Some(library)) = (exam.driver_cuda, exam.library_cuda)
        && library > driver
    {
        exam.problem(format!(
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
            let mut exam = Examination {
                driver_cuda: Some(driver),
                library_cuda: Some(library),
                ..Examination::default()
            };
            match_with_driver(&mut exam);
            assert_eq!(exam.troubles.len(), problems);
        }
    }
}
