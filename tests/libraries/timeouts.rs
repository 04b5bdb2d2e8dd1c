//! A short `-T` ends neither a slow start nor a long loop that is making progress.

use crate::stand_in::{StandIn, run_nccl};

const SLOW_START: &str = "STAND_IN_SETUP_MS=2500 all_reduce_perf -b 4K -e 4K -n 2 -T 1";
const SLOW_OPERATIONS: &str = "STAND_IN_DELAY_US=20000 all_reduce_perf -g 2 -b 4K -e 4K -T 1";

#[test]
fn setting_up_and_connecting_may_take_longer_than_the_timeout() {
    run_nccl(&format!("{SLOW_START} -g 2")).passes(1);
}

#[test]
fn a_job_of_several_processes_may_start_slowly_too() {
    StandIn::nccl().run_job(2, SLOW_START).passes(1);
}

#[test]
fn a_timed_loop_of_queued_operations_may_take_longer_than_the_timeout() {
    run_nccl(&format!("{SLOW_OPERATIONS} -n 150")).passes(1);
}
