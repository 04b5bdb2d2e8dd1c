//! Runs over the stand-in that go wrong.

use crate::launch::{self, Outcome};
use crate::stand_in::{StandIn, run};

const SMALL: &str = "-b 4K -e 4K -n 2";

#[test]
fn an_error_of_the_library_comes_with_its_words_and_a_remedy() {
    run(&format!("STAND_IN_FAULT=no-shm all_reduce_perf -g 2 {SMALL}"))
        .exits(1)
        .explains("(unhandled system error); its last error: no room for a segment in /dev/shm")
        .explains("--shm-size")
        .prints("Test failure");
}

#[test]
fn an_asynchronous_error_in_a_later_rank_ends_the_wait() {
    for layout in ["-g 3", "-t 3"] {
        run(&format!("STAND_IN_FAULT=async all_reduce_perf {layout} {SMALL}"))
            .exits(1)
            .explains("RCCL's operation failed (remote error)")
            .explains("NCCL_SOCKET_IFNAME");
    }
}

#[test]
fn a_library_that_was_made_non_blocking_is_not_timed() {
    run(&format!("STAND_IN_FAULT=non-blocking all_reduce_perf {SMALL}"))
        .exits(1)
        .explains("unset NCCL_COMM_BLOCKING");
}

#[test]
fn a_refused_op_is_skipped_inside_all_and_is_an_error_when_named() {
    let line = format!("STAND_IN_FAULT=no-prod all_reduce_perf -g 2 -t 2 {SMALL}");
    let skipping = run(&format!("{line} -o all"));
    let mut comments = skipping.passes(5).stdout.lines().filter(|line| line.starts_with('#'));
    assert!(comments.any(|line| line.contains("this build has no products")), "{skipping}");
    run(&format!("{line} -o prod")).exits(1).explains("this build has no products");
}

#[test]
fn too_few_gpus_or_none_is_an_error_with_a_remedy() {
    run("all_reduce_perf -g 5").exits(1).explains("need 5 GPUs, but only 4");
    run("STAND_IN_GPUS=0 all_reduce_perf").exits(1).explains("/dev/kfd").explains("--backend host");
}

#[test]
fn sizes_that_do_not_fit_are_left_out_and_the_output_says_so() {
    run("STAND_IN_MEMORY=1048576 all_reduce_perf -g 2 -b 64K -e 8M -f 2 -n 1")
        .passes(3)
        .prints("# Reducing maxBytes to ");
}

#[test]
fn asking_for_what_the_library_lacks_names_the_release_that_has_it() {
    StandIn::without(&["ncclCommRegister"])
        .run("STAND_IN_VERSION=21803 all_reduce_perf -R 1")
        .exits(1)
        .explains("RCCL 2.18.3 lacks registered buffers (-R 1), which came with RCCL 2.20");
    run("STAND_IN_VERSION=21212 all_reduce_perf").exits(1).explains("needs 2.13 or later");
}

#[test]
fn rccl_under_the_nccl_backend_is_told_its_own() {
    let stand_in = StandIn::new();
    let mut command = launch::command("all_reduce_perf --nccl-lib");
    Outcome::of(command.arg(stand_in.folder().join("lib/librccl.so.1")))
        .exits(1)
        .explains("it is RCCL, which needs --backend rccl");
}

#[test]
fn injected_faults_are_caught() {
    for kind in ["flip", "drop", "stale", "swap", "overrun"] {
        for program in ["all_reduce_perf -g 4", "alltoallv_perf -t 2 -g 2"] {
            run(&format!("{program} {SMALL} --seed 1 --inject {kind}@2")).exits(3).prints("FAILED");
        }
    }
}

#[test]
fn a_rank_that_hangs_is_named() {
    run(&format!("all_reduce_perf -t 3 {SMALL} -T 2 --inject hang@1"))
        .exits(5)
        .explains("rank 1 (host ");
}
