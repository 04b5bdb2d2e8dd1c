//! Healthy libraries pass, however they order and round.

use fastrand::Rng;
use verifiable::Source;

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
