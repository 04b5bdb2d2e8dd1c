//! Real releases of NCCL, which load without a GPU. `scripts/fetch-nccl-releases` installs them.

use std::path::PathBuf;

use crate::launch::{self, Outcome};

const RELEASES: [&str; 4] = ["2.13.4", "2.18.3", "2.27.7", "2.32.7"];

/// Where pip installed the wheel.
fn site(release: &str) -> PathBuf {
    let folder = std::env::var_os("BUSBW_NCCL_RELEASES").expect("BUSBW_NCCL_RELEASES is not set");
    std::path::absolute(folder).unwrap().join(release)
}

fn home(release: &str) -> PathBuf {
    site(release).join("nvidia/nccl")
}

fn run_with(release: &str, line: &str) -> Outcome {
    Outcome::of(launch::command(line).arg("--nccl-lib").arg(home(release)))
}

/// The lines that the doctor prints beside and under a name.
fn listed<'a>(outcome: &'a Outcome, name: &str) -> Vec<&'a str> {
    let mut lines = outcome.stdout.lines().skip_while(|line| !line.starts_with(name));
    let first = lines.next().map(|line| &line[name.len()..]);
    first.into_iter().chain(lines.take_while(|line| line.starts_with(' '))).map(str::trim).collect()
}

#[test]
#[ignore = "needs BUSBW_NCCL_RELEASES"]
fn each_release_is_found_to_support_what_it_does() {
    let features = [
        "communicator settings",
        "ncclMemAlloc",
        "registered buffers (-R 1)",
        "fp8",
        "symmetric windows (-R 2)",
        "CTA policies (-x)",
        "the zero CTA policy (-x 2)",
        "its own alltoall",
        "its own gather and scatter",
        "peer pointers (-D)",
        "host RMA (-H)",
        "ranks of one process sharing a GPU",
        "several RMA contexts (-H 2)",
    ];
    for (release, (supported, cuda)) in
        RELEASES.into_iter().zip([(0, 11), (1, 12), (6, 12), (13, 12)])
    {
        let outcome = run_with(release, "busbw doctor");
        assert_eq!(listed(&outcome, "library "), [format!("NCCL {release}")]);
        assert_eq!(listed(&outcome, "built for"), [format!("CUDA {cuda}")]);
        assert_eq!(listed(&outcome, "it has"), features[..supported], "{outcome}");
        assert_eq!(listed(&outcome, "it lacks").len(), features.len() - supported);
    }
}

#[test]
#[ignore = "needs BUSBW_NCCL_RELEASES"]
fn asking_for_what_a_release_lacks_names_the_one_that_has_it() {
    for (flags, first_with_it, minor) in
        [("-R 1", 2, 19), ("-R 2", 2, 27), ("-x 1", 2, 27), ("-x 2", 3, 28), ("-R 2 -D 1", 3, 29)]
    {
        for (index, release) in RELEASES.into_iter().enumerate() {
            let outcome = run_with(release, &format!("all_reduce_perf -b 8 -e 8 {flags}"));
            if index < first_with_it {
                outcome.exits(1).explains(&format!("NCCL {release} lacks"));
                outcome.explains(&format!("which came with NCCL 2.{minor};"));
            } else {
                assert!(!outcome.stderr.contains("NCCL"), "{outcome}");
            }
        }
    }
}

#[test]
#[ignore = "needs BUSBW_NCCL_RELEASES"]
fn the_flag_wins_over_the_loaders_path_then_nccl_home_then_python() {
    let [named, on_path, in_home, in_python] = ["2.32.7", "2.27.7", "2.18.3", "2.13.4"];
    for (left_out, winner) in [named, on_path, in_home, in_python].into_iter().enumerate() {
        let run = |line| {
            let mut command = launch::command(line);
            command.env_remove("NCCL_HOME").env("PYTHONPATH", site(in_python));
            if left_out < 3 {
                command.env("NCCL_HOME", home(in_home));
            }
            if left_out < 2 {
                command.env("LD_LIBRARY_PATH", home(on_path).join("lib"));
            }
            if left_out < 1 {
                command.arg("--nccl-lib").arg(home(named));
            }
            Outcome::of(&mut command)
        };
        let doctor = run("busbw doctor");
        let searched = listed(&doctor, "searched, in order");
        let found: Vec<_> = searched.iter().filter(|line| !line.ends_with("nothing")).collect();
        assert!(found[0].ends_with("(wins)"), "{doctor}");
        assert_eq!(found.len(), 4 - left_out, "{doctor}");
        for (line, release) in found.iter().zip(&[named, on_path, in_home, in_python][left_out..]) {
            assert!(line.contains(&format!(": NCCL {release}, ")), "{doctor}");
        }
        // Only the newest has all that this needs, and the others say who they are.
        let benchmark = run("all_reduce_perf -b 8 -e 8 -x 2");
        assert_eq!(benchmark.stderr.contains(&format!("NCCL {winner} lacks")), left_out > 0);
        assert_eq!(benchmark.stderr.contains("lacks"), left_out > 0, "{benchmark}");
    }
}
