//! A short `-T` ends neither a slow start nor a long loop that is making progress.

use crate::launch::job::finish;
use crate::stand_in::{StandIn, run_nccl};

const SLOW_START: &str = "STAND_IN_SETUP_MS=2500 all_reduce_perf -b 4K -e 4K -n 2 -T 1";
const SLOW_OPERATIONS: &str = "STAND_IN_DELAY_US=60000 all_reduce_perf -g 2 -b 4K -e 4K -T 1";

#[test]
fn setting_up_and_connecting_may_take_longer_than_the_timeout() {
    run_nccl(&format!("{SLOW_START} -g 2")).passes(1);
}

#[test]
fn a_job_of_several_processes_may_start_slowly_too() {
    StandIn::nccl().run_job(2, SLOW_START).passes(1);
}

#[test]
fn queued_operations_may_take_longer_than_the_timeout() {
    let stand_in = StandIn::nccl();
    let jobs = ["-n 45", "-n 9 -m 5", "-n 9 -G 5", "-n 1 -w 40"]
        .map(|flags| stand_in.start(1, &format!("{SLOW_OPERATIONS} --out_of_place 1 {flags}")));
    jobs.into_iter().for_each(|job| _ = finish(job).exits(0));
}

/// The allowance for queued work follows from the first operation's time, which is short here.
#[test]
fn a_hang_in_a_long_loop_of_quick_operations_is_still_found() {
    run_nccl("all_reduce_perf -g 2 -b 4K -e 4K -w 0 -n 200 -T 1 --inject hang@1").exits(5);
}
