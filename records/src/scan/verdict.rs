//! The verdict on a scan.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::blame::{self, Culprit, ScanFinding};
use super::caveats;
use super::evidence::Evidence;
use super::results::Fault;
use crate::failure::{Failure, Status};
use crate::text::{counted, printable};
use crate::verdict::{Outcome, decide};

pub struct ScanVerdict {
    pub headline: String,
    /// The gravest first.
    pub findings: Vec<ScanFinding>,
    /// Why the scan can't tell. Any of these keeps it from passing.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
    /// The hosts to leave out of a job, so that it meets none of the culprits.
    pub excluded: BTreeSet<String>,
}

impl ScanVerdict {
    pub fn of(evidence: &Evidence) -> Self {
        let results = evidence.results;
        let findings = blame::findings(evidence);
        let placed =
            findings.iter().filter(|it| !matches!(it.culprit, Culprit::Unknown(_))).count();
        let doubts = caveats::doubts(evidence, placed < findings.len());

        let tested = evidence.pairs.iter().filter(|history| !history.pair.is_alone()).count();
        let all_pairs = results.units.len() * (results.units.len() - 1) / 2;
        let scope = format!(
            "{}, {tested} of {} tested, {}",
            counted(results.units.len(), results.kind.noun()),
            counted(all_pairs, "pair"),
            counted(results.rounds() as usize, "round")
        );
        let loss = caveats::undetectable_loss(evidence);
        let headline = if placed > 0 {
            format!("Scan found {}: {scope}", counted(placed, "fault"))
        } else if !doubts.is_empty() {
            format!("Scan can't tell: {scope}")
        } else if loss > 0.25 {
            format!("Scan passed: {scope}; too noisy to show a loss under {:.0}%", 100.0 * loss)
        } else {
            format!("Scan passed: {scope}")
        };
        let notes = caveats::notes(evidence, tested < all_pairs);
        let excluded = blame::hosts_to_exclude(results, &findings);
        Self { headline, findings, doubts, notes, excluded }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        let faults = self.findings.iter().map(|finding| match finding.fault {
            Fault::WrongData => Outcome::WrongData,
            Fault::Hung => Outcome::Hung,
            Fault::Error => Outcome::Error,
            Fault::Slow => Outcome::Missed,
        });
        faults.chain([Outcome::of(self.doubts.is_empty())])
    }

    /// The status, the headline and the gravest finding or doubt, unless the scan passed.
    pub fn failure(&self) -> Option<Failure> {
        let status = decide(self.outcomes());
        (status != Status::Passed).then(|| Failure::new(status, self.lines()[..2].join("\n")))
    }

    pub fn lines(&self) -> Vec<String> {
        const MOST_FINDINGS: usize = 40;
        let mut lines = vec![self.headline.clone()];
        for (place, it) in (1..).zip(&self.findings).take(MOST_FINDINGS) {
            lines.push(format!("{place:3}. {:5} {}: {}", it.fault.word(), it.subject, it.found));
        }
        if let rest @ 1.. = self.findings.len().saturating_sub(MOST_FINDINGS) {
            lines.push(format!("     and {rest} more; `busbw report` lists them from --csv"));
        }
        lines.extend(self.doubts.iter().map(|doubt| format!("Can't tell: {doubt}")));
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}")));
        if !self.excluded.is_empty() {
            lines.push(format!("Hosts to exclude: {}", printable(&self.excluded.iter().join(","))));
        }
        lines
    }
}
