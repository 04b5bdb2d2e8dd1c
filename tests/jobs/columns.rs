//! What each binary's rows hold.

use itertools::Itertools;
use records::formats::read_runs;

use crate::launch::{Outcome, job::Job, run};
use crate::quick;

pub const SWEEP: &str = "-b 8 -e 1M -f 32 -n 1";

pub struct Expected {
    pub name: &'static str,
    /// The size and count of each row of `SWEEP`, at four ranks.
    lengths: [(u32, u32); 4],
    op: &'static str,
    root: i32,
    pub checks_in_place: bool,
    bus_factor: f64,
}

const WHOLE: [(u32, u32); 4] = [(8, 2), (256, 64), (8192, 2048), (262144, 65536)];
const BLOCKS: [(u32, u32); 4] = [(0, 0), (256, 16), (8192, 512), (262144, 16384)];
const SPREAD: [(u32, u32); 4] = [(0, 0), (240, 16), (8176, 512), (262128, 16384)];

#[rustfmt::skip]
pub const COLLECTIVES: [Expected; 11] = [
    Expected { name: "all_reduce",     lengths: WHOLE,  op: "sum",  root: -1, checks_in_place: true,  bus_factor: 1.5 },
    Expected { name: "all_gather",     lengths: BLOCKS, op: "none", root: -1, checks_in_place: true,  bus_factor: 0.75 },
    Expected { name: "reduce_scatter", lengths: BLOCKS, op: "sum",  root: -1, checks_in_place: true,  bus_factor: 0.75 },
    Expected { name: "broadcast",      lengths: WHOLE,  op: "none", root: 0,  checks_in_place: true,  bus_factor: 1.0 },
    Expected { name: "reduce",         lengths: WHOLE,  op: "sum",  root: 0,  checks_in_place: true,  bus_factor: 1.0 },
    Expected { name: "alltoall",       lengths: BLOCKS, op: "none", root: -1, checks_in_place: false, bus_factor: 0.75 },
    Expected { name: "alltoallv",      lengths: SPREAD, op: "none", root: -1, checks_in_place: false, bus_factor: 0.75 },
    Expected { name: "gather",         lengths: BLOCKS, op: "none", root: 0,  checks_in_place: true,  bus_factor: 0.75 },
    Expected { name: "scatter",        lengths: BLOCKS, op: "none", root: 0,  checks_in_place: true,  bus_factor: 0.75 },
    Expected { name: "sendrecv",       lengths: WHOLE,  op: "sum",  root: -1, checks_in_place: false, bus_factor: 1.0 },
    Expected { name: "hypercube",      lengths: BLOCKS, op: "none", root: -1, checks_in_place: true,  bus_factor: 1.0 },
];

impl Expected {
    fn rows(&self) -> [String; 4] {
        let in_place = if self.checks_in_place { "0" } else { "N/A" };
        self.lengths.map(|(size, count)| {
            format!("{size} {count} float {} {} 0 {in_place}", self.op, self.root)
        })
    }
}

#[track_caller]
pub fn has_rows_of(outcome: &Outcome, collectives: &[Expected]) {
    let rows = outcome.exits(0).rows();
    let found = rows.iter().map(|row| [0, 1, 2, 3, 4, 8, 12].map(|field| row[field]).join(" "));
    let expected = collectives.iter().flat_map(Expected::rows);
    assert_eq!(found.collect_vec(), expected.collect_vec(), "{outcome}");
}

pub fn column(outcome: &Outcome, field: usize) -> Vec<&str> {
    outcome.rows().iter().map(|row| row[field]).collect()
}

#[test]
fn every_binary_has_the_columns_of_its_namesake() {
    for expected in COLLECTIVES {
        let outcome = run(&format!("{}_perf --backend host -g 4 {SWEEP}", expected.name));
        outcome.prints(&format!("# Collective test starting: {}_perf\n", expected.name));
        has_rows_of(&outcome, &[expected]);
    }
}

#[test]
fn ranks_may_be_any_mix_of_processes_and_threads() {
    for (processes, flags) in [(4, ""), (2, "-t 2"), (2, "-g 2"), (1, "-t 2 -g 2 -p 1")] {
        let line = format!("busbw run --backend host {SWEEP} {flags}");
        has_rows_of(&Job::of(processes).run(&line), &COLLECTIVES);
    }
}

#[test]
fn bandwidths_follow_from_size_and_time() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.csv");
    quick("busbw run", &format!("-g 4 --csv {}", file.display())).exits(0);
    let records = &read_runs(&file, None).unwrap()[0].records;
    assert_eq!(records.len(), 22);
    for (record, expected) in records.iter().zip(COLLECTIVES.iter().flat_map(|each| [each; 2])) {
        let share = if expected.name == "hypercube" { 0.75 } else { 1.0 };
        let algbw = share * record.case.size.0 as f64 / record.time_us.unwrap() / 1e3;
        assert!((record.algbw_gb_s / algbw - 1.0).abs() < 1e-9, "{record:?}");
        assert!((record.busbw_gb_s / algbw - expected.bus_factor).abs() < 1e-9, "{record:?}");
    }
}

#[test]
fn every_type_and_op_passes_at_an_odd_rank_count() {
    let outcome = quick("busbw run all_reduce reduce_scatter reduce", "-g 3 -d all -o all -u 1");
    outcome.passes(3 * 72);
    assert_eq!(
        column(&outcome, 2).into_iter().unique().join(" "),
        "int8 uint8 int32 uint32 int64 uint64 half float double bfloat16 f8e4m3 f8e5m2"
    );
    assert_eq!(column(&outcome, 3)[..6], ["sum", "prod", "max", "min", "avg", "mulsum"]);
}

#[test]
fn one_rank_is_a_job_too() {
    quick("busbw run", "").passes(11);
}
