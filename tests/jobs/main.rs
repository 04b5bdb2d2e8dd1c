//! The benchmark binaries, run as users run them. Nothing here needs a GPU.

mod columns;
mod false_passes;
mod files;
mod flags;
mod hangs;
#[path = "../launch/mod.rs"]
mod launch;
mod launchers;
mod meeting;
mod old_outputs;
mod random_runs;
mod signals;
mod standard_output;
mod variables;
mod wrong_data;

/// One small row on the `host` backend. Later flags override these.
const QUICK: &str = "--backend host -b 4K -e 4K -n 1";

/// Runs `QUICK` with `flags`. `program` may have variables before it.
fn quick(program: &str, flags: &str) -> launch::Outcome {
    launch::run(&format!("{program} {QUICK} {flags}"))
}

/// For cases that spend their time waiting.
fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}
