//! Healthy libraries pass, however they order and round.

use fastrand::Rng;
use verifiable::{DataType, Limit, Op, Pattern, Source};

use crate::job::{Job, jobs};

/// Reduces the ranks in a random order and a random tree, from a chain to a balanced one.
fn reduce(job: &Job, random: &mut Rng, leaf: impl Fn(u32) -> Vec<u8>) -> Vec<u8> {
    let mut order: Vec<u32> = (0..job.pattern.ranks).collect();
    random.shuffle(&mut order);
    let most_pending = random.usize(1..32);
    let mut pending: Vec<Vec<u8>> = Vec::new();
    for rank in order {
        let mut partial = leaf(rank);
        while pending.len() >= most_pending || (!pending.is_empty() && random.u8(..3) == 0) {
            partial = job.combined(partial, &pending.swap_remove(random.usize(..pending.len())));
        }
        pending.push(partial);
    }
    pending.into_iter().reduce(|left, right| job.combined(left, &right)).unwrap()
}

fn assert_reductions_pass(rank_counts: impl IntoIterator<Item = u32>, elements: usize) {
    let mut random = Rng::with_seed(1);
    for job in rank_counts.into_iter().flat_map(|ranks| jobs(ranks, elements)) {
        let result = job.finished(reduce(&job, &mut random, |rank| job.contribution(rank)));
        assert_eq!(job.wrong(Source::Reduced, &result), 0, "{job:?}");
    }
}

#[test]
fn any_order_and_tree_gives_the_expected_result_in_small_jobs() {
    assert_reductions_pass(1..=72, 1001);
}

#[test]
fn any_order_and_tree_gives_the_expected_result_up_to_1024_ranks() {
    assert_reductions_pass(
        [100, 127, 128, 129, 255, 256, 257, 341, 511, 512, 513, 514, 1023, 1024],
        333,
    );
}

#[test]
fn any_order_and_tree_gives_the_expected_result_up_to_65536_ranks() {
    assert_reductions_pass([4097, 16384, 43691, 65536], 48);
}

#[test]
#[ignore = "takes minutes"]
fn any_order_and_tree_gives_the_expected_result_at_every_rank_count_to_1024() {
    assert_reductions_pass((1..=1024).chain([8191, 8193, 32767, 32769, 65535]), 512);
}

#[test]
fn every_subset_of_ranks_reduces_without_rounding() {
    let mut random = Rng::with_seed(2);
    let float_jobs =
        [2, 3, 4, 7, 8, 24, 70, 128, 600].into_iter().flat_map(|ranks| jobs(ranks, 64));
    for job in float_jobs.filter(Job::is_float) {
        let exact = |left: f64, right: f64| match job.pattern.op {
            Op::Sum | Op::Avg | Op::MulSum => {
                // Doubles round as the exact sum does here, but a rounded sum cannot be undone.
                let sum = left + right;
                assert!(sum - left == right && sum - right == left, "{job:?}");
                sum
            }
            Op::Prod => left * right,
            Op::Max => left.max(right),
            Op::Min => left.min(right),
        };
        // Alternate ranks are the worst case for products, since neighbours cancel.
        let mut order: Vec<u32> = (0..job.pattern.ranks).collect();
        random.shuffle(&mut order);
        order.sort_by_key(|rank| rank % 2);
        let mut partial = job.contribution(order[0]);
        let mut values = job.values(&partial);
        for &rank in &order[1..] {
            let contribution = job.contribution(rank);
            values = values
                .into_iter()
                .zip(job.values(&contribution))
                .map(|(a, b)| exact(a, b))
                .collect();
            partial = job.combined(partial, &contribution);
            assert_eq!(job.values(&partial), values, "{job:?}");
            job.assert_ordinary(&contribution);
            job.assert_ordinary(&partial);
        }
    }
}

#[test]
fn inputs_and_results_are_never_nan_infinite_subnormal_or_negative_zero() {
    let counts = [1, 2, 3, 8, 100, 1024, 4097, 16384, 43691, 65536];
    for job in counts.into_iter().flat_map(|ranks| jobs(ranks, 4096)).filter(Job::is_float) {
        let Pattern { encoding, op, ranks, .. } = job.pattern;
        for rank in (0..ranks).step_by(ranks as usize / 16 + 1) {
            job.assert_ordinary(&job.data(Source::Input { rank }));
        }
        // No f8e4m3 is so large that this share of it is normal.
        if !(encoding.datatype == DataType::F8e4m3 && op == Op::Avg && ranks > 16384) {
            job.assert_ordinary(&job.data(Source::Reduced));
        }
    }
}

/// The ways in which libraries hold `1 / ranks`.
fn scales(job: &Job) -> [f64; 4] {
    let exact = 1.0 / f64::from(job.pattern.ranks);
    let own = job.values(&job.encoded(&[f64::from(exact as f32)]))[0];
    match job.width() {
        1 => [own, exact, (exact as f32).into(), half::f16::from_f32(exact as f32).into()],
        2 | 4 => [own, exact, (exact as f32).into(), own],
        _ => [exact; 4],
    }
}

/// Whether floating `avg` passes with this scale, applied before the sum and after it.
fn average_passes(job: &Job, scale: f64, random: &mut Rng) -> bool {
    let scaled = |data: Vec<u8>| {
        job.encoded(&job.values(&data).into_iter().map(|value| value * scale).collect::<Vec<_>>())
    };
    let input = |rank| job.data(Source::Input { rank });
    let before = reduce(job, random, |rank| match input(rank) {
        zeros if zeros.iter().all(|&byte| byte == 0) => zeros,
        data => scaled(data),
    });
    let after = scaled(reduce(job, random, input));
    job.wrong(Source::Reduced, &before) + job.wrong(Source::Reduced, &after) == 0
}

fn float_averages(ranks: u32, elements: usize) -> impl Iterator<Item = Job> {
    jobs(ranks, elements).filter(|job| job.is_float() && job.pattern.op == Op::Avg)
}

#[test]
fn averages_pass_however_the_library_rounds_and_applies_its_scale() {
    let mut random = Rng::with_seed(3);
    let counts = (1..=33).chain([72, 100, 255, 256, 341, 512, 1000, 1024, 16385, 43691, 65536]);
    for job in counts.flat_map(|ranks| float_averages(ranks, 32)) {
        let first = usize::from(job.pattern.limit() == Some(Limit::ScaleUnderflows));
        for &scale in &scales(&job)[first..] {
            assert!(average_passes(&job, scale, &mut random), "{job:?} scaled by {scale}");
        }
    }
}

#[test]
fn a_scale_in_the_element_type_is_within_tolerance_wherever_no_limit_is_stated() {
    let mut beyond_tolerance = 0;
    for ranks in (1..=2048).chain((2049..=65536).step_by(37)) {
        for job in float_averages(ranks, 1).filter(|job| job.width() < 4) {
            // The scale's error carries over to the result, whose inputs add up exactly.
            let expected = job.data(Source::Reduced);
            let total = job.values(&expected)[0] * f64::from(ranks);
            let total = if ranks.is_power_of_two() {
                total
            } else {
                total.abs().log2().round().exp2().copysign(total)
            };
            let wrong = job.wrong(Source::Reduced, &job.encoded(&[total * scales(&job)[0]]));
            assert!(wrong == 0 || job.pattern.limit() == Some(Limit::ScaleUnderflows), "{job:?}");
            beyond_tolerance += wrong;
        }
    }
    assert!(beyond_tolerance > 0);
}
