//! Healthy runs of `--backend rccl`, which share all but the device layer with `nccl`.

use crate::launch::{self, Outcome};
use crate::stand_in::{StandIn, called, run};

const OPTIONAL: [&str; 7] = [
    "ncclAllToAll",
    "ncclAllToAllv",
    "ncclGather",
    "ncclScatter",
    "ncclCommInitRankConfig",
    "ncclMemAlloc",
    "hipGetDevicePropertiesR0600",
];
const SIZES: &str = "-b 64 -e 64K -f 32 -n 2";

#[test]
fn every_collective_runs_with_the_librarys_own_calls() {
    let outcome = run(&format!("busbw run -g 4 {SIZES}"));
    outcome.passes(11 * 3).prints("library=RCCL-2.27.7").prints("[0000:13:00] Stand-in GPU");
    for function in OPTIONAL {
        assert!(called(&outcome, function), "{function}");
    }
}

#[test]
fn every_collective_runs_without_the_optional_calls() {
    let outcome = StandIn::without(&OPTIONAL).run(&format!("busbw run -g 4 {SIZES}"));
    outcome.passes(11 * 3);
    for function in OPTIONAL {
        assert!(!called(&outcome, function), "{function}");
    }
}

#[test]
fn ranks_may_lie_in_threads_in_any_way() {
    for layout in ["-g 1", "-t 4", "-t 2 -g 2", "-t 2 -g 2 -p 1"] {
        run(&format!("busbw run {layout} {SIZES}")).passes(11 * 3);
    }
    run(&format!("busbw run reduce gather scatter broadcast -g 3 -r all {SIZES}"))
        .passes(4 * 3 * 3);
}

#[test]
fn every_way_of_issuing_and_timing_keeps_the_data_right() {
    for flags in ["-m 3", "-G 2", "-z 1", "-y 1", "-u 3", "-M 1"] {
        run(&format!("busbw run -g 2 -t 2 {flags} {SIZES}")).passes(11 * 3);
    }
}

#[test]
fn iterations_are_timed_with_events() {
    let outcome = run("all_reduce_perf -g 2 -b 64K -e 64K -I 1");
    assert!(called(outcome.passes(1), "hipEventElapsedTime"));
    assert!(outcome.rows()[0][9].parse::<f64>().unwrap() > 0.0, "{outcome}");
}

#[test]
fn buffers_are_registered_only_when_asked() {
    for (flag, expected) in [("-R 0", false), ("-R 1", true)] {
        let outcome = run(&format!("all_reduce_perf -g 2 {flag} {SIZES}"));
        assert_eq!(called(outcome.passes(3), "ncclCommRegister"), expected);
    }
}

#[test]
fn all_pairs_are_right_in_both_families_of_fp8() {
    for gpu in ["STAND_IN_ARCH=gfx942 STAND_IN_FP8=fnuz", "STAND_IN_ARCH=gfx950 STAND_IN_FP8=ocp"] {
        let flags = "-g 4 -d all -o all -b 4K -e 4K -n 1";
        run(&format!("{gpu} busbw run all_reduce reduce_scatter reduce {flags}")).passes(3 * 72);
    }
}

#[test]
fn the_family_of_fp8_follows_the_gpu_and_the_library() {
    let old_runtime = StandIn::without(&["hipGetDevicePropertiesR0600"]);
    for stand_in in [StandIn::new(), old_runtime] {
        for (architecture, version, right, wrong) in [
            ("gfx942", 22707, "fnuz", "ocp"),
            ("gfx950", 22606, "ocp", "fnuz"),
            ("gfx1201", 22606, "ocp", "fnuz"),
            ("gfx1201", 22203, "fnuz", "ocp"),
            ("gfx90a", 22005, "fnuz", "ocp"),
        ] {
            for (family, code) in [(right, 0), (wrong, 3)] {
                let line = format!(
                    "STAND_IN_ARCH={architecture} STAND_IN_VERSION={version} STAND_IN_FP8={family} \
                     all_reduce_perf -g 2 -d fp8_e4m3 -o prod -b 4K -e 4K -n 1"
                );
                stand_in.run(&line).exits(code);
            }
        }
    }
}

