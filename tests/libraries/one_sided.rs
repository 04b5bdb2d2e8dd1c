//! `-H`: collectives made of puts and signals.

use crate::launch::job::{self, Process};
use crate::stand_in::{StandIn, called, run_nccl};

const COLLECTIVES: [&str; 6] =
    ["sendrecv", "alltoall", "all_gather", "broadcast", "gather", "scatter"];
const SIZES: &str = "-b 64 -e 4K -f 64 -n 3";

fn each_collective_puts(processes: usize, layout: &str) {
    let stand_in = StandIn::nccl();
    for collective in COLLECTIVES {
        for contexts in [1, 2] {
            let line = format!("{collective}_perf {layout} -R 2 -H {contexts} {SIZES}");
            let job = stand_in.start(processes, &line);
            let outcomes: Vec<_> = job.into_iter().map(Process::finish).collect();
            outcomes[0].passes(2);
            outcomes.iter().for_each(|outcome| _ = outcome.exits(0));
            // A root may have nothing to put.
            let puts = outcomes.iter().any(|outcome| called(outcome, "ncclPutSignal"));
            assert!(puts, "{}", outcomes[0]);
        }
    }
}

#[test]
fn six_collectives_run_as_puts_between_threads() {
    each_collective_puts(1, "-t 2 -g 2");
}

#[test]
fn six_collectives_run_as_puts_between_processes() {
    each_collective_puts(4, "");
}

/// A put does not wait for its target, so it could land before the target has filled its buffer.
#[test]
fn a_fast_ranks_puts_do_not_spoil_a_slow_ranks_check() {
    let stand_in = StandIn::nccl();
    for collective in COLLECTIVES {
        let line =
            |delay| format!("STAND_IN_DELAY_US={delay} {collective}_perf -R 2 -H 1 -c 2 {SIZES}");
        job::finish(stand_in.start_each(&[0, 3000, 0].map(line))).passes(2);
    }
}

#[test]
fn a_put_with_a_wrong_byte_is_caught() {
    run_nccl(&format!("STAND_IN_FAULT=corrupt alltoall_perf -t 2 -R 2 -H 1 {SIZES}")).exits(3);
}

#[test]
fn puts_need_windows_exclude_the_peer_kernels_and_cannot_reduce() {
    for line in ["alltoall_perf -H 1", "alltoall_perf -R 2 -H 1 -D 1", "all_reduce_perf -R 2 -H 1"]
    {
        run_nccl(&format!("{line} -g 2 {SIZES}")).exits(2).explains("-H");
    }
}

#[test]
fn a_communicator_without_puts_is_an_error() {
    let line = format!("STAND_IN_FAULT=no-host-rma alltoall_perf -g 2 -R 2 -H 1 {SIZES}");
    run_nccl(&line).exits(1).explains("drop -H");
}
