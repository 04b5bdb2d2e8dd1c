//! Waiting for another thread or process, with no cost to a short wait.

use std::thread;
use std::time::{Duration, Instant};

/// Spins, then yields, then sleeps for so small a share of the wait that timings do not show it.
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    for _ in 0..256 {
        if is_done() {
            return;
        }
        std::hint::spin_loop();
    }
    let started = Instant::now();
    while !is_done() {
        match started.elapsed() {
            waited if waited < Duration::from_millis(8) => thread::yield_now(),
            waited => thread::sleep((waited / 64).min(Duration::from_millis(20))),
        }
    }
}
