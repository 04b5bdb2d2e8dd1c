//! Saying who holds up a job that has stopped.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::board::{Phase, Whereabouts};

/// One process's reply to a roll call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// Time without progress, beyond what was expected.
    pub stalled: Duration,
    pub case: String,
    pub ranks: Vec<Whereabouts>,
}

/// By process: `None` for one that was asked and stayed silent. The asker's own is among them.
pub type Roll = BTreeMap<u32, Option<Answer>>;

pub fn explain(
    limit: Duration,
    roll: &Roll,
    ranks_each: u32,
    name: impl Fn(&[u32]) -> String,
) -> String {
    let (mut silent, mut heard) = (Vec::new(), Vec::new());
    for (process, answer) in roll {
        let ranks = process * ranks_each..(process + 1) * ranks_each;
        match answer {
            None => silent.extend(ranks),
            Some(answer) => heard.extend(ranks.zip(&answer.ranks).map(|seen| (seen, &answer.case))),
        }
    }
    let &((_, hindmost), case) =
        heard.iter().min_by_key(|((_, at), _)| at.position).expect("the asker answers");
    let heard = heard.into_iter().map(|(seen, _)| seen).collect_vec();
    let is_level = heard.iter().all(|(_, at)| at.position == hindmost.position);
    let (behind, waiting): (Vec<_>, Vec<_>) = heard
        .iter()
        .partition(|(_, at)| silent.is_empty() && at.position == hindmost.position && at.holds_up);
    let names = |seen: &[(u32, &Whereabouts)]| name(&seen.iter().map(|seen| seen.0).collect_vec());

    let (cause, waiting, advice) = if !silent.is_empty() {
        let advice = "It is stopped, starved of CPU, or cut off from the network.";
        (format!("no answer from {}", name(&silent)), waiting, advice)
    } else if matches!(hindmost.phase, Phase::StartingMpi | Phase::EndingMpi) {
        let advice = "MPI waits for every process. Look at any that prints no such message; \
                      if all do, check MPI's own network settings.";
        (format!("{} waits in {}", names(&heard), hindmost.phase.description()), Vec::new(), advice)
    } else if !is_level || (behind.len() == 1 && !waiting.is_empty()) {
        let advice = "Look there first: the others wait for it.";
        (format!("{} did not arrive", names(&behind)), waiting, advice)
    } else {
        let advice = "No rank is behind the others, so suspect the library or the network; \
                      rerun with NCCL_DEBUG=INFO.";
        (format!("{} stuck in {}", names(&heard), hindmost.phase.description()), Vec::new(), advice)
    };
    let mut text = format!("no progress for {} s: {cause}\n", limit.as_secs());
    if !case.is_empty() {
        let _ = writeln!(text, "  case: {case}");
    }
    let mut list = |state, seen: Vec<(u32, &Whereabouts)>| {
        let by_phase = seen.into_iter().into_group_map_by(|(_, at)| at.phase);
        for (phase, seen) in by_phase.into_iter().sorted_by_key(|(_, seen)| seen[0].0) {
            let _ = writeln!(text, "  {state}, in {}: {}", phase.description(), names(&seen));
        }
    };
    if !waiting.is_empty() {
        list("behind", behind);
        list("waiting", waiting);
    }
    text + advice
}

#[cfg(test)]
mod tests {
    use super::*;
    use records::units::rank_list;

    fn report(positions: &[Option<u64>]) -> String {
        let answer = |position| Answer {
            stalled: Duration::ZERO,
            case: String::new(),
            ranks: vec![Whereabouts { position, phase: Phase::Timing, holds_up: true }],
        };
        let roll = (0..).zip(positions.iter().map(|position| position.map(answer))).collect();
        explain(Duration::from_secs(5), &roll, 1, |ranks| rank_list(ranks.iter().copied()))
    }

    #[test]
    fn the_silent_come_before_the_late_and_nobody_is_blamed_without_cause() {
        for (positions, cause) in [
            (&[Some(9), Some(8), None][..], "no answer from rank 2\n"),
            (&[Some(9), Some(8), Some(12)], "rank 1 did not arrive\n"),
            (&[Some(9), Some(9)], "ranks 0-1 stuck in the timed loop\n"),
        ] {
            let report = report(positions);
            assert!(report.starts_with(&format!("no progress for 5 s: {cause}")), "{report}");
        }
    }

    #[test]
    fn ranks_that_are_ahead_by_any_distance_make_one_line() {
        let report = report(&[Some(9), Some(8), Some(12), Some(10)]);
        assert_eq!(
            report.lines().filter(|line| line.starts_with(' ')).collect_vec(),
            ["  behind, in the timed loop: rank 1", "  waiting, in the timed loop: ranks 0, 2-3"]
        );
    }
}
