//! Starting a timed loop at the same moment in every process.
//!
//! The first process releases the others one by one, which takes milliseconds in a large job.
//! So it names a moment a little ahead instead, and each process finds that moment on its own clock.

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

/// Times on the first process's clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Release {
    pub heard: Nanos,
    pub replied: Nanos,
    pub start: Nanos,
}

#[derive(Clone, Copy)]
struct Sample {
    taken: Nanos,
    round_trip: Nanos,
    /// The first process's clock less ours, give or take half the round trip.
    offset: Nanos,
}

#[derive(Default)]
pub struct ClockOffset {
    samples: VecDeque<Sample>,
}

impl ClockOffset {
    const KEPT: usize = 16;
    /// Two clocks are taken to drift apart by at most 1 in this many.
    const DRIFT: Nanos = 20_000;

    /// The start on our clock, given when we asked and when the answer came.
    pub fn local_start(&mut self, asked: Nanos, release: Release, answered: Nanos) -> Nanos {
        let (there, back) = (release.heard - asked, answered - release.replied);
        self.samples.truncate(Self::KEPT - 1);
        self.samples.push_front(Sample {
            taken: answered,
            round_trip: there + back,
            offset: (there - back) / 2,
        });
        let error =
            |sample: &&Sample| sample.round_trip / 2 + (answered - sample.taken) / Self::DRIFT;
        release.start - self.samples.iter().min_by_key(error).expect("one was just added").offset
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
        assert_eq!(exchange(1_000_000, 400_000), 900_000);
    }
}