#[test]
fn fp8_is_skipped_where_the_library_lacks_it_or_its_family_is_unknown() {
    for (setting, reason) in [
        ("STAND_IN_VERSION=21803", "RCCL 2.18.3 lacks fp8, which came with RCCL 2.20"),
        ("STAND_IN_ARCH=gfx90a", "fp8 needs GPUs"),
    ] {
        run(&format!("{setting} all_reduce_perf -g 2 -d all -b 1K -e 1K -n 1"))
            .passes(10)
            .prints(reason);
    }
}

#[test]
fn an_uneven_matrix_with_silent_ranks_goes_through_alltoallv() {
    let matrix = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&matrix, "0 4096 0\n0 0 0\n64 1024 256\n").unwrap();
    let stand_in = StandIn::new();
    let mut command = stand_in.command("alltoallv_perf -g 3 -b 64K -e 64K -n 2");
    let outcome = Outcome::of(command.env("NCCL_TESTS_ALLTOALLV_MATRIX_FILE", matrix.path()));
    assert!(called(outcome.passes(1), "ncclAllToAllv") && !called(&outcome, "ncclSend"));
}

#[test]
fn buffers_longer_than_the_staging_memory_are_checked_to_their_last_element() {
    let line = "all_reduce_perf -g 2 -d int32 -b 9437200 -e 9437200 -n 1 -w 0";
    run(line).passes(1);
    let corrupted = run(&format!("STAND_IN_FAULT=corrupt {line}"));
    assert_eq!(corrupted.exits(3).rows()[0][8], "1");
}

#[test]
fn the_flags_of_rccl_tests_reach_the_runtime() {
    for (kind, function) in [
        ("fine", "hipExtMallocWithFlags"),
        ("host", "hipHostMalloc"),
        ("managed", "hipMallocManaged"),
    ] {
        let outcome = run(&format!("hypercube_perf -g 2 --memory_type {kind} {SIZES}"));
        assert!(called(outcome.passes(3), function) && !called(&outcome, "ncclMemAlloc"));
    }
    let flags = "--cumask ff,0x10 --stress_cycles 2 --delay_inout_place 10 --out_of_place 1";
    run(&format!("all_reduce_perf {flags} {SIZES}")).passes(6).explains("compute units [ff, 10]");
}

#[test]
fn the_flags_of_rccl_tests_that_cannot_be_honoured_are_refused_with_the_reason() {
    for (flags, reason) in [
        ("--cache_flush 4", "takes a kernel"),
        ("--rotating_tensor 1", "raise -e"),
        ("--rccl_output_file out.csv", "--csv"),
        ("--memory_type fine --backend host", "needs --backend rccl"),
        ("--cumask ff", "needs --backend rccl"),
        ("--backend rccl --cumask 0,0", "no compute unit"),
        ("--backend rccl -D 1 -R 2", "no kernels for AMD"),
    ] {
        launch::run(&format!("all_reduce_perf {flags}")).exits(2).explains(reason);
    }
}

#[test]
fn the_library_is_found_in_rocms_folder() {
    let stand_in = StandIn::new();
    let mut command = launch::command(&format!("all_reduce_perf --backend rccl {SIZES}"));
    Outcome::of(command.env("ROCM_PATH", stand_in.folder()).env_remove("NCCL_HOME")).passes(3);
}

#[test]
#[ignore = "needs a real HIP runtime, such as Debian's libamdhip64-5, and no AMD GPU"]
fn the_real_hip_runtime_loads_and_finds_no_device() {
    let reason = "no usable GPU: counting the devices failed with HIP error 100 hipErrorNoDevice; check rocm-smi";
    launch::run("all_reduce_perf --backend rccl").exits(1).explains(reason);
    launch::run("busbw doctor --backend rccl").exits(1).prints(reason);
}
