//! Processes that find each other by `RANK` and `WORLD_SIZE` alone.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use crate::launch::job::{Job, Process, eventually, finish};
use crate::launch::{Outcome, command, under};
use crate::{QUICK, quick, side_by_side};

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn both_ways(size: u32) -> [Job; 2] {
    [Job::of(size), Job::over_tcp(size, listener().1)]
}

fn line(flags: &str) -> String {
    format!("all_gather_perf {QUICK} {flags}")
}

/// The process ids in the table's heading, in order of rank.
pub fn pids(outcome: &Outcome) -> Vec<u32> {
    let ranks = outcome.stdout.lines().filter(|line| line.starts_with("#  Rank"));
    ranks.map(|line| line.split_whitespace().nth(6).unwrap().parse().unwrap()).collect()
}

#[test]
fn ranks_may_start_in_any_order_and_only_the_first_prints() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        side_by_side(both_ways(3), |job| {
            let start = |rank| {
                thread::sleep(Duration::from_millis(50));
                (rank, job.start_rank(rank, &line("")))
            };
            for (rank, process) in order.map(start) {
                let outcome = process.finish();
                match rank {
                    0 => assert_eq!(pids(outcome.passes(1)).len(), 3),
                    _ => assert_eq!(outcome.exits(0).stdout.clone() + &outcome.stderr, ""),
                }
            }
        });
    }
}

#[test]
fn two_jobs_at_once_never_mix() {
    for (a, b) in both_ways(2).into_iter().zip(both_ways(2)) {
        let [a1, b0] = [a.start_rank(1, &line("")), b.start_rank(0, &line(""))];
        let [b1, a0] = [b.start_rank(1, &line("")), a.start_rank(0, &line(""))];
        for processes in [[a0, a1], [b0, b1]] {
            let own = processes.each_ref().map(Process::pid);
            assert_eq!(pids(finish(processes).passes(1)), own);
        }
    }
}

#[test]
fn children_of_one_shell_need_no_setting_even_behind_a_wrapper() {
    let script = r#"export WORLD_SIZE=2
        RANK=1 sh -c '"$0" "$@"; exit $?' "$0" "$@" &
        sleep 0.1; RANK=0 "$0" "$@" && wait $!"#;
    side_by_side(["-b 1K -e 1K", "-b 2K -e 2K"], |flags| {
        let outcome = Process::start(&mut under(&["sh", "-c", script], &line(flags))).finish();
        assert_eq!(pids(outcome.passes(1)).len(), 2);
    });
}

