//! Sources are well-mixed functions of the index, wherever a buffer starts and ends.

use std::collections::HashSet;

use verifiable::{Content, DataType, Op, Pattern, Source, cpu};

use crate::job::{Job, jobs};

fn payload(seed: u64, rank: u32, first: u64) -> Vec<u64> {
    let pattern = Pattern { encoding: DataType::Uint64.into(), op: Op::Sum, ranks: 2, seed };
    let job = Job { pattern, first, elements: 2048 };
    job.bits(&job.data(Source::Payload { rank }))
}

#[test]
fn a_buffer_may_start_at_any_address_and_end_at_any_element() {
    for job in jobs(5, 700) {
        for source in [Source::Input { rank: 4 }, Source::Reduced, Source::Payload { rank: 9 }] {
            let (whole, width) = (job.data(source), job.width());
            for elements in [0, 1, 15, 17, 600] {
                let content = Content { source, first: job.first + 48, inverted: false };
                let mut room = vec![0xa5; (elements + 2) * width];
                let buffer = &mut room[width..][..elements * width];
                cpu::fill(&job.pattern, &content, buffer);
                assert_eq!(buffer, &whole[48 * width..][..elements * width], "{job:?}");
                assert_eq!(cpu::count_wrong(&job.pattern, &content, buffer), 0, "{job:?}");
            }
        }
    }
}

#[test]
fn a_payload_does_not_depend_on_the_op_or_the_rank_count() {
    let data = |job: Job| {
        let job = Job {
            pattern: Pattern { seed: 4, ..job.pattern },
            first: 0,
            elements: 64 / job.width(),
        };
        job.data(Source::Payload { rank: u32::MAX })
    };
    let distinct: HashSet<_> =
        [1, 7].into_iter().flat_map(|ranks| jobs(ranks, 0)).map(data).collect();
    assert_eq!(distinct.len(), 1);
}

#[test]
fn every_bit_of_a_payload_changes_half_the_time_with_seed_rank_or_index() {
    let base = payload(0, 0, 0);
    let by_index = (1..62).map(|power| payload(0, 0, 1 << power));
    let by_seed_or_rank =
        (1..40).flat_map(|step| [payload(step.into(), 0, 0), payload(0, step, 0)]);
    for (case, other) in by_index.chain(by_seed_or_rank).enumerate() {
        for bit in 0..64 {
            let changes =
                base.iter().zip(&other).filter(|(a, b)| (*a ^ *b) >> bit & 1 == 1).count();
            // Six standard deviations.
            assert!(
                changes.abs_diff(1024) < 136,
                "bit {bit} changed {changes} times in case {case}"
            );
        }
    }
}
