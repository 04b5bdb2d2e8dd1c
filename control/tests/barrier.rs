//! The barriers around a timed loop. The watchdog takes over its process, so this has its own.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use control::launch::{Launcher, MpiUse};
use control::watchdog::{ProgressTable, Timeouts, Watchdog};
use control::{Barrier, Leftovers, ThreadGroup, World};

const THREADS: u32 = 3;

#[test]
fn no_thread_leaves_a_barrier_before_the_last_has_arrived() {
    let launcher = Launcher::alone(Default::default());
    let timeouts = Timeouts { operation: Duration::MAX, setup: Duration::MAX };
    let progress = ProgressTable::new(THREADS, 1);
    let watchdog = Watchdog::start(&launcher, progress, timeouts, Leftovers::default()).unwrap();
    let mut world = World::join(&launcher, MpiUse::Nothing, &watchdog).unwrap();
    let (group, arrivals) = (ThreadGroup::new(THREADS), AtomicU32::new(0));
    let seen = system::threads::in_parallel(group.comms(&mut world), |mut comm| {
        let mut seen = Vec::new();
        for round in 0..3 {
            std::thread::sleep(Duration::from_millis(10) * comm.thread as u32);
            arrivals.fetch_add(1, SeqCst);
            match round {
                0 => comm.wait()?,
                1 => comm.start_together()?,
                _ => comm.common_start().map(drop)?,
            }
            seen.push(arrivals.load(SeqCst) / THREADS);
        }
        Ok(seen)
    });
    assert_eq!(seen.unwrap(), [[1, 2, 3]; THREADS as usize]);
}
