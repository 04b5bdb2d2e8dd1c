//! Failures with the real library.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::launch::{Outcome, command, mpirun, run};

const ONE_SIZE: &str = "all_reduce_perf --share-device -b 1M -e 1M -n 2";

#[test]
#[ignore = "needs a GPU"]
fn wrong_data_is_named_with_its_rank() {
    for (kind, words) in [
        ("flip", "rank 2 (host"),
        ("drop", "the contribution of rank 2 is missing"),
        ("overrun", "out of bounds"),
        ("stale", "the previous check's data"),
    ] {
        run(&format!("{ONE_SIZE} -g 4 --inject {kind}@2"))
            .exits(3)
            .explains(words)
            .prints("Test failure");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_hang_ends_and_names_the_rank_that_did_not_arrive() {
    let outcome = Outcome::of(&mut mpirun(3, &format!("{ONE_SIZE} -T 15 --inject hang@1")));
    outcome.exits(5).explains("s: rank 1 (host").explains("did not arrive");
}

#[test]
#[ignore = "needs a GPU"]
fn a_killed_rank_ends_the_others_and_is_named() {
    let start = |rank| {
        let mut process =
            command(&format!("RANK={rank} WORLD_SIZE=3 BUSBW_JOB=killed {ONE_SIZE} -N 0"));
        process.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let [mut first, second, mut victim] = [0, 1, 2].map(start);
    let mut table = BufReader::new(first.stdout.take().unwrap()).lines();
    assert!(table.any(|line| line.unwrap().starts_with(' ')), "no row came");
    victim.kill().unwrap();
    victim.wait().unwrap();
    for survivor in [first, second] {
        Outcome::from_output(survivor.wait_with_output().unwrap(), "a survivor".into())
            .exits(1)
            .explains("rank 2 (host");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn too_few_gpus_and_too_little_memory_are_errors() {
    run("CUDA_VISIBLE_DEVICES=0 all_reduce_perf -g 2").exits(1).explains("need 2 GPUs, but only 1");
    run("CUDA_VISIBLE_DEVICES=-1 all_reduce_perf").exits(1).explains("--backend host");
    run("all_reduce_perf -b 100T -e 100T").exits(1).explains("lower -b");
}

#[test]
#[ignore = "needs a GPU"]
fn a_library_error_comes_with_its_remedy() {
    run("NCCL_SOCKET_IFNAME==nowhere all_reduce_perf").exits(1).explains("set NCCL_SOCKET_IFNAME");
}

#[test]
#[ignore = "needs a GPU"]
fn a_scan_finds_the_rank_that_corrupts() {
    let scan = run("busbw scan --unit rank -g 4 --share-device -b 4M --inject flip@2");
    scan.exits(3).prints("WRONG rank 2");
}
