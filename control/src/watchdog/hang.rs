//! Saying who holds up a job that has stopped.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::progress::{Phase, RankProgress};

/// One process's reply to a roll call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// Time without progress, beyond what was expected.
    pub stalled: Duration,
    /// How long it may stall in its present phase.
    pub limit: Duration,
    pub case: String,
    pub ranks: Vec<RankProgress>,
}

/// By process: `None` for one that was asked and stayed silent. The asker's own is among them.
pub type Roll = BTreeMap<u32, Option<Answer>>;

/// A rank, and where it is.
type Seen = (u32, RankProgress);

/// The cause, on a line of its own, and then the evidence and advice.
pub fn explain(roll: &Roll, ranks_each: u32, name: impl Fn(&[u32]) -> String) -> String {
    let (mut silent, mut heard) = (Vec::new(), Vec::<Seen>::new());
    for (process, answer) in roll {
        let ranks = process * ranks_each..(process + 1) * ranks_each;
        match answer {
            None => silent.extend(ranks),
            Some(answer) => heard.extend(ranks.zip(answer.ranks.iter().copied())),
        }
    }
    let &(last_rank, last) =
        heard.iter().min_by_key(|(_, at)| at.position).expect("the asker answers");
    let is_level = heard.iter().all(|(_, at)| at.position == last.position);
    let is_behind =
        |at: RankProgress| silent.is_empty() && at.position == last.position && at.holds_up;
    let (behind, waiting): (Vec<Seen>, Vec<Seen>) =
        heard.iter().partition(|(_, at)| is_behind(*at));
    let names = |seen: &[Seen]| name(&seen.iter().map(|seen| seen.0).collect_vec());
    let phase = last.phase.description();

    let (cause, advice, lists_ranks) = if !silent.is_empty() {
        let advice = "It is stopped, starved of CPU, or cut off from the network.";
        (format!("no answer from {}", name(&silent)), advice, true)
    } else if heard.iter().any(|(_, at)| at.phase == Phase::Writing) {
        let advice = "Its standard output is a pipe that nobody reads, or its file system hangs.";
        (format!("{} cannot write the results", name(&[0])), advice, false)
    } else if matches!(last.phase, Phase::StartingMpi | Phase::EndingMpi) {
        let advice = "MPI waits for every process. Look at any that prints no such message; \
                      if all do, check MPI's own network settings.";
        (format!("{} waits in {phase}", names(&heard)), advice, false)
    } else if !is_level || (behind.len() == 1 && !waiting.is_empty()) {
        let advice = "Look there first: the others wait for it.";
        (format!("{} did not arrive", names(&behind)), advice, true)
    } else {
        let advice = "No rank is behind the others, so suspect the library or the network; \
                      rerun with NCCL_DEBUG=INFO.";
        (format!("{} stuck in {phase}", names(&heard)), advice, false)
    };
    let mut text = cause + "\n";
    if let Some(answer) = roll[&(last_rank / ranks_each)].as_ref().filter(|it| !it.case.is_empty())
    {
        let _ = writeln!(text, "  case: {}", answer.case);
    }
    if lists_ranks && !waiting.is_empty() {
        for (state, seen) in [("behind", behind), ("waiting", waiting)] {
            let by_phase = seen.into_iter().into_group_map_by(|(_, at)| at.phase);
            for (phase, seen) in by_phase.into_iter().sorted_by_key(|(_, seen)| seen[0].0) {
                let _ = writeln!(text, "  {state}, in {}: {}", phase.description(), names(&seen));
            }
        }
    }
    text + advice
}

#[cfg(test)]
mod tests {
    use records::units::rank_list;

    use super::*;

    fn report(positions: &[Option<u64>]) -> String {
        let answer = |position| Answer {
            stalled: Duration::ZERO,
            limit: Duration::ZERO,
            case: String::new(),
            ranks: vec![RankProgress { position, phase: Phase::Timing, holds_up: true }],
        };
        let roll = (0..).zip(positions.iter().map(|position| position.map(answer))).collect();
        explain(&roll, 1, |ranks| rank_list(ranks.iter().copied()))
    }

    #[test]
    fn the_silent_come_before_the_late_and_nobody_is_blamed_without_cause() {
        for (positions, cause) in [
            (&[Some(9), Some(8), None][..], "no answer from rank 2\n"),
            (&[Some(9), Some(8), Some(12)], "rank 1 did not arrive\n"),
            (&[Some(9), Some(9)], "ranks 0-1 stuck in the timed loop\n"),
        ] {
            let report = report(positions);
            assert!(report.starts_with(cause), "{report}");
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
