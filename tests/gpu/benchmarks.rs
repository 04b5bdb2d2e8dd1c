//! Healthy runs. The ranks share GPUs, so one card is enough.

use crate::launch::{Outcome, mpirun, run};

const THREE_SIZES: &str = "--share-device -T 120 -b 1000 -e 4M -f 64 -n 2";

fn every_binary(launch: impl Fn(&str) -> Outcome) {
    for collective in collectives::ALL {
        launch(&format!("{}_perf {THREE_SIZES}", collective.name())).passes(3);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_collective_passes_in_four_processes() {
    every_binary(|line| Outcome::of(&mut mpirun(4, line)));
}

#[test]
#[ignore = "needs a GPU"]
fn every_collective_passes_with_eight_ranks_in_one_thread() {
    every_binary(|line| run(&format!("{line} -g 8")));
}

#[test]
#[ignore = "needs a GPU"]
fn every_type_and_op_passes_at_three_and_eight_ranks() {
    for ranks in [3, 8] {
        let line =
            format!("busbw run all_reduce reduce_scatter reduce {THREE_SIZES} -d all -o all");
        run(&format!("{line} -g {ranks}")).passes(3 * 72 * 3);
    }
    Outcome::of(&mut mpirun(3, "all_reduce_perf --share-device -b 1M -e 1M -n 1 -d all -o all"))
        .passes(72);
}

#[test]
#[ignore = "needs a GPU"]
fn one_rank_reaches_eight_gibibytes() {
    run("all_reduce_perf -b 8 -e 8G -f 2").passes(31);
    run("all_reduce_perf -b 8G -e 8G -d int8 -n 1").passes(1);
}

#[test]
#[ignore = "needs a GPU"]
fn a_pair_that_the_library_refuses_is_skipped_inside_all() {
    let outcome = run("all_reduce_perf -b 1K -e 1K -d all -o all");
    let skipped = outcome.stdout.matches("# Skipped").count();
    outcome.passes(72 - skipped);
    assert!(skipped <= 4, "{outcome}");
}

fn with_each(programs: &str, rows: usize, flag_sets: &[&str]) {
    for flags in flag_sets {
        run(&format!("busbw run {programs} {THREE_SIZES} {flags}")).passes(rows);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_way_of_timing_passes() {
    let flag_sets = [
        "-t 2 -g 2 -p 1 -z 1 -a 0 -w 3",
        "-t 2 -g 2 -G 2 -m 2 -c 2",
        "-g 2 -z 2 -m 3 -a 2 -C 1 -S 1 -u 3",
        "-t 2 -z 3 -I 1 -K 1 -a 3 --per-rank",
        "-g 2 -I 1 -M 1 -x 1",
    ];
    with_each("", 3 * collectives::ALL.len(), &flag_sets);
    with_each("all_reduce", 3, &["-y 1"]);
}

#[test]
#[ignore = "needs a GPU"]
fn registered_buffers_and_windows_pass() {
    with_each("", 3 * collectives::ALL.len(), &["-g 2 -R 1", "-g 4 -R 2", "-t 2 -p 1 -R 2 -x 2"]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_peer_memory_kernels_pass_for_every_type() {
    let flag_sets = ["-D 1 -g 3", "-D 2 -g 8 -V 8", "-D 2 -t 2 -u 1 -G 2"]
        .map(|flags| format!("-R 2 -d all {flags}"));
    with_each("all_reduce alltoall", 2 * 12 * 3, &flag_sets.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs a GPU"]
fn every_communicator_is_destroyed_when_something_records_that() {
    for flags in ["-g 4 -R 1", "-t 2 -g 2 -R 2 -G 1", "-g 4 -R 2 -D 2"] {
        let outcome = run(&format!(
            "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,DESTROY all_reduce_perf {THREE_SIZES} {flags}"
        ));
        outcome.passes(3);
        assert_eq!(outcome.stdout.matches("Destroy COMPLETE").count(), 4, "{outcome}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn split_groups_run_side_by_side() {
    let outcome = Outcome::of(&mut mpirun(
        4,
        &format!("NCCL_TESTS_SPLIT=MOD2 all_gather_perf {THREE_SIZES}"),
    ));
    outcome.passes(3).prints("Rank  3 Group  1");
    assert_eq!(outcome.rows()[0][..2], ["992", "124"]);
}

#[test]
#[ignore = "needs a GPU"]
fn collectives_of_puts_pass() {
    let programs = "sendrecv alltoall all_gather broadcast gather scatter";
    with_each(programs, 6 * 3, &["-R 2 -H 1 -t 2", "-R 2 -H 2 -t 4", "-R 2 -H 1 -g 2"]);
}

#[test]
#[ignore = "needs a GPU"]
fn communicators_are_made_split_shrunk_and_grown() {
    for test in ["init", "split", "shrink", "grow"] {
        let line = format!("comm_ops_perf {test} --share-device -i 1 -w 0 -s fixed");
        Outcome::of(&mut mpirun(4, &line)).exits(0).prints("SUMMARY: Comm size    4,");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_doctor_finds_that_this_machine_can_run() {
    run("busbw doctor").exits(0).prints("can run --backend nccl");
}
