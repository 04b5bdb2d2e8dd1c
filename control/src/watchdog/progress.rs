//! Where each rank is, written by the workers and read by the watchdog.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    StartingMpi,
    Joining,
    FindingDevices,
    Connecting,
    WarmUp,
    Timing,
    Checking,
    Barrier,
    Writing,
    Teardown,
    Finalizing,
    EndingMpi,
}

impl Phase {
    const DESCRIBED: [(Self, &str); 12] = [
        (Self::StartingMpi, "MPI's start-up"),
        (Self::Joining, "joining the job"),
        (Self::FindingDevices, "loading the library and finding devices"),
        (Self::Connecting, "setting up the communicator and buffers"),
        (Self::WarmUp, "warm-up"),
        (Self::Timing, "the timed loop"),
        (Self::Checking, "the check"),
        (Self::Barrier, "the wait for the other ranks"),
        (Self::Writing, "writing the results"),
        (Self::Teardown, "teardown"),
        (Self::Finalizing, "the wait for the other ranks to finish"),
        (Self::EndingMpi, "MPI's shutdown"),
    ];

    pub fn description(self) -> &'static str {
        Self::DESCRIBED[self as usize].1
    }

    /// Whether the set-up timeout applies, and not `-T`.
    fn is_setup(self) -> bool {
        !(Self::WarmUp as u8..=Self::Writing as u8).contains(&(self as u8))
    }
}

/// One rank's entry. Only that rank's thread writes to it.
#[derive(Default)]
#[repr(align(128))]
pub struct Heartbeat {
    /// Counts phases and steps. All ranks go through the same ones, so the lowest is behind.
    position: AtomicU64,
    /// Counts progress that other ranks do not share.
    beats: AtomicU64,
    phase: AtomicU8,
    expected_ms: AtomicU64,
    is_called: AtomicBool,
    is_connecting: AtomicBool,
}

impl Heartbeat {
    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
        self.expected_ms.store(0, Relaxed);
        self.advance();
    }

    pub fn advance(&self) {
        self.position.store(self.position.load(Relaxed) + 1, Relaxed);
    }

    pub fn beat(&self) {
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
    }

    /// Runs steps that only some ranks take. The others count as past them, so that they are not
    /// blamed for a hang there, and afterwards all are level again.
    pub fn among_some<T>(&self, takes_part: bool, steps: impl FnOnce() -> T) -> T {
        let past = self.position.load(Relaxed) + (1 << 32);
        if !takes_part {
            self.position.store(past, Relaxed);
        }
        let outcome = steps();
        self.position.store(past, Relaxed);
        outcome
    }

    /// Runs a call that is made for this rank, and that the thread's other ranks wait for.
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        flagged(&self.is_called, true, call)
    }

    /// Runs a call of the library. One in which it `may_connect` to its peers counts as set-up.
    pub fn in_library<T>(&self, may_connect: bool, call: impl FnOnce() -> T) -> T {
        flagged(&self.is_connecting, may_connect, call)
    }

    /// Runs output, which only rank 0 does, and so is no step that all ranks take.
    pub fn writing<T>(&self, write: impl FnOnce() -> T) -> T {
        let before = self.phase.swap(Phase::Writing as u8, Relaxed);
        let outcome = write();
        self.phase.store(before, Relaxed);
        outcome
    }

    /// Says how long this phase may rightly go without a sign of progress.
    pub fn expect(&self, time: Duration) {
        self.expected_ms.store(time.as_millis() as u64, Relaxed);
    }

    fn phase(&self) -> Phase {
        Phase::DESCRIBED[self.phase.load(Relaxed) as usize].0
    }
}

fn flagged<T>(flag: &AtomicBool, value: bool, call: impl FnOnce() -> T) -> T {
    flag.store(value, Relaxed);
    let outcome = call();
    flag.store(false, Relaxed);
    outcome
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankProgress {
    /// That of the rank in its thread that is furthest behind.
    pub position: u64,
    pub phase: Phase,
    /// False while its thread is in a call for another rank.
    pub holds_up: bool,
}

pub struct ProgressTable {
    heartbeats: Vec<Arc<Heartbeat>>,
    ranks_per_thread: usize,
    case: Mutex<String>,
}

impl ProgressTable {
    pub fn new(threads: u32, ranks_per_thread: u32) -> Self {
        Self {
            heartbeats: (0..threads * ranks_per_thread).map(|_| Arc::default()).collect(),
            ranks_per_thread: ranks_per_thread as usize,
            case: Mutex::default(),
        }
    }

    /// One for each rank of this process.
    pub fn heartbeats(&self) -> &[Arc<Heartbeat>] {
        &self.heartbeats
    }

    /// For phases that one thread goes through for the whole process.
    pub fn enter(&self, phase: Phase) {
        self.heartbeats.iter().for_each(|rank| rank.enter(phase));
    }

    pub fn set_case(&self, case: String) {
        *self.case.lock().unwrap() = case;
    }

    pub(super) fn case(&self) -> String {
        self.case.lock().unwrap().clone()
    }

    /// Changes whenever any rank gets anywhere.
    pub(super) fn total(&self) -> u64 {
        let steps = |rank: &Arc<Heartbeat>| rank.position.load(Relaxed) + rank.beats.load(Relaxed);
        self.heartbeats.iter().map(steps).sum()
    }

    pub(super) fn expected(&self) -> Duration {
        let longest = self.heartbeats.iter().map(|rank| rank.expected_ms.load(Relaxed)).max();
        Duration::from_millis(longest.unwrap_or(0))
    }

    pub(super) fn is_in_setup(&self) -> bool {
        self.heartbeats
            .iter()
            .any(|rank| rank.phase().is_setup() || rank.is_connecting.load(Relaxed))
    }

    pub fn ranks(&self) -> Vec<RankProgress> {
        let mut all = Vec::new();
        for thread in self.heartbeats.chunks(self.ranks_per_thread) {
            let position = thread.iter().map(|rank| rank.position.load(Relaxed)).min();
            let called = thread.iter().position(|rank| rank.is_called.load(Relaxed));
            all.extend(thread.iter().enumerate().map(|(index, rank)| RankProgress {
                position: position.unwrap_or_default(),
                phase: rank.phase(),
                holds_up: called.is_none_or(|called| called == index),
            }));
        }
        all
    }
}
