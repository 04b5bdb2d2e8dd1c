//! Waiting for another thread or process, with no cost to a short wait.

use std::thread;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// For so small a share of the wait that a timing of it does not show the sleep.
    MaySleep,
    /// For the wait before a clock starts, where any oversleeping would be charged to the others.
    StayAwake,
}

/// Spins, then yields, then sleeps if it may.
pub fn wait_until(pause: Pause, mut is_done: impl FnMut() -> bool) {
    for _ in 0..256 {
        if is_done() {
            return;
        }
        std::hint::spin_loop();
    }
    let started = Instant::now();
    while !is_done() {
        match started.elapsed() {
            waited if pause == Pause::StayAwake || waited < Duration::from_millis(8) => {
                thread::yield_now()
            }
            waited => thread::sleep((waited / 64).min(Duration::from_millis(20))),
        }
    }
}
