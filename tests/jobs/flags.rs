//! Flags as scripts spell them, and as people get them wrong.

use crate::columns::column;
use crate::launch::{job::Job, run};
use crate::{QUICK, quick};

#[test]
fn sizes_are_swept_as_scripts_ask() {
    for (flags, sizes) in [
        ("-b8 -e32 -f2", "8 16 32"),
        ("-b 1k -e 1K", "1024"),
        ("-b 1KB -e 2KiB -i 512", "1024 1536 2048"),
        ("-b 0.5K -e 1.5k -i 1k", "512 1536"),
        ("-b 8 -e 64 -i 1M -f 4", "8 32"),
        ("-b 8 -e 24 -i 8 -f 1", "8 16 24"),
        ("-b 0 -e 8 -f 2 -d int8", "0 1 2 4 8"),
        ("-b 0 -e 8 -i 8", "0 8"),
        ("-b 10 -e 10", "8"),
        ("-b 1G -e 1G -b 8 -e 8", "8"),
        ("--minbytes=8 --maxbytes 16 --stepfactor 2", "8 16"),
        ("--minb 8 --maxb 16 --stepbytes 8", "8 16"),
        ("-b 8 -e 16 -f 2 -N 2", "8 16 8 16"),
    ] {
        assert_eq!(column(quick("all_reduce_perf", flags).exits(0), 0).join(" "), sizes, "{flags}");
    }
}

#[test]
fn types_ops_and_roots_have_their_spellings() {
    for (flags, field, values) in [
        ("-d fp8_e4m3", 2, "f8e4m3"),
        ("--datatype fp8_e5m2", 2, "f8e5m2"),
        ("-dhalf", 2, "half"),
        ("-d fp16", 2, "half"),
        ("-d bf16", 2, "bfloat16"),
        ("-d fp32", 2, "float"),
        ("-d float64", 2, "double"),
        ("--op=mulsum", 3, "mulsum"),
        ("-r 2", 4, "2"),
        ("-r all", 4, "0 1 2"),
        ("-r -1", 4, "0 1 2"),
        ("--root=-1", 4, "0 1 2"),
        ("-c 0", 8, "N/A"),
        ("--check False", 8, "N/A"),
        ("--check true", 8, "0"),
    ] {
        let outcome = quick("reduce_perf -g 3", flags);
        assert_eq!(column(outcome.exits(0), field).join(" "), values, "{flags}");
    }
}

#[test]
fn every_long_name_is_taken() {
    let flags = "--nthreads 2 --ngpus 2 --iters 3 --agg_iters 2 --warmup_iters 0 --run_cycles 1 \
        --parallel_init 1 --check 2 --blocking 2 --stream_null 0 --timeout 0 --cudagraph 0 \
        --report_cputime 0 --report_timestamps 0 --average 3 --local_register 0 --memory 0 \
        --device_implementation 0 --device_cta_count 16 --unalign 3 --per_iter_timing 1 --per_iter_skip 1";
    quick("all_reduce_perf", flags).passes(1).prints(
        "# nThread 2 nGpus 2 minBytes 4096 maxBytes 4096 step: 1048576(bytes) warmup iters: 0 \
         iters: 3 agg iters: 2 validation: 2 graph: 0 unalign: 3\n",
    );
}

#[test]
fn flags_may_be_spelled_as_wrappers_spell_them() {
    let flags = "--warmup-iters 2 --agg-iters=3 --parallel_init True --stream-null false -T 2m";
    quick("all_reduce_perf", flags).passes(1).prints("warmup iters: 2 iters: 1 agg iters: 3 ");
    let outcome = quick("busbw run allreduce ReduceScatter all-gather all_to_all", "-g 2");
    for name in ["all_reduce", "reduce_scatter", "all_gather", "alltoall"] {
        outcome.passes(4).prints(&format!("starting: {name}_perf"));
    }
}

