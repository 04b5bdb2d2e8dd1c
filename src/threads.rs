//! Doing slow, blocking things side by side.

use std::thread;

use anyhow::Result;

/// Runs `job` for each item, each on a thread of its own; the first on the caller's.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    job: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let mut items = items.into_iter();
        let own = items.next();
        let others: Vec<_> = items.map(|item| scope.spawn(|| job(item))).collect();
        let others =
            others.into_iter().map(|other| other.join().expect("a panic ends the process"));
        own.map(&job).into_iter().chain(others).collect()
    })
}

/// Runs `aside` on another thread while the caller runs `own`.
pub fn both<A, B: Send>(own: impl FnOnce() -> A, aside: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let aside = scope.spawn(aside);
        (own(), aside.join().expect("a panic ends the process"))
    })
}
