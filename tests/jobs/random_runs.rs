//! Seeded random jobs: every planted fault is caught and laid at the right door, and no other is.

use fastrand::Rng;
use itertools::Itertools;
use verifiable::{DataType, Op};

use crate::columns::{COLLECTIVES, Expected};
use crate::launch::{Outcome, job::Job};

struct Draw {
    random: Rng,
    collective: &'static Expected,
    processes: u32,
    ranks: u32,
    root: u32,
    width: usize,
    flags: String,
}

impl Draw {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let collective = random.choice(&COLLECTIVES).unwrap();
        let (processes, threads, each, ranks) = loop {
            let (processes, threads, each) =
                (random.u32(1..=4), random.u32(1..=2), random.u32(1..=3));
            let ranks = processes * threads * each;
            if (2..=9).contains(&ranks)
                && (collective.name != "hypercube" || ranks.is_power_of_two())
            {
                break (processes, threads, each, ranks);
            }
        };
        let (datatype, op) =
            (random.choice(DataType::ALL).unwrap(), random.choice(Op::ALL).unwrap());
        let (root, unalign) = (random.u32(..ranks), random.choice([0, 0, 1, 2, 3, 17]).unwrap());
        let flags = format!(
            "--backend host -n 1 -w 0 -t {threads} -g {each} -d {} -o {} -r {root} -u {unalign} --seed {seed}",
            datatype.name(),
            op.name()
        );
        Self { random, collective, processes, ranks, root, width: datatype.bytes(), flags }
    }

    /// At a size from `least` bytes to 64 times that, of any oddness.
    fn run(&mut self, least: usize, flags: &str) -> Outcome {
        let size = (least << self.random.u32(..6)) + self.random.usize(..least);
        let line =
            format!("{}_perf {} -b {size} -e {size} {flags}", self.collective.name, self.flags);
        Job::of(self.processes).run(&line)
    }

    /// One that has something for this kind of fault to spoil.
    fn victim(&mut self, kind: &str) -> u32 {
        match (kind, self.collective.name) {
            ("drop", "broadcast" | "scatter")
            | ("flip" | "stale" | "swap", "reduce" | "gather") => self.root,
            _ => self.random.u32(..self.ranks),
        }
    }

    fn right_pattern(&self, kind: &str, rank: u32) -> String {
        let from = |sender| format!("another rank's block: the one from rank {sender}\n");
        match (kind, self.collective.name) {
            ("flip", _) => "a flipped bit (".into(),
            ("drop", _) => format!("the contribution of rank {rank} is missing\n"),
            ("stale", _) => "the previous check's data\n".into(),
            ("overrun", _) => "a write out of bounds\n".into(),
            (_, "all_gather" | "gather" | "alltoall" | "hypercube") => from(1),
            (_, "alltoallv") if self.ranks > 2 => from(if rank < 2 { 2 } else { 1 }),
            (_, "scatter" | "reduce_scatter") => {
                format!(
                    "another rank's block: the one meant for rank {}\n",
                    (rank + 1) % self.ranks
                )
            }
            _ => "blocks out of order: ".into(),
        }
    }
}

/// Gives the kind, and whether the report of each placement named its pattern.
fn inject(seed: u64) -> (&'static str, bool) {
    let mut draw = Draw::new(seed);
    let kind = draw.random.choice(["flip", "drop", "stale", "swap", "overrun"]).unwrap();
    let rank = draw.victim(kind);
    // Smaller buffers promise to show only faults that change the result itself.
    let elements = if matches!(kind, "flip" | "overrun") { 16 } else { 64 };
    // alltoallv's shortest stretch is about 2/ranks of a block.
    let blocks = if draw.collective.name == "alltoallv" { draw.ranks.pow(2) } else { draw.ranks };
    let outcome =
        draw.run(elements * draw.width * blocks as usize, &format!("--inject {kind}@{rank}"));

    let reports = outcome.exits(3).stderr.split("busbw: wrong data in ").skip(1).collect_vec();
    assert_eq!(reports.len(), 1 + usize::from(draw.collective.checks_in_place), "{outcome}");
    let right = draw.right_pattern(kind, rank);
    for report in &reports {
        assert!(kind == "drop" || report.starts_with(&format!("rank {rank} (")), "{outcome}");
        for line in report.split_inclusive('\n').filter(|line| line.starts_with("  rank")) {
            let (_, pattern) = line.split_once("): ").unwrap();
            assert!(
                pattern.starts_with(&right) || pattern == "no known pattern fits\n",
                "{outcome}"
            );
        }
    }
    (kind, reports.iter().all(|report| report.contains(&right)))
}

fn inject_all(seeds: std::ops::Range<u64>) {
    let results = seeds.map(inject).into_group_map();
    for (kind, named) in results.into_iter().sorted() {
        let count = named.iter().filter(|&&named| named).count();
        println!("{kind}: {} caught, and the pattern named in {count}", named.len());
        assert!(count * 4 >= named.len() * 3);
    }
}

fn stay_healthy(seed: u64) {
    let mut draw = Draw::new(seed);
    let least = draw.random.choice([1, 64, 4096]).unwrap();
    assert_eq!(draw.run(least, "-c 2").passes(1).stderr, "");
}

#[test]
fn random_faults_are_caught_and_rightly_named() {
    inject_all(0..40);
}

#[test]
fn random_healthy_runs_raise_no_alarm() {
    (0..30).for_each(stay_healthy);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_random_faults_are_caught_and_rightly_named() {
    inject_all(0..1000);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_random_healthy_runs_raise_no_alarm() {
    (0..1000).for_each(stay_healthy);
}
