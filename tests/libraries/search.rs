//! Which library is measured when there are several.

use std::os::unix::fs::symlink;

use crate::launch::Outcome;
use crate::stand_in::{StandIn, called};

const LINE: &str = "all_reduce_perf -g 2 -b 4K -e 4K -n 2";

/// In order of preference.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Flag,
    Preload,
    LoaderPath,
    Home,
}

/// Puts another copy of the library in each place, and expects the first to be measured.
#[track_caller]
fn measures_the_first_of(places: &[Place]) {
    let copies: Vec<_> = places.iter().map(|_| StandIn::nccl()).collect();
    // Only the copy that is also the driver can run.
    let driver = tempfile::tempdir().unwrap();
    symlink(copies[0].library(), driver.path().join("libcuda.so.1")).unwrap();
    let mut loader_path = vec![driver.path().to_owned()];
    let mut command = copies[0].command(LINE);
    for (place, copy) in places.iter().zip(&copies) {
        match place {
            Place::Flag => _ = command.arg("--nccl-lib").arg(copy.library()),
            Place::Preload => _ = command.env("LD_PRELOAD", copy.library()),
            Place::LoaderPath => loader_path.push(copy.lib()),
            Place::Home => _ = command.env("NCCL_HOME", copy.folder()),
        }
    }
    command.env("LD_LIBRARY_PATH", std::env::join_paths(loader_path).unwrap());
    let file = copies[0].library().canonicalize().unwrap();
    let note = if places[0] == Place::Preload { " (preloaded)" } else { "" };
    let line = format!("# Library file: {}{note}\n", file.display());
    Outcome::of(&mut command).prints(&line).passes(1);
}

#[test]
fn the_flag_wins_over_everything() {
    measures_the_first_of(&[Place::Flag, Place::Preload, Place::LoaderPath, Place::Home]);
}

#[test]
fn a_preloaded_library_comes_next_and_is_called_so() {
    measures_the_first_of(&[Place::Preload, Place::LoaderPath, Place::Home]);
}

#[test]
fn the_loaders_path_wins_over_nccl_home() {
    measures_the_first_of(&[Place::LoaderPath, Place::Home]);
}

#[test]
fn nccl_home_is_used_when_nothing_comes_before_it() {
    measures_the_first_of(&[Place::Home]);
}

#[test]
fn a_toolkits_stub_of_the_driver_is_not_loaded() {
    let stand_in = StandIn::nccl();
    let [driver, stub] = ["libcuda.so.1", "libcuda.so"].map(|name| stand_in.lib().join(name));
    std::fs::rename(driver, stub).unwrap();
    let outcome = stand_in.run(LINE);
    assert!(outcome.code != Some(0) && !called(&outcome, "cuInit"), "{outcome}");
}
