//! Doing slow, blocking things side by side.

use std::sync::RwLock;
use std::thread;

use anyhow::{Context, Result};

pub const CANNOT_START: &str =
    "cannot start a thread; use fewer ranks in each process, or raise `ulimit -u` and `ulimit -v`";

/// Runs `job` for each item, each on a thread of its own; the first on the caller's.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    job: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    // The jobs may wait for each other, so none runs unless all have a thread.
    let all_started = RwLock::new(false);
    let run = |item| all_started.read().is_ok_and(|started| *started).then(|| job(item));
    thread::scope(|scope| {
        let mut items = items.into_iter();
        let own = items.next();
        let mut gate = all_started.write().unwrap();
        let others = items.map(|item| thread::Builder::new().spawn_scoped(scope, || run(item)));
        let others = others.collect::<Result<Vec<_>, _>>().context(CANNOT_START)?;
        *gate = true;
        drop(gate);
        let others = others.into_iter().filter_map(|other| other.join().expect("a job panicked"));
        own.map(&job).into_iter().chain(others).collect()
    })
}

/// Runs `aside` on another thread while the caller runs `own`.
pub fn both<A, B: Send>(
    own: impl FnOnce() -> A,
    aside: impl FnOnce() -> B + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let aside = thread::Builder::new().spawn_scoped(scope, aside).context(CANNOT_START)?;
        Ok((own(), aside.join().expect("a job panicked")))
    })
}