#[test]
fn every_way_of_timing_keeps_the_data_right() {
    for flags in ["-z 1 -m 2", "-z 2 -a 0", "-z 3 -I 1 -a 2", "-m 3 -u 1 -w 3", "--per-rank -c 3"] {
        Job::of(2).run(&format!("busbw run {QUICK} -g 2 -n 2 -b 1K -f 4 {flags}")).passes(22);
    }
}

/// A sleep gives each operation a least time, which no load can lower.
#[test]
fn the_time_is_that_of_one_operation_of_the_chosen_rank() {
    let time = |flags: &str| -> f64 {
        let line =
            format!("NCCL_TESTS_SPLIT=%2 all_reduce_perf {QUICK} --inject slow@1:20ms {flags}");
        Job::of(2).run(&line).exits(0).rows()[0][5].parse().unwrap()
    };
    assert!(time("-a 3 -n 2 -m 2") >= 20_000.0);
    assert!(time("-a 1") >= 10_000.0);
}

#[test]
fn each_mistake_is_a_usage_error_that_names_its_flag() {
    for (flags, explanation) in [
        ("-Q 1", "'-Q'"),
        ("8", "'8'"),
        ("-b", "--minbytes"),
        ("-b 8X", "such as 8, 64K"),
        ("-b 1,5M", "--minbytes"),
        ("-b 8K", "-b 8K is larger than -e 4K"),
        ("-b 8 -i 0", "-i 0 never reaches -e"),
        ("-f 1.5", "--stepfactor"),
        ("-n 1e3", "expected a whole number from 1"),
        ("-n 0", "--iters"),
        ("-g 0", "--ngpus"),
        ("-g 4096 -t 4096", "more than the limit of 65536"),
        ("-d float128", "bfloat16, f8e4m3, f8e5m2 or all"),
        ("-o add", "sum, prod, max, min, avg, mulsum or all"),
        ("-r 2", "-r 2 is no rank; give 0 to 1"),
        ("-a 4", "--average"),
        ("-z 4", "--blocking"),
        ("-p yes", "--parallel_init"),
        ("-T soon", "--timeout"),
        ("-K 1", "-K needs -I 1"),
        ("-I 1 -K 1", "-K 1 leaves none"),
        ("-G 1 -I 1", "-I 1 cannot be captured"),
        ("-G 1 -z 1", "-z cannot be captured"),
        ("-D 1", "add -R 2"),
        ("-D 3", "multimem or GIN"),
        ("-N 2 --duration 1s", "drop one"),
        ("--duration 5", "--duration"),
        ("-J a.txt", "must end in .json"),
        ("--backend cuda", "host"),
        ("--inject flip", "expected KIND@RANK"),
        ("--inject slow@1", "only slow takes a time"),
        ("--inject flip@2", "its ranks are 0 to 1"),
        ("--inject flip@0 -c 0", "drop -c 0"),
        ("--inject flip@1", "never acted"),
    ] {
        quick("reduce_perf -g 2", flags).exits(2).prints("Test failure").explains(explanation);
    }
    quick("hypercube_perf", "-g 3").exits(2).explains("hypercube cannot run with 3 ranks");
    quick("busbw run", "-N 0").exits(2).explains("use --duration");
    quick("busbw run all_red", "").exits(2).prints("Test failure").explains("all_reduce");
}

#[test]
fn a_flag_that_the_backend_cannot_honour_is_not_ignored() {
    for flags in ["-G 1", "-y 1", "-R 1", "-x 0", "-M 1", "-V 8", "-D 1 -R 2", "--share-device"] {
        let flag = flags.split(' ').next().unwrap();
        quick("all_reduce_perf", flags).exits(2).explains(&format!("{flag} needs a GPU backend"));
    }
}

#[test]
fn a_size_that_memory_cannot_hold_is_an_error() {
    quick("all_reduce_perf", "-b 1000T -e 1000T").exits(1).explains("lower -b");
}

#[test]
fn help_has_examples() {
    run("gather_perf -h").exits(0).prints("Examples:").prints("gather_perf --backend host");
}
