//! How often `compare` is right, on simulated noise.

use std::f64::consts::TAU;

use fastrand::Rng;
use records::compare::{Comparison, Significance};
use records::failure::Status;
use records::gate::Tolerance;
use records::record::Run;
use records::verdict::decide;

use crate::runs::*;

#[derive(Clone, Copy)]
struct Experiment {
    repeats: (usize, usize),
    /// Standard deviations of the logarithm of a time: by itself, and with its whole launch.
    row_noise: f64,
    launch_noise: f64,
    /// The share of times that are half as long again.
    spikes: f64,
}

const USUAL: Experiment =
    Experiment { repeats: (5, 5), row_noise: 0.02, launch_noise: 0.0, spikes: 0.0 };

/// Percentages of comparisons, except `rows_changed`, which is of rows.
#[derive(Debug, Default)]
struct Rates {
    any_change: f64,
    rows_changed: f64,
    last_row_slower: f64,
    sweep_slower: f64,
    gate_missed: f64,
}

impl Experiment {
    fn launch(self, truth: &Run, rng: &mut Rng) -> Run {
        let normal =
            |rng: &mut Rng| (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let (mut run, shift) = (truth.clone(), self.launch_noise * normal(rng));
        for record in &mut run.records {
            let spike = if rng.f64() < self.spikes { 1.5 } else { 1.0 };
            scale_speed(record, (shift + self.row_noise * normal(rng)).exp() / spike);
        }
        run
    }

    fn rates(self, new_truth: &Run, trials: u32) -> Rates {
        let (mut rng, mut rates, old_truth) = (Rng::with_seed(1), Rates::default(), healthy());
        let share = |happened: bool| 100.0 * f64::from(u8::from(happened)) / f64::from(trials);
        for _ in 0..trials {
            let mut side =
                |truth, count| Vec::from_iter((0..count).map(|_| self.launch(truth, &mut rng)));
            let (old, new) = (side(&old_truth, self.repeats.0), side(new_truth, self.repeats.1));
            let comparison = Comparison::of(&old, &new);
            let rows = Vec::from_iter(comparison.rows().map(|row| row.change.significance()));
            let changed =
                rows.iter().filter(|significance| **significance != Significance::Noise).count();
            let overall = comparison.sweeps[0].overall.significance();
            rates.any_change += share(changed > 0 || overall != Significance::Noise);
            rates.rows_changed += share(true) * changed as f64 / rows.len() as f64;
            rates.last_row_slower += share(rows.last() == Some(&Significance::Slower));
            rates.sweep_slower += share(overall == Significance::Slower);
            rates.gate_missed += share(
                decide(comparison.verdict(Tolerance::default()).outcomes()) != Status::Passed,
            );
        }
        rates
    }
}

fn one_row_slower() -> Run {
    healthy_but(|run| scale_speed(last(run), 0.9))
}

#[test]
fn noise_is_seldom_called_a_change_anywhere_in_a_sweep() {
    let rates = Experiment { launch_noise: 0.02, ..USUAL }.rates(&healthy(), 300);
    assert!(rates.any_change > 0.0 && rates.any_change <= 5.0, "{rates:?}");
}

#[test]
fn five_repeats_find_a_tenth_lost_in_every_row() {
    let rates = USUAL.rates(&at_speed(healthy(), 0.9), 50);
    assert!(rates.sweep_slower > 99.0 && rates.gate_missed > 99.0, "{rates:?}");
}

#[test]
fn ten_repeats_find_a_tenth_lost_in_one_row() {
    let rates = Experiment { repeats: (10, 10), ..USUAL }.rates(&one_row_slower(), 50);
    assert!(rates.last_row_slower > 99.0 && rates.gate_missed > 99.0, "{rates:?}");
}

#[test]
#[ignore = "takes minutes; prints the rates in docs/gates.md"]
fn the_rates_in_the_manual() {
    const TRIALS: u32 = 5000;
    let experiments = [
        Experiment { repeats: (3, 3), row_noise: 0.01, ..USUAL },
        Experiment { repeats: (3, 3), ..USUAL },
        USUAL,
        Experiment { repeats: (10, 10), ..USUAL },
        Experiment { repeats: (10, 2), ..USUAL },
        Experiment { repeats: (10, 1), ..USUAL },
        Experiment { launch_noise: 0.02, ..USUAL },
        Experiment { spikes: 0.02, ..USUAL },
        Experiment { row_noise: 0.05, ..USUAL },
        Experiment { repeats: (20, 20), row_noise: 0.05, ..USUAL },
    ];
    for experiment in experiments {
        let [same, one, all] = [healthy(), one_row_slower(), at_speed(healthy(), 0.9)]
            .map(|truth| experiment.rates(&truth, TRIALS));
        let Experiment { repeats: (old, new), row_noise, launch_noise, spikes } = experiment;
        println!(
            "| {row_noise} {launch_noise} {spikes} | {old}, {new} \
             | {:.3}% | {:.1}% | {:.1}% | {:.1}% | {:.1}% | {:.1}% |",
            same.rows_changed,
            same.any_change,
            one.last_row_slower,
            all.sweep_slower,
            same.gate_missed,
            one.gate_missed,
        );
        assert!(same.any_change <= 5.0, "{same:?}");
    }
}
