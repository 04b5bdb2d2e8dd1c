//! Starting a timed loop at the same moment in every process.
//!
//! Rank 0 releases the others one by one, which takes milliseconds in a large job.
//! So it picks a start time a little ahead, and each process finds that time on its own clock.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Nanoseconds on this process's clock.
pub type Nanos = i64;

pub fn now() -> Nanos {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as Nanos
}

/// Times on rank 0's clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Release {
    pub heard: Nanos,
    pub replied: Nanos,
    pub start: Nanos,
}

/// Finds rank 0's clock from its replies. The way there is not used for that, because
/// all processes ask at once and queue up, while each reply is stamped as it leaves.
#[derive(Default)]
pub struct ClockOffset {
    /// When each recent reply came, and how far rank 0's clock was ahead at least.
    replies: VecDeque<(Nanos, Nanos)>,
    shortest_round_trip: Option<Nanos>,
}

impl ClockOffset {
    const KEPT: usize = 16;
    /// Two clocks are taken to drift apart by at most 1 in this many.
    const DRIFT: Nanos = 20_000;
    /// More than this of a round trip is taken for queueing.
    const LONGEST_ROUND_TRIP: Nanos = 100_000;

    /// The start on our clock, given when we asked and when the answer came.
    pub fn local_start(&mut self, asked: Nanos, release: Release, answered: Nanos) -> Nanos {
        let round_trip = (answered - asked) - (release.replied - release.heard);
        let shortest = self.shortest_round_trip.unwrap_or(Self::LONGEST_ROUND_TRIP).min(round_trip);
        self.shortest_round_trip = Some(shortest);
        self.replies.truncate(Self::KEPT - 1);
        self.replies.push_front((answered, release.replied - answered));
        let bounds =
            self.replies.iter().map(|(came, ahead)| ahead - (answered - came) / Self::DRIFT);
        release.start - bounds.max().expect("one was just added") - shortest / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_reply_does_not_move_the_start() {
        let (mut clock, ahead) = (ClockOffset::default(), 5_000_000);
        let mut exchange = |asked: Nanos, back: Nanos| {
            let heard = asked + 10_000 + ahead;
            let release = Release { heard, replied: heard + 700, start: asked + ahead + 900_000 };
            clock.local_start(asked, release, release.replied - ahead + back) - asked
        };
        assert_eq!(exchange(0, 10_000), 900_000);
        assert!((900_000..900_100).contains(&exchange(1_000_000, 400_000)));
    }

    #[test]
    fn a_queue_at_rank_0_hardly_moves_the_start() {
        let release = Release { heard: 5_000_000, replied: 5_000_000, start: 6_000_000 };
        assert_eq!(ClockOffset::default().local_start(0, release, 5_010_000), 5_960_000);
    }
}
