//! What a scan could not see. A doubt keeps it from passing, and a note does not.

use itertools::Itertools;

use super::evidence::{Evidence, State};
use super::results::Path;
use crate::record::End;
use crate::text::{counted, printable};
use crate::units::rate;

/// The largest share of a median that a pair could lose and still pass.
pub fn undetectable_loss(evidence: &Evidence) -> f64 {
    if evidence.results.min_busbw.is_some() {
        return 0.0;
    }
    evidence.fleet.values().map(|fleet| fleet.tolerated_loss()).fold(0.0, f64::max)
}

pub fn doubts(evidence: &Evidence, has_unplaced_failures: bool) -> Vec<String> {
    let results = evidence.results;
    let noun = results.kind.noun();
    let mut doubts = Vec::new();
    if results.end != End::Complete {
        doubts.push(format!("the scan did not finish ({})", results.end.words()));
    }
    if has_unplaced_failures {
        doubts.push(if results.count() <= 2 {
            let units = counted(results.units.len(), noun);
            format!("with only {units} there is no third to show which is at fault")
        } else if Path::ALL.iter().all(|&path| evidence.has_healthy_majority(path)) {
            "some failed tests could not be repeated often enough to place the fault".into()
        } else {
            format!(
                "there is no healthy majority: half or more of the {noun}s fail with every partner"
            )
        });
    }

    let fast = evidence.outliers().filter(|history| history.state == State::FasterThanFleet);
    let fast = fast.filter(|history| evidence.is_confirmed(&[history]));
    if let Some(fast) = results.name_all(fast.flat_map(|history| history.pair.units())) {
        doubts.push(format!(
            "there is no healthy majority: most {noun}s are far slower than {fast}; \
             give --min-busbw to say what is right"
        ));
    }

    let is_unjudged = |unit, path| {
        evidence.is_tested(unit, path)
            && evidence.pairs_of(unit, path).all(|history| history.state == State::Unjudged)
    };
    let unjudged =
        (0..results.count()).filter(|&it| Path::ALL.iter().any(|&on| is_unjudged(it, on)));
    if let Some(unjudged) = results.name_all(unjudged) {
        doubts.push(format!(
            "too few comparable tests to judge the speed of {unjudged}; \
             give --min-busbw, or scan more {noun}s of that kind"
        ));
    }

    if let Some(halted) = results.name_all(evidence.halted.iter().copied()) {
        doubts.push(format!(
            "{halted} took no further part after a test that did not finish; \
             exclude the faulty hosts and scan again"
        ));
    }
    let is_tested = |unit| Path::ALL.iter().any(|&path| evidence.is_tested(unit, path));
    let untested =
        (0..results.count()).filter(|it| !evidence.halted.contains(it) && !is_tested(*it));
    if let Some(untested) = results.name_all(untested) {
        doubts.push(format!("there is no test of {untested}"));
    }

    // A link at half its rate is the commonest fault, so a scan that could miss one must not pass.
    // `host` has no links, and its noise is only that of ranks taking turns at a core.
    let loss = undetectable_loss(evidence);
    if loss >= 0.5 && results.setup.backend.as_deref() != Some("host") {
        doubts.push(format!(
            "the times are too noisy to show a loss under {:.0}%; \
             scan idle machines with a core for each rank, or give --min-busbw",
            100.0 * loss
        ));
    }
    if !results.setup.injected.is_empty() {
        doubts.push(format!("faults were injected: {}", printable(&results.setup.injected)));
    }
    doubts
}

/// The limit of each class of pairs, and then what a pass does not prove.
pub fn notes(evidence: &Evidence, is_sampled: bool) -> Vec<String> {
    let results = evidence.results;
    let limits = evidence.fleet.iter().map(|(&class, fleet)| {
        let limit = evidence.limit(class, &[]).map_or("not judged".into(), |limit| {
            let spread = 100.0 * fleet.spread;
            let share = 100.0 * limit / fleet.median;
            let limit = rate(limit);
            format!("spread {spread:.1}%, slow below {limit} GB/s ({share:.0}% of the median)")
        });
        format!("{}: median {} GB/s, {limit}", results.describe(class), rate(fleet.median))
    });
    let mut notes = limits.collect_vec();
    let transients = evidence.pairs.iter().filter(|history| history.is_transient).count();
    if transients > 0 {
        notes.push(format!(
            "{} looked slow at first and not when retested, which is noise or congestion",
            counted(transients, "test")
        ));
    }
    if results.min_busbw.is_none() {
        notes.push("a fleet that is slow throughout passes, unless --min-busbw is given".into());
    }
    if results.setup.shared_device == Some(true) {
        notes.push("ranks share a GPU, so these results do not measure the interconnect".into());
    }
    if is_sampled && evidence.halted.is_empty() && results.end == End::Complete {
        notes
            .push("a bad link shows only if its pair is tested; --all-pairs tests them all".into());
    }
    notes
}
