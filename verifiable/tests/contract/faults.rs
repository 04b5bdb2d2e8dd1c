//! Planted faults are caught.

use std::collections::HashSet;

use verifiable::{Content, Limit, Op, Pattern, Source};

use crate::job::{Job, jobs};

/// Jobs with the least data that the contract covers, and that have no stated blind spot.
fn smallest_jobs(rank_counts: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Job> {
    (rank_counts.into_iter().flat_map(|ranks| jobs(ranks, 64 * ranks as usize)))
        .filter(|job| job.pattern.limit() != Some(Limit::AverageIsZero))
}

fn sources(job: &Job) -> [Source; 2] {
    [Source::Reduced, Source::Payload { rank: job.pattern.ranks - 1 }]
}

const RANK_COUNTS: [u32; 9] = [1, 2, 3, 4, 5, 8, 33, 128, 1024];

/// Calls `visit` for each rank with the reduction of all the others, which halving keeps cheap.
fn for_each_absence(
    job: &Job,
    inputs: &[Vec<u8>],
    first: u32,
    rest: Vec<u8>,
    visit: &impl Fn(u32, Vec<u8>),
) {
    if inputs.len() == 1 {
        return visit(first, rest);
    }
    let (left, right) = inputs.split_at(inputs.len() / 2);
    let with = |half: &[Vec<u8>]| {
        half.iter().fold(rest.clone(), |total, input| job.combined(total, input))
    };
    for_each_absence(job, left, first, with(right), visit);
    for_each_absence(job, right, first + left.len() as u32, with(left), visit);
}

/// Whether the check notices `rank` missing from a result, and counted twice in it.
fn notices(job: &Job, others: Vec<u8>, own: &[u8]) -> [bool; 2] {
    let twice = job.combined(job.combined(others.clone(), own), own);
    [others, twice].map(|total| job.wrong(Source::Reduced, &job.finished(total)) > 0)
}

fn may_notice(job: &Job) -> [bool; 2] {
    [true, !matches!(job.pattern.op, Op::Max | Op::Min)]
}

fn assert_every_rank_counts_once(rank_counts: impl IntoIterator<Item = u32>) {
    for job in smallest_jobs(rank_counts) {
        let inputs: Vec<_> = (0..job.pattern.ranks).map(|rank| job.contribution(rank)).collect();
        let nothing = job.repeated(job.arithmetic().identity());
        for_each_absence(&job, &inputs, 0, nothing, &|rank, others| {
            let noticed = notices(&job, others, &inputs[rank as usize]);
            assert_eq!(noticed, may_notice(&job), "rank {rank} of {job:?}");
        });
    }
}

#[test]
fn any_rank_left_out_or_counted_twice_is_caught() {
    assert_every_rank_counts_once((1..=20).chain([33, 65, 127, 128, 129]));
}

#[test]
#[ignore = "takes minutes"]
fn any_rank_left_out_or_counted_twice_is_caught_in_larger_jobs() {
    assert_every_rank_counts_once((21..=130).chain([255, 256, 257, 513, 1023, 1024]));
}

/// A large job's whole buffer is too much to reduce, so this reduces only vectors that look as if
/// the rank had a say in them.
#[test]
fn a_rank_left_out_or_counted_twice_is_caught_among_thousands() {
    for job in smallest_jobs([1023, 1024, 65536]) {
        let Pattern { op, ranks, seed, .. } = job.pattern;
        let rank = (seed as u32 * 67) % ranks;
        let (own, expected) = (job.data(Source::Input { rank }), job.data(Source::Reduced));
        let has_a_say = |(own, expected): (&[u8], &[u8])| match op {
            Op::Max | Op::Min => own == expected,
            _ => own != [0; 16],
        };
        let vectors = own.chunks(16).zip(expected.chunks(16)).map(has_a_say).enumerate();
        let mut noticed = [false; 2];
        for (vector, _) in vectors.filter(|&(_, has_a_say)| has_a_say) {
            let elements = 16 / job.width();
            let part = Job { first: job.first + (vector * elements) as u64, elements, ..job };
            let others =
                (0..ranks).filter(|&other| other != rank).map(|other| part.contribution(other));
            let others = others.reduce(|total, input| part.combined(total, &input)).unwrap();
            let here = notices(&part, others, &part.contribution(rank));
            noticed = [noticed[0] || here[0], noticed[1] || here[1]];
            if noticed == may_notice(&job) {
                break;
            }
        }
        assert_eq!(noticed, may_notice(&job), "rank {rank} of {job:?}");
    }
}

#[test]
fn a_forgotten_premultiplier_or_division_is_caught() {
    for job in
        smallest_jobs([2, 3, 8, 33]).filter(|job| matches!(job.pattern.op, Op::Avg | Op::MulSum))
    {
        let inputs = (0..job.pattern.ranks).map(|rank| job.data(Source::Input { rank }));
        let sum = inputs.reduce(|total, input| job.combined(total, &input)).unwrap();
        assert!(job.wrong(Source::Reduced, &sum) > 0, "{job:?}");
    }
}

#[test]
fn two_swapped_blocks_are_caught() {
    let mut random = fastrand::Rng::with_seed(1);
    for job in smallest_jobs(RANK_COUNTS) {
        for source in sources(&job) {
            let block = 32 * job.width();
            let mut data = job.data(source);
            let blocks = data.len() / block;
            // At every power of two, where a periodic pattern would hide it.
            for distance in (0..blocks.ilog2()).map(|power| block << power) {
                let start = block * random.usize(..blocks - distance / block);
                let swap = |data: &mut [u8]| {
                    let (low, high) = data[start..].split_at_mut(distance);
                    low[..block].swap_with_slice(&mut high[..block]);
                };
                swap(&mut data);
                assert!(job.wrong(source, &data) > 0, "{source:?} of {job:?}");
                swap(&mut data);
            }
        }
    }
}

#[test]
fn a_shift_by_one_element_or_one_vector_is_caught() {
    for job in smallest_jobs(RANK_COUNTS.into_iter().chain([65536])) {
        let job = Job { elements: 64, ..job };
        for source in sources(&job) {
            for shift in [job.width(), 16] {
                let mut data = job.data(source);
                data.copy_within(shift.., 0);
                assert!(job.wrong(source, &data) > 0, "{source:?} of {job:?}");
            }
        }
    }
}

#[test]
fn the_previous_checks_data_is_wrong_in_a_large_share_of_its_elements() {
    for job in smallest_jobs(RANK_COUNTS.into_iter().chain([65536])) {
        let job = Job { elements: 1024, ..job };
        let next = Job { pattern: Pattern { seed: job.pattern.seed + 1, ..job.pattern }, ..job };
        for source in sources(&job) {
            assert!(next.wrong(source, &job.data(source)) > 400, "{source:?} of {job:?}");
        }
    }
}

#[test]
fn one_rank_sending_its_previous_input_or_its_neighbours_is_caught() {
    for job in smallest_jobs([2, 3, 8, 17]) {
        let Pattern { ranks, seed, .. } = job.pattern;
        let previous =
            Job { pattern: Pattern { seed: seed.wrapping_sub(1), ..job.pattern }, ..job };
        let inputs: Vec<_> = (0..ranks).map(|rank| job.contribution(rank)).collect();
        let nothing = job.repeated(job.arithmetic().identity());
        for_each_absence(&job, &inputs, 0, nothing, &|rank, others| {
            for substitute in [previous.contribution(rank), job.contribution((rank + 1) % ranks)] {
                let result = job.finished(job.combined(substitute, &others));
                assert!(job.wrong(Source::Reduced, &result) > 0, "rank {rank} of {job:?}");
            }
        });
    }
}

#[test]
fn every_unwritten_element_is_counted() {
    for job in RANK_COUNTS.into_iter().chain([43691, 65536]).flat_map(|ranks| jobs(ranks, 4099)) {
        for source in sources(&job) {
            let poison = job.filled(Content { inverted: true, ..job.content(source) });
            assert_eq!(job.wrong(source, &poison), 4099, "{source:?} of {job:?}");
        }
    }
}

#[test]
fn every_flipped_bit_is_counted_once_where_the_op_is_exact() {
    for job in [1, 3, 8].into_iter().flat_map(|ranks| jobs(ranks, 19)) {
        let rounds = job.is_float() && job.pattern.op == Op::Avg && job.pattern.ranks == 3;
        let all = [Source::Input { rank: 0 }, Source::Payload { rank: 0 }, Source::Reduced];
        for &source in &all[..if rounds { 2 } else { 3 }] {
            let mut data = job.data(source);
            for bit in 0..8 * data.len() {
                data[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(job.wrong(source, &data), 1, "bit {bit} of {source:?} of {job:?}");
                data[bit / 8] ^= 1 << (bit % 8);
            }
        }
    }
}

#[test]
fn only_a_rounded_average_has_a_tolerance_and_it_is_two_places() {
    for job in [3, 8].into_iter().flat_map(|ranks| jobs(ranks, 40)) {
        let rounds = job.is_float() && job.pattern.op == Op::Avg && job.pattern.ranks == 3;
        let expected = job.data(Source::Reduced);
        for (index, bits) in job.bits(&expected).into_iter().enumerate() {
            for error in -3i64..=3 {
                let found = bits.wrapping_add_signed(error) & (u64::MAX >> (64 - 8 * job.width()));
                let mut data = expected.clone();
                data[index * job.width()..][..job.width()]
                    .copy_from_slice(&found.to_le_bytes()[..job.width()]);
                let passes = error.abs() <= if rounds { 2 } else { 0 };
                assert_eq!(job.wrong(Source::Reduced, &data), u64::from(!passes), "{job:?}");
                assert_eq!(job.pattern.accepts(Source::Reduced, bits, found), passes, "{job:?}");
                assert_eq!(
                    job.pattern.accepts(Source::Payload { rank: 0 }, bits, found),
                    error == 0
                );
            }
        }
    }
}

#[test]
fn the_only_constant_results_are_the_8_bit_averages_of_the_stated_limit() {
    for job in [1, 128, 129, 255, 256, 1024, 65536].into_iter().flat_map(|ranks| jobs(ranks, 256)) {
        let values: HashSet<_> = job.bits(&job.data(Source::Reduced)).into_iter().collect();
        let (name, ranks) = (job.pattern.encoding.datatype.name(), job.pattern.ranks);
        let zero = job.pattern.op == Op::Avg
            && matches!((name, ranks), ("int8", 129..) | ("uint8", 256..));
        assert_eq!(values.len() == 1, zero, "{job:?}");
        assert_eq!(job.pattern.limit() == Some(Limit::AverageIsZero), zero, "{job:?}");
    }
}