#[test]
fn a_port_names_a_job_on_one_machine_whoever_starts_its_ranks() {
    let job = Job::over_tcp(2, listener().1);
    let first = job.start_rank(0, &format!("LOCAL_WORLD_SIZE=2 {}", line("")));
    let apart = ["sh", "-c", r#"RANK=1 "$0" "$@"; exit $?"#];
    let variables = format!("WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 {}", job.venue);
    let second = Process::start(&mut under(&apart, &format!("{variables} {}", line(""))));
    finish([first, second]).passes(1);
}

#[test]
fn the_wait_has_a_deadline_and_names_who_is_missing() {
    let cases = [(0, "ranks 1, 3 of 4 did not join"), (1, "rank 0 did not answer at")];
    let cases = cases.into_iter().flat_map(|case| both_ways(4).map(|job| (job, case)));
    side_by_side(cases, |(job, (first, explanation))| {
        let others = job.start_rank(2, &line("--setup-timeout 6"));
        let outcome = finish([job.start_rank(first, &line("--setup-timeout 3")), others]);
        outcome.exits(5).prints("Test failure: timed out").explains(explanation);
    });
}

#[test]
fn stray_connections_harm_nothing() {
    let port = listener().1;
    let job = Job::over_tcp(2, port);
    let first = job.start_rank(0, &line(""));
    let connect = || eventually("the listener", || TcpStream::connect(("127.0.0.1", port)).ok());
    let _silent = connect();
    drop(connect());
    for stray in [&b"GET / HTTP/1.0\r\n\r\n"[..], &[0xff; 4], &[0; 4], &[3, 0, 0, 0, 1, 2, 3]] {
        let mut stream = connect();
        stream.write_all(stray).unwrap();
        let _dropped = stream.read_to_end(&mut Vec::new());
    }
    let mut echo = connect();
    std::io::copy(&mut echo.try_clone().unwrap(), &mut echo).unwrap();
    let _of_another_job = job.start_rank(1, &format!("BUSBW_JOB=other {}", line("")));
    let processes = [first, job.start_rank(1, &line(""))];
    let own = processes.each_ref().map(Process::pid);
    assert_eq!(pids(finish(processes).passes(1)), own);
}

#[test]
fn a_port_that_is_taken_is_an_error() {
    let (_holder, port) = listener();
    Job::over_tcp(2, port).start_rank(0, &line("")).finish().exits(1).explains("set MASTER_PORT");
}

#[test]
fn plans_that_differ_are_an_error_that_names_the_difference() {
    for (other, explanation) in [
        (line("-e 8K"), "-e is 8K for rank 1"),
        (line("-g 2"), "-g is 2 for rank 1"),
        (line("-d half"), "-d is half for rank 1"),
        (format!("gather_perf {QUICK}"), "the collective is gather for rank 1"),
        (format!("NCCL_TESTS_SPLIT=%2 {}", line("")), "NCCL_TESTS_SPLIT is"),
    ] {
        let job = Job::of(2);
        finish([job.start_rank(0, &line("")), job.start_rank(1, &other)])
            .exits(2)
            .explains(explanation);
    }
}

#[test]
fn processes_that_make_no_job_are_an_error_in_each() {
    let job = Job::of(3);
    let twins = [0, 1, 1].map(|rank| job.start_rank(rank, &line("")));
    finish(twins).exits(1).explains("busbw: two processes claim rank 1");
    let job = Job::of(2);
    let larger = job.start_rank(1, &format!("WORLD_SIZE=3 {}", line("")));
    finish([job.start_rank(0, &line("")), larger]).exits(1).explains("the same WORLD_SIZE");
}

#[test]
fn half_a_launcher_never_becomes_a_job_of_one_rank() {
    for (variables, explanation) in [
        ("WORLD_SIZE=2", "RANK is not set"),
        ("RANK=2 WORLD_SIZE=2", "ranks count from 0"),
        ("RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2", "set MASTER_ADDR"),
    ] {
        quick(&format!("{variables} all_reduce_perf"), "").exits(1).explains(explanation);
    }
}

#[test]
fn a_job_that_finds_another_at_its_port_says_so() {
    let job = Job::over_tcp(2, listener().1);
    let first = job.start_rank(0, &line(""));
    let other = |rank| job.start_rank(rank, &format!("BUSBW_JOB=other {}", line(""))).finish();
    // Once rank 1 has been turned away, the port is surely taken.
    for rank in [1, 0] {
        other(rank).exits(1).explains("another job answered");
    }
    finish([first, job.start_rank(1, &line(""))]).passes(1);
}

#[test]
fn nccl_comm_id_launches_a_job() {
    let port = listener().1;
    let start = |rank| {
        let variables = format!(
            "NCCL_COMM_ID=127.0.0.1:{port} NCCL_TESTS_COMM_NRANKS=3 NCCL_TESTS_COMM_RANK={rank}"
        );
        Process::start(&mut command(&format!("{variables} {}", line(""))))
    };
    assert_eq!(pids(finish([0, 1, 2].map(start)).passes(1)).len(), 3);
}

#[test]
fn a_pytorch_job_runs_with_one_process_in_each_pod_or_says_what_to_set() {
    let job = Job::over_tcp(8, listener().1);
    let pod = |rank, flags| {
        job.start_rank(rank, &format!("PET_NNODES=2 PET_NPROC_PER_NODE=4 {}", line(flags)))
    };
    assert_eq!(pids(finish([pod(0, "-g 4"), pod(1, "-g 4")]).passes(1)).len(), 8);
    pod(1, "").finish().exits(1).explains("add -g 4");
}

#[test]
fn local_runs_this_process_alone_whatever_the_variables_say() {
    for variables in [
        "RANK=3 WORLD_SIZE=16 MASTER_ADDR=127.0.0.1",
        "WORLD_SIZE=16",
        "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2",
        "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 PMIX_RANK=1",
    ] {
        let outcome = quick(&format!("{variables} all_reduce_perf"), "-g 2 --local");
        assert_eq!(pids(outcome.passes(1)).len(), 2);
    }
}
