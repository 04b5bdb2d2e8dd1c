//! Runs of `--backend nccl` on several devices, where the stand-in aborts if one is used under
//! another's context.

use crate::launch::job;
use crate::stand_in::{StandIn, called, run_nccl};

const SIZES: &str = "-b 64 -e 4K -f 64 -n 2";
/// Of `busbw run` over [`SIZES`].
const ROWS: usize = 11 * 2;
const SMALL: &str = "-b 4K -e 4K -n 2";

#[test]
fn every_collective_runs_on_four_devices_and_is_checked_by_the_kernels() {
    let outcome = run_nccl(&format!("busbw run -g 4 {SIZES}"));
    outcome.passes(ROWS).prints("NCCL-2.32.3").prints("[0000:13:00] Stand-in GPU");
    for function in ["cuLaunchKernel", "ncclAlltoAll", "ncclGather", "ncclMemAlloc"] {
        assert!(called(&outcome, function), "{function}");
    }
}

#[test]
fn every_collective_runs_on_an_old_library() {
    let newer =
        ["ncclAlltoAll", "ncclGather", "ncclScatter", "ncclMemAlloc", "ncclCommInitRankConfig"];
    StandIn::nccl_without(&newer)
        .run(&format!("STAND_IN_VERSION=21304 NCCL_DEBUG=INFO busbw run -g 4 {SIZES}"))
        .passes(ROWS);
}

#[test]
fn ranks_may_lie_in_threads_and_processes_in_any_way() {
    let stand_in = StandIn::nccl();
    for (processes, layout) in [
        (1, "-t 4"),
        (1, "-t 2 -g 2"),
        (1, "-t 2 -g 2 -p 1"),
        (4, ""),
        (2, "-g 2"),
        (2, "-t 2 -p 1"),
    ] {
        let outcome = stand_in.run_job(processes, &format!("busbw run {layout} {SIZES}"));
        for bus in 10..14 {
            outcome.passes(ROWS).prints(&format!("[0000:{bus}:00]"));
        }
    }
}

#[test]
fn every_way_of_issuing_and_timing_keeps_the_data_right_in_one_process() {
    let stand_in = StandIn::nccl();
    for flags in ["-G 2", "-m 3", "-z 1", "-I 1", "-y 1", "-R 1", "-R 2", "-u 3", "-M 1"] {
        stand_in.run(&format!("busbw run -g 4 {flags} {SMALL}")).passes(11);
    }
}

#[test]
fn every_way_of_issuing_and_timing_keeps_the_data_right_across_processes() {
    let stand_in = StandIn::nccl();
    for flags in ["-G 2 -m 2 -R 1", "-z 2 -I 1 -R 2", "-y 1 -z 1"] {
        stand_in.run_job(2, &format!("busbw run -g 2 {flags} {SMALL}")).passes(11);
    }
}

#[test]
fn all_types_and_ops_are_right() {
    let line = "busbw run all_reduce reduce_scatter reduce -d all -o all -b 1K -e 1K -n 1 -w 0";
    StandIn::nccl().run_job(2, &format!("{line} -g 2")).passes(3 * 72);
}

#[test]
fn what_was_registered_is_released_before_the_communicator_and_its_buffers() {
    for (flag, function) in [("-R 1", "ncclCommDeregister"), ("-R 2", "ncclCommWindowDeregister")] {
        // One process tears down only for an observer, such as NCCL's log.
        let outcome =
            run_nccl(&format!("NCCL_DEBUG=INFO all_reduce_perf -g 4 -G 1 {flag} {SMALL}"));
        for function in [function, "ncclCommDestroy", "ncclMemFree"] {
            assert!(called(outcome.passes(1), function), "{function}");
        }
    }
}

#[test]
fn the_peer_kernels_are_given_every_ranks_buffers() {
    for kernel in [1, 2] {
        let line = format!("busbw run all_reduce alltoall -t 2 -g 2 -R 2 -D {kernel} {SIZES}");
        let outcome = run_nccl(&line);
        assert!(!called(outcome.passes(2 * 2), "ncclAllReduce"));
    }
    let apart = StandIn::nccl().run_job(2, &format!("all_reduce_perf -R 2 -D 1 {SMALL}"));
    apart.exits(1).explains("out of reach");
}

#[test]
fn a_process_that_sees_only_its_own_gpu_takes_it() {
    let lines = [3, 1].map(|gpu| format!("CUDA_VISIBLE_DEVICES={gpu} all_reduce_perf {SMALL}"));
    let outcome = job::finish(StandIn::nccl().start_each(&lines));
    outcome.passes(1).prints("[0000:13:00]").prints("[0000:11:00]");
}

#[test]
fn processes_share_a_gpu_only_when_asked() {
    let (stand_in, line) =
        (StandIn::nccl(), format!("CUDA_VISIBLE_DEVICES=2 all_reduce_perf {SMALL}"));
    stand_in.run_job(2, &line).exits(1).explains("--share-device");
    stand_in.run_job(2, &format!("{line} -g 2 --share-device")).passes(1);
}

#[test]
fn groups_of_processes_run_side_by_side() {
    let line = format!("NCCL_TESTS_SPLIT_MASK=0x1 all_reduce_perf {SMALL}");
    StandIn::nccl().run_job(4, &line).passes(1);
}

#[test]
fn a_result_records_its_method_and_the_settings_of_variables_and_files() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "NCCL_PROTO=LL\nNCCL_ALGO=Ring\n").unwrap();
    let variables = format!("NCCL_ALGO=Tree NCCL_CONF_FILE={}", file.path().display());
    run_nccl(&format!("{variables} all_reduce_perf -g 2 -R 2 -D 2 -x 1 -a 3 -G 2 {SMALL}"))
        .prints("# Run method: t=1 g=2 n=2 m=1 a=3 z=0 G=2 I=0 u=0 y=0 R=2 x=1 D=2 V=16 H=0\n")
        .prints("NCCL_ALGO=Tree ")
        .prints(" NCCL_PROTO=LL");
}

#[test]
fn rccl_runs_across_processes_too() {
    StandIn::new().run_job(2, &format!("busbw run -g 2 {SIZES}")).passes(ROWS);
}

#[test]
fn injected_faults_are_caught_by_the_kernels() {
    let stand_in = StandIn::nccl();
    for kind in ["flip", "drop", "stale", "swap", "overrun"] {
        for (processes, program) in [(1, "all_reduce_perf -g 4"), (2, "alltoall_perf -g 2")] {
            let line = format!("{program} {SMALL} --seed 1 --inject {kind}@3");
            stand_in.run_job(processes, &line).exits(3).prints("FAILED");
        }
    }
}

#[test]
fn one_wrong_byte_from_the_library_is_counted_in_any_process() {
    let stand_in = StandIn::nccl();
    for (processes, layout) in [(1, "-g 4"), (1, "-g 4 -G 2"), (4, "")] {
        let line = format!("STAND_IN_FAULT=corrupt all_reduce_perf -d int32 {layout} {SMALL}");
        let outcome = stand_in.run_job(processes, &line);
        assert_eq!(outcome.exits(3).rows()[0][8], "1", "{outcome}");
    }
}

#[test]
fn an_asynchronous_error_in_one_process_ends_them_all() {
    let line = format!("STAND_IN_FAULT=async all_reduce_perf {SMALL}");
    StandIn::nccl().run_job(3, &line).exits(1).explains("(remote error)");
}

#[test]
fn the_doctor_describes_the_devices() {
    run_nccl("busbw doctor").exits(0).prints("CUDA 13.0").prints("4 x Stand-in GPU (sm_90, 1 GiB)");
}
