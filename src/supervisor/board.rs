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
    Meeting,
    Teardown,
    EndingMpi,
}

impl Phase {
    const DESCRIBED: [(Self, &str); 10] = [
        (Self::StartingMpi, "MPI's start-up"),
        (Self::Joining, "joining the job"),
        (Self::FindingDevices, "loading the library and finding devices"),
        (Self::Connecting, "setting up the communicator and buffers"),
        (Self::WarmUp, "warm-up"),
        (Self::Timing, "the timed loop"),
        (Self::Checking, "the check"),
        (Self::Meeting, "the wait for the other ranks"),
        (Self::Teardown, "teardown"),
        (Self::EndingMpi, "MPI's shutdown"),
    ];

    pub fn description(self) -> &'static str {
        Self::DESCRIBED[self as usize].1
    }
}

/// One rank's entry. Only that rank's thread writes to it.
#[derive(Default)]
#[repr(align(128))]
pub struct Pulse {
    /// Counts phases and steps. All ranks go through the same ones, so the lowest is behind.
    position: AtomicU64,
    /// Counts progress that other ranks do not share.
    beats: AtomicU64,
    phase: AtomicU8,
    expected_ms: AtomicU64,
    is_called: AtomicBool,
}

impl Pulse {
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

    /// Runs a call that is made for this rank, and that the thread's other ranks wait for.
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        self.is_called.store(true, Relaxed);
        let outcome = call();
        self.is_called.store(false, Relaxed);
        outcome
    }

    /// Says how long this phase may rightly go without a sign of progress.
    pub fn expect(&self, time: Duration) {
        self.expected_ms.store(time.as_millis() as u64, Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whereabouts {
    /// That of the hindmost rank of its thread.
    pub position: u64,
    pub phase: Phase,
    /// False while its thread is in a call for another rank.
    pub holds_up: bool,
}

pub struct Board {
    pulses: Vec<Arc<Pulse>>,
    ranks_per_thread: usize,
    case: Mutex<String>,
}

impl Board {
    pub fn new(threads: u32, ranks_per_thread: u32) -> Self {
        Self {
            pulses: (0..threads * ranks_per_thread).map(|_| Arc::default()).collect(),
            ranks_per_thread: ranks_per_thread as usize,
            case: Mutex::default(),
        }
    }

    pub(super) fn ranks(&self) -> u32 {
        self.pulses.len() as u32
    }

    pub fn pulse(&self, local_rank: usize) -> Arc<Pulse> {
        self.pulses[local_rank].clone()
    }

    /// For phases that one thread goes through for the whole process.
    pub fn enter(&self, phase: Phase) {
        self.pulses.iter().for_each(|pulse| pulse.enter(phase));
    }

    pub fn set_case(&self, case: String) {
        *self.case.lock().unwrap() = case;
    }

    pub(super) fn case(&self) -> String {
        self.case.lock().unwrap().clone()
    }

    /// Changes whenever any rank gets anywhere.
    pub(super) fn progress(&self) -> u64 {
        self.pulses
            .iter()
            .map(|pulse| pulse.position.load(Relaxed) + pulse.beats.load(Relaxed))
            .sum()
    }

    pub(super) fn expected(&self) -> Duration {
        Duration::from_millis(
            self.pulses.iter().map(|pulse| pulse.expected_ms.load(Relaxed)).max().unwrap_or(0),
        )
    }

    pub fn whereabouts(&self) -> Vec<Whereabouts> {
        let mut all = Vec::new();
        for thread in self.pulses.chunks(self.ranks_per_thread) {
            let position = thread.iter().map(|pulse| pulse.position.load(Relaxed)).min();
            let called = thread.iter().position(|pulse| pulse.is_called.load(Relaxed));
            all.extend(thread.iter().enumerate().map(|(index, pulse)| Whereabouts {
                position: position.unwrap_or_default(),
                phase: Phase::DESCRIBED[pulse.phase.load(Relaxed) as usize].0,
                holds_up: called.is_none_or(|called| called == index),
            }));
        }
        all
    }
}
