//! Saying who holds up a job that has stopped.

use std::fmt::Write;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::board::Whereabouts;

/// One process's reply to a roll call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// Time without progress, beyond what was expected.
    pub stalled: Duration,
    pub case: String,
    pub ranks: Vec<Whereabouts>,
}

/// `answers` holds `None` for each process that was silent.
pub fn explain(
    limit: Duration,
    answers: &[Option<Answer>],
    ranks_each: u32,
    name: impl Fn(&[u32]) -> String,
) -> String {
    const MOST_GROUPS: usize = 4;
    let ranks_of = |process: usize| process as u32 * ranks_each..(process as u32 + 1) * ranks_each;
    let silent = answers.iter().positions(Option::is_none).flat_map(ranks_of).collect_vec();
    let heard = answers
        .iter()
        .enumerate()
        .filter_map(|(process, answer)| Some((process, answer.as_ref()?)));
    let places = heard.flat_map(|(process, answer)| {
        ranks_of(process).zip(&answer.ranks).map(|(rank, at)| (at, rank, &answer.case))
    });
    let places = places.sorted_by_key(|&(at, rank, _)| (at.position, rank)).collect_vec();
    let groups = places.chunk_by(|a, b| a.0 == b.0).collect_vec();
    let members = |group: &[(&Whereabouts, u32, &String)]| {
        name(&group.iter().map(|place| place.1).collect_vec())
    };
    let (last, _, case) = places[0];

    let (cause, advice) = if !silent.is_empty() {
        (
            format!("no answer from {}", name(&silent)),
            "It is stopped, starved of CPU, or cut off from the network.",
        )
    } else if groups.len() > 1 {
        (
            format!("{} did not arrive", members(groups[0])),
            "Look there first: the others are further on, and wait.",
        )
    } else {
        (
            format!("{} stuck in {}", members(groups[0]), last.phase.description()),
            "No rank is behind the others, so suspect the library or the network; rerun with NCCL_DEBUG=INFO.",
        )
    };
    let mut text = format!("no progress for {} s: {cause}\n", limit.as_secs());
    if !case.is_empty() {
        let _ = writeln!(text, "  case: {case}");
    }
    for group in groups.iter().take(MOST_GROUPS) {
        let _ = writeln!(text, "  in {}: {}", group[0].0.phase.description(), members(group));
    }
    text + advice + " If the job is only slow, raise -T."
}

#[cfg(test)]
mod tests {
    use super::super::Phase;
    use super::*;
    use crate::units::rank_list;

    fn headline(positions: &[Option<u64>]) -> String {
        let answer = |position| Answer {
            stalled: Duration::ZERO,
            case: String::new(),
            ranks: vec![Whereabouts { position, phase: Phase::Timing }],
        };
        let answers = positions.iter().map(|position| position.map(answer)).collect_vec();
        let text =
            explain(Duration::from_secs(5), &answers, 1, |ranks| rank_list(ranks.iter().copied()));
        text.lines().next().unwrap().into()
    }

    #[test]
    fn the_silent_come_before_the_late_and_nobody_is_blamed_without_cause() {
        assert_eq!(
            headline(&[Some(9), Some(8), None]),
            "no progress for 5 s: no answer from rank 2"
        );
        assert_eq!(
            headline(&[Some(9), Some(8), Some(12)]),
            "no progress for 5 s: rank 1 did not arrive"
        );
        assert_eq!(
            headline(&[Some(9), Some(9)]),
            "no progress for 5 s: ranks 0-1 stuck in the timed loop"
        );
    }
}
