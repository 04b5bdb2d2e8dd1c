//! `busbw doctor`.

use std::process::{Command, Stdio};

use crate::launch::{self, Outcome};
use crate::stand_in::{StandIn, run};

#[test]
fn a_healthy_machine_is_described_and_passes() {
    let outcome = run("STAND_IN_VERSION=22105 busbw doctor");
    for text in [
        "HIP 6.4",
        "4 x Stand-in GPU (gfx942, 1 GiB)",
        "between all pairs",
        "--nccl-lib: RCCL 2.21.5",
        "its own alltoallv",
        "symmetric windows (-R 2): from RCCL 2.27",
        "shared memory",
        "locked memory",
        "interface lo",
        "This machine can run --backend rccl.",
    ] {
        outcome.exits(0).prints(text);
    }
}

#[test]
fn what_only_costs_speed_is_a_warning() {
    run("STAND_IN_FAULT=no-peers NCCL_P2P_DISABLE=1 busbw doctor")
        .exits(0)
        .prints("between 3 of 6 pairs")
        .prints("Warning: GPUs 0 and 3 cannot reach")
        .prints("Warning: NCCL_P2P_DISABLE");
}

#[test]
fn each_problem_comes_with_its_fix() {
    for (setting, fix) in [
        ("STAND_IN_GPUS=0", "/dev/kfd"),
        ("STAND_IN_VERSION=21212", "name another with --nccl-lib"),
        ("NCCL_SOCKET_IFNAME=absent0", "unset it, or choose from"),
        ("NCCL_COMM_BLOCKING=0", "cannot be timed; unset it"),
        ("WORLD_SIZE=4", "set both"),
        ("STAND_IN_FAULT=crash", "the GPU driver crashed"),
    ] {
        run(&format!("{setting} busbw doctor")).exits(1).prints(fix).prints("cannot run");
    }
}

#[test]
fn a_driver_that_hangs_costs_only_its_own_answer() {
    run("STAND_IN_FAULT=hang busbw doctor -T 3")
        .exits(1)
        .prints("Problem: the GPU driver gave no answer in 3 s")
        .prints("RCCL 2.27.7");
}

#[test]
fn settings_are_shown_with_their_source_and_secrets_are_not() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# NCCL_DEBUG=INFO\nNCCL_ALGO=Tree\nNCCL_PROTO=LL\nNCCL_KEY=hunter2\n")
        .unwrap();
    let stand_in = StandIn::new();
    let mut command =
        stand_in.command("NCCL_ALGO=Ring NCCL_TOKEN=hunter2 OTHER=hunter2 busbw doctor");
    let outcome = Outcome::of(command.env("NCCL_CONF_FILE", file.path()));
    outcome.exits(0).prints(" Ring\n").prints(" LL (from ");
    for hidden in ["hunter2", "Tree", "NCCL_DEBUG"] {
        assert!(!outcome.stdout.contains(hidden) && !outcome.stderr.contains(hidden), "{outcome}");
    }
}

#[test]
fn the_host_backend_needs_no_gpu_and_takes_no_library() {
    launch::run("busbw doctor --backend host").exits(0).prints("can run --backend host");
    launch::run("busbw doctor --backend host --nccl-lib x").exits(2);
    launch::run("busbw doctor --nccl-lib /absent")
        .exits(1)
        .prints("neither a library nor a folder");
}

/// Each process's outcome, with these variables for each.
fn job(settings: &[&str]) -> Vec<Outcome> {
    let stand_in = StandIn::new();
    let start = |(rank, setting)| {
        let size = settings.len();
        let mut command: Command =
            stand_in.command(&format!("RANK={rank} WORLD_SIZE={size} {setting} busbw doctor"));
        command.env("BUSBW_JOB", stand_in.folder()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    };
    let children: Vec<_> = settings.iter().enumerate().map(start).collect();
    let outputs = children.into_iter().map(|child| child.wait_with_output().unwrap());
    outputs.map(|output| Outcome::from_output(output, format!("{settings:?}"))).collect()
}

#[test]
fn ranks_that_differ_only_in_their_own_gpus_are_alike() {
    let outcomes = job(&["HIP_VISIBLE_DEVICES=0", "HIP_VISIBLE_DEVICES=1"]);
    outcomes[0].exits(0).prints("The 2 ranks on 1 host are alike.");
    assert!(!outcomes[0].stdout.contains("more ranks than GPUs"));
    assert_eq!(outcomes[1].exits(0).stdout, "");
}

#[test]
fn more_ranks_than_gpus_is_a_warning() {
    job(&["STAND_IN_GPUS=1"; 2])[0].exits(0).prints("Warning: there are more ranks than GPUs");
}

#[test]
fn one_ranks_problem_fails_every_rank_and_is_named() {
    let outcomes = job(&["", "STAND_IN_VERSION=22105", "STAND_IN_GPUS=0"]);
    outcomes[0]
        .prints("RCCL 2.21.5: rank 1 (")
        .prints("Problem: the ranks' libraries differ")
        .prints("Problem on rank 2 (");
    outcomes.iter().for_each(|outcome| _ = outcome.exits(1));
}

#[test]
fn a_rank_that_never_comes_is_named_after_the_first_ranks_own_report() {
    let job = std::process::id();
    launch::run(&format!(
        "RANK=0 WORLD_SIZE=2 BUSBW_JOB=doctor{job} busbw doctor --backend host -T 1"
    ))
    .exits(5)
    .prints("started by")
    .explains("rank 1 of 2 did not join");
}
