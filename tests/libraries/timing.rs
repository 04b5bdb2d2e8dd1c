//! The reported time, held against streams on which each operation takes a known time.

use crate::launch::{Outcome, job};
use crate::stand_in::StandIn;

/// The columns of the two placements' times.
const TIMES: [usize; 2] = [5, 9];

fn number(outcome: &Outcome, column: usize) -> f64 {
    outcome.rows()[0][column].parse().unwrap()
}

/// Each column must show at least the delay, and less than 1.25 times it. A lost divisor shows
/// at least twice the delay, and one operation too many in a loop of three shows 1.33 times.
///
/// Load adds to a time and a miscount multiplies it, so a run that is too slow is tried again with
/// a longer delay. No load excuses one that is too fast.
#[track_caller]
fn shows_the_delay(stand_in: &StandIn, processes: usize, flags: &str, columns: &[usize]) {
    let mut slow = Vec::new();
    for delay in [20_000.0, 60_000.0, 180_000.0, 540_000.0] {
        let line =
            format!("STAND_IN_DELAY_US={delay} all_reduce_perf -b 1K -e 1K -w 0 -c 0 {flags}");
        let outcome = stand_in.run_job(processes, &line);
        let times: Vec<_> =
            columns.iter().map(|&column| number(outcome.exits(0), column)).collect();
        assert!(times.iter().all(|&time| time >= delay), "{times:?} is too fast: {outcome}");
        if times.iter().all(|&time| time < 1.25 * delay) {
            return;
        }
        slow.push((delay, times));
    }
    panic!("`{flags}` is too slow at each delay: {slow:?}");
}

#[test]
fn the_time_of_one_operation_includes_the_wait_for_its_stream() {
    shows_the_delay(&StandIn::nccl(), 1, "-g 2 -n 1", &TIMES);
}

#[test]
fn the_time_is_divided_by_the_iterations() {
    shows_the_delay(&StandIn::nccl(), 1, "-g 2 -n 3", &TIMES);
}

#[test]
fn the_time_is_divided_by_the_operations_of_a_group() {
    shows_the_delay(&StandIn::nccl(), 1, "-g 2 -n 1 -m 3", &TIMES);
}

#[test]
fn the_time_is_divided_by_the_launches_of_a_graph() {
    shows_the_delay(&StandIn::nccl(), 1, "-g 2 -n 1 -G 3", &TIMES);
}

#[test]
fn the_time_is_divided_by_all_three_counts_at_once() {
    shows_the_delay(&StandIn::nccl(), 1, "-n 2 -m 2 -G 2", &TIMES);
}

#[test]
fn the_time_is_one_ranks_however_many_threads_and_processes_there_are() {
    shows_the_delay(&StandIn::nccl(), 1, "-t 2 -n 2", &TIMES);
    shows_the_delay(&StandIn::nccl(), 2, "-n 2", &TIMES);
}

#[test]
fn waiting_inside_the_loop_neither_adds_nor_hides_an_operation() {
    for blocking in 1..=3 {
        shows_the_delay(&StandIn::nccl(), 1, &format!("-g 2 -n 2 -z {blocking}"), &TIMES);
    }
}

#[test]
fn events_time_each_iteration_and_divide_it_by_its_operations() {
    // The shortest and the longest iteration.
    shows_the_delay(&StandIn::nccl(), 1, "-g 2 -n 2 -m 2 -I 1", &[9, 10]);
}

#[test]
fn rccl_is_timed_in_the_same_way() {
    shows_the_delay(&StandIn::new(), 1, "-g 2 -n 2 -G 2", &TIMES);
}

#[test]
fn the_longest_time_is_that_of_the_slowest_process() {
    let line = |delay| format!("STAND_IN_DELAY_US={delay} all_reduce_perf -b 1K -e 1K -n 2 -a 3");
    let outcome = job::finish(StandIn::nccl().start_each(&[line(0), line(30_000)]));
    assert!(TIMES.iter().all(|&column| number(outcome.passes(1), column) >= 30_000.0), "{outcome}");
}
