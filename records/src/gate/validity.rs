//! What a run must be before its results count.

use itertools::Itertools;

use super::tally::Tally;
use super::verdict::GateFinding;
use crate::record::{End, Run, Setup, run_names};
use crate::text::counted;
use crate::verdict::Outcome;

pub const ONE_RANK: &str = "a communicator of one rank does not measure the interconnect; \
                            start more ranks, or write a rule with ranks = 1";

pub fn completeness(tally: &Tally, end: End) -> GateFinding {
    let rows = counted(tally.rows.keys().map(|row| &row.case).dedup().count(), "case");
    let found = match end {
        End::Complete if tally.rows.is_empty() => "it measured nothing".into(),
        End::Complete => return GateFinding::new(Outcome::Passed, "complete run", rows),
        End::Interrupted => format!("it was interrupted after {rows}"),
        End::TimedOut => format!("it timed out after {rows}"),
        End::Failed => format!("it ended in an error after {rows}"),
        End::CutOff => format!("it is cut off after {rows}"),
        End::WrongData => {
            let found = "the run reports wrong data, though no row has a count of it";
            return GateFinding::new(Outcome::WrongData, "right data", found);
        }
        End::BelowMinBw => "its average is marked FAILED, for missing NCCL_TESTS_MIN_BW".into(),
        End::RankDied => format!("the launcher says that a rank died after {rows}"),
        End::LostRows => {
            format!("the file has lost rows, and is left with {rows}; judge the original")
        }
        End::Interleaved => "two or more jobs wrote one stream; give each a file of its own".into(),
    };
    GateFinding::new(Outcome::Missed, "complete run", found)
}

pub fn data(tally: &Tally, must_be_checked: bool) -> GateFinding {
    const RULE: &str = "right data";
    let checked = tally.rows.iter().filter_map(|(row, stats)| Some((row, stats.wrong?)));
    let wrong = checked.clone().filter(|&(_, wrong)| wrong > 0);
    let wrong =
        wrong.map(|(row, wrong)| format!("{} ({row})", counted(wrong as usize, "wrong element")));
    if let Some(finding) = GateFinding::listing(Outcome::WrongData, RULE, wrong) {
        return finding;
    }
    // One placement is enough, since some collectives define no result in place.
    let checked = checked.map(|(row, _)| &row.case).dedup().count();
    let cases = tally.rows.keys().map(|row| &row.case).dedup().count();
    let unchecked = if must_be_checked { Outcome::Missed } else { Outcome::Noted };
    match checked {
        0 => GateFinding::new(unchecked, RULE, "the data was not checked"),
        _ if checked < cases => GateFinding::new(
            unchecked,
            RULE,
            format!("only {checked} of {cases} cases were checked"),
        ),
        _ => GateFinding::new(Outcome::Passed, RULE, format!("{} checked", counted(cases, "case"))),
    }
}

pub fn injected_faults(setup: &Setup) -> Option<GateFinding> {
    let found = format!("it ran with --inject {}", setup.injected);
    (!setup.injected.is_empty())
        .then(|| GateFinding::new(Outcome::Missed, "no injected faults", found))
}

/// A log or JSON file shows only the average of split groups, which a slow one hides behind.
pub fn every_group(setup: &Setup, tally: &Tally) -> Option<GateFinding> {
    let shows_slowest = tally.has_group_times || setup.has_in_method("a", |average| average == "3");
    if setup.groups <= Some(1) || shows_slowest || tally.rows.is_empty() {
        return None;
    }
    // Only a file that records its split comes from a program that can write each group's time.
    let outcome =
        if setup.has_in_method("split", |_| true) { Outcome::Missed } else { Outcome::Noted };
    let found = "this file has only their average; judge busbw's CSV, or run with -a 3";
    Some(GateFinding::new(outcome, "every group", found))
}

/// Every reason why nothing may be measured against this run.
pub fn defects(run: &Run) -> Vec<GateFinding> {
    let tally = Tally::of(&run.records);
    let findings = [completeness(&tally, run.end), data(&tally, false)];
    findings.into_iter().chain(injected_faults(&run.setup)).filter(GateFinding::fails).collect()
}

pub fn named_defects(runs: &[Run]) -> Vec<GateFinding> {
    let runs = runs.iter().zip(run_names(runs));
    runs.flat_map(|(run, name)| defects(run).into_iter().map(move |it| it.of_run(&name))).collect()
}

/// What a reader of the verdict should know of a run, though it fails nothing.
pub fn notes(setup: &Setup, judges_speed: bool) -> Vec<GateFinding> {
    let mut notes = Vec::new();
    if setup.ranks == Some(1) {
        notes.push(
            "with one rank no data crosses a link, so busbw is 0, or measures only a local copy"
                .into(),
        );
    }
    if let Some(size) = setup.dropped_from {
        notes.push(format!("sizes from {size} up were dropped for lack of memory"));
    }
    if judges_speed && setup.shared_device == Some(true) {
        notes.push("ranks shared a GPU, so these results do not measure the interconnect".into());
    }
    notes.iter().map(|note: &String| GateFinding::new(Outcome::Noted, "set-up", note)).collect()
}
