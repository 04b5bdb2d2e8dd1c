//! The verdict on a benchmark that is running, and the function that gives every status.

use itertools::Itertools;
use records::failure::{Failure, Status};
use records::gate::Rule;
use records::gate::live::LiveJudge;
use records::record::Setup;
use records::verdict::{Outcome, decide};

use crate::desk::Desk;
use crate::flags::answer_of;
use crate::runs::*;

fn judge(flags: &str, min_bw: Option<f64>) -> LiveJudge {
    let mut spec = Desk::new().spec(flags);
    spec.rules.extend(min_bw.map(Rule::of_min_bw_variable));
    LiveJudge::prepare(&spec, None, Setup::default()).unwrap()
}

/// Gives both placements of one row this busbw, and each this many failed checks.
fn observe(judge: &mut LiveJudge, busbw: f64, failed_checks: u64) {
    observe_of("all_reduce", judge, busbw, failed_checks);
}

fn observe_of(collective: &str, judge: &mut LiveJudge, busbw: f64, failed_checks: u64) {
    for mut record in sweep(collective, 8, [G]).records {
        record.busbw_gb_s = busbw;
        record.wrong = Some(failed_checks);
        judge.observe(&record, busbw, failed_checks);
    }
}

#[test]
fn the_gravest_outcome_decides_in_any_order() {
    let gravest_first = [
        (Outcome::WrongData, 3),
        (Outcome::CutShort(Status::Signal(2)), 130),
        (Outcome::Hung, 5),
        (Outcome::Error, 1),
        (Outcome::Missed, 4),
        (Outcome::Noted, 0),
        (Outcome::Passed, 0),
    ];
    for (place, &(graver, code)) in gravest_first.iter().enumerate() {
        assert_eq!(graver.fails(), code != 0);
        for &(lesser, _) in &gravest_first[place..] {
            assert_eq!(decide([graver, lesser]).code(), code);
            assert_eq!(decide([lesser, graver]).code(), code);
        }
    }
}

#[test]
fn nothing_checked_is_no_pass() {
    assert_eq!(decide([]), Status::GateMissed);
    answer_of(judge("", None).end_run(None).0).is(4, "measured nothing");
}

#[test]
fn a_pass_is_announced_only_where_a_gate_was_asked_for() {
    for (flags, lines) in [("", 0), ("--min-busbw 1", 4)] {
        let mut judge = judge(flags, None);
        observe(&mut judge, 100.0, 0);
        assert_eq!(judge.end_table("all_reduce").is_fast_enough, None);
        let (verdict, _) = judge.end_run(None);
        assert!(verdict.failure.is_none());
        assert_eq!(verdict.pass_lines.len(), lines);
    }
}

#[test]
fn nccl_tests_min_bw_allows_nine_tenths() {
    for (busbw, code, words) in
        [(90.0, 0, ""), (89.9, 4, "at least 90 GB/s (90% of NCCL_TESTS_MIN_BW): 89.90 GB/s")]
    {
        let mut judge = judge("", Some(100.0));
        observe(&mut judge, busbw, 0);
        assert_eq!(judge.end_table("all_reduce").is_fast_enough, Some(code == 0));
        answer_of(judge.end_run(None).0).is(code, words);
    }
}

#[test]
fn one_table_does_not_cover_for_the_average_of_another() {
    for rates in [50.0, 400.0].into_iter().permutations(2) {
        let mut judge = judge("", Some(100.0));
        for (collective, busbw) in ["all_reduce", "reduce"].into_iter().zip(rates) {
            observe_of(collective, &mut judge, busbw, 0);
            let table = judge.end_table(collective);
            assert_eq!((table.average_busbw(), table.is_fast_enough), (busbw, Some(busbw > 90.0)));
        }
        let (verdict, _) = judge.end_run(None);
        assert_eq!(verdict.totals.average_busbw(), 225.0);
        answer_of(verdict).is(4, "NCCL_TESTS_MIN_BW): 50.00 GB/s");
    }
}

#[test]
fn a_failed_check_comes_before_a_miss_and_before_what_cut_the_run_short() {
    let ended_by = |cut_short| {
        let mut judge = judge("--min-busbw 999", None);
        observe(&mut judge, 100.0, 3);
        answer_of(judge.end_run(cut_short).0)
    };
    ended_by(None).is(3, "6 checks failed");
    ended_by(Some(Failure::new(Status::TimedOut, "rank 3 hangs")))
        .is(3, "6 checks failed, and then: rank 3 hangs");
}

#[test]
fn the_junit_file_of_a_run_that_was_cut_short_has_a_failure() {
    let desk = Desk::new();
    let mut judge =
        LiveJudge::prepare(&desk.spec("--junit j.xml"), None, Setup::default()).unwrap();
    observe(&mut judge, 100.0, 0);
    judge.end_run(Some(Failure::new(Status::TimedOut, "rank 3 hangs"))).1.unwrap();
    assert!(
        desk.read("j.xml").contains(r#"<failure type="MISS" message="it timed out after 1 case"#)
    );
}
