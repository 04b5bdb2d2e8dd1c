//! Which unit or link is at fault.
//!
//! A failed test of a pair has three possible causes: either unit, or the link between them. Units
//! are considered first, since one bad unit explains all the pairs that it is in. A failure that
//! no unit explains is its link's fault if both units do well with others, and otherwise nobody's.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::evidence::{Evidence, PairHistory};
use super::results::{Fault, Halt, Pair, Path, ScanResults};
use crate::text::{counted, printable};
use crate::units::rate;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Culprit {
    Unit(u32),
    Link(Pair),
    /// One of the two or the link between them, in a test that could not be repeated.
    Either(Pair),
    /// A test failed, and nothing shows whose fault it is.
    Unknown(Pair),
}

impl Culprit {
    /// The units that are, or may be, at fault.
    pub fn units(self) -> Vec<u32> {
        match self {
            Self::Unit(unit) => vec![unit],
            Self::Link(pair) | Self::Either(pair) => pair.units().collect(),
            Self::Unknown(_) => Vec::new(),
        }
    }

    pub fn name(self, results: &ScanResults) -> String {
        let both = |pair: Pair| pair.units().map(|unit| results.name(unit)).join(" and ");
        match self {
            Self::Unit(unit) => results.name(unit),
            Self::Link(pair) => format!("the link between {}", both(pair)),
            Self::Either(pair) => format!("one or both of {}", both(pair)),
            Self::Unknown(pair) => format!("the test of {}", both(pair)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ScanFinding {
    pub fault: Fault,
    pub culprit: Culprit,
    /// The culprit in words.
    pub subject: String,
    pub found: String,
    /// Orders the findings of one fault: the lower, the worse.
    score: f64,
}

/// The gravest first.
pub(super) fn findings(evidence: &Evidence) -> Vec<ScanFinding> {
    let can_blame = Path::ALL.map(|path| evidence.has_healthy_majority(path));
    let blame = Blame { evidence, can_blame };
    let units = blame.faulty_units();
    let pairs = blame.unexplained_pairs(&units);
    let mut findings = [unfinished_tests(evidence.results), units, pairs].concat();
    findings.sort_by(|a, b| a.fault.cmp(&b.fault).then(a.score.total_cmp(&b.score)));
    findings
}

/// Such a test cannot be repeated, so only a unit that was alone or never arrived is singled out.
fn unfinished_tests(results: &ScanResults) -> Vec<ScanFinding> {
    let halted = results.tests.iter().filter_map(|test| Some((test.pair, test.halt.as_deref()?)));
    let blame = |(pair, Halt { fault, late, detail }): (Pair, &Halt)| {
        let (culprit, found) = match late {
            _ if pair.is_alone() => (Culprit::Unit(pair.0), format!("alone, {detail}")),
            Some(late) => {
                let other = results.name(pair.other(*late));
                (Culprit::Unit(*late), format!("did not arrive while {other} waited; {detail}"))
            }
            None => (Culprit::Either(pair), detail.clone()),
        };
        let subject = culprit.name(results);
        ScanFinding { fault: *fault, culprit, subject, found: printable(&found), score: 0.0 }
    };
    halted.map(blame).collect()
}

struct Blame<'a> {
    evidence: &'a Evidence<'a>,
    /// For each path, whether most units are healthy there, so that the others stand out.
    can_blame: [bool; 3],
}

impl Blame<'_> {
    /// One finding for each fault of each unit, on however many paths it shows.
    fn faulty_units(&self) -> Vec<ScanFinding> {
        let mut findings = Vec::new();
        for (unit, path) in (0..self.evidence.results.count()).cartesian_product(Path::ALL) {
            if self.always_corrupts(unit, path) {
                let pairs = self.evidence.pairs_of(unit, path).collect_vec();
                findings.push(self.finding(Culprit::Unit(unit), &pairs));
            }
            let failures = self.evidence.failures(unit, path);
            if self.is_at_fault(unit, path, &failures) {
                // A fault of just one pair among several may be that link's own.
                let by_fault = failures.into_iter().into_group_map_by(|history| history.fault());
                let has_repeats = by_fault.values().any(|pairs| pairs.len() > 1);
                let own = by_fault.values().filter(|pairs| pairs.len() > 1 || !has_repeats);
                findings.extend(own.map(|pairs| self.finding(Culprit::Unit(unit), pairs)));
            }
        }
        findings.sort_by_key(|finding| (finding.culprit, finding.fault));
        findings.dedup_by_key(|finding| (finding.culprit, finding.fault));
        findings
    }

    /// Whether all of a unit's pairs had wrong data, and two of its partners had right data with
    /// others. That places the fault however slow or noisy those partners are.
    fn always_corrupts(&self, unit: u32, path: Path) -> bool {
        let pairs_of = |unit| self.evidence.pairs_of(unit, path);
        let partners = pairs_of(unit).map(|history| history.pair.other(unit));
        let cleared = partners.filter(|&partner| pairs_of(partner).any(|it| it.wrong_tests == 0));
        pairs_of(unit).all(|history| history.wrong_tests > 0) && cleared.count() >= 2
    }

    /// A unit that fails alone has no partner to blame, but to be slow it needs healthy peers or
    /// `--min-busbw`. A suspect must fail with two trusted partners, since one could be a bad
    /// link. A unit that passed with some partners may have a fault that comes and goes: it is
    /// blamed if most of its pairs fail, and at least three.
    fn is_at_fault(&self, unit: u32, path: Path, failures: &[&PairHistory]) -> bool {
        let evidence = self.evidence;
        if path == Path::Alone {
            let needs_no_peers = evidence.results.min_busbw.is_some()
                || failures.iter().any(|history| history.wrong_tests > 0);
            self.is_proven(failures) && (needs_no_peers || self.can_blame[path as usize])
        } else if !self.can_blame[path as usize] {
            false
        } else if evidence.is_trusted(unit, path) {
            let proven = failures.iter().filter(|&&history| self.is_proven(&[history])).count();
            proven >= 3 && 2 * proven > evidence.pairs_of(unit, path).count()
        } else {
            evidence.has_two_trusted_partners(unit, path) && self.is_proven(failures)
        }
    }

    /// Wrong data is proof in itself. A low speed must have been confirmed by retests.
    fn is_proven(&self, failures: &[&PairHistory]) -> bool {
        failures.iter().any(|it| it.wrong_tests > 0) || self.evidence.is_confirmed(failures)
    }

    /// Any faulty unit explains a slow pair, but only a corrupting one explains wrong data.
    fn unexplained_pairs(&self, faulty_units: &[ScanFinding]) -> Vec<ScanFinding> {
        let faults = faulty_units.iter().map(|it| (it.culprit, it.fault)).into_group_map();
        let mut findings = Vec::new();
        for history in self.evidence.pairs.iter().filter(|history| history.fault().is_some()) {
            let of_units = history.pair.units().filter_map(|it| faults.get(&Culprit::Unit(it)));
            if of_units.flatten().any(|&it| it == Fault::WrongData || history.wrong_tests == 0) {
                continue;
            }
            let is_link = self.evidence.trusts_both_units(history)
                && self.can_blame[history.class.path as usize]
                && self.is_proven(&[history]);
            let culprit = if is_link { Culprit::Link } else { Culprit::Unknown };
            findings.push(self.finding(culprit(history.pair), &[history]));
        }
        findings
    }

    /// `failures` all have the same fault.
    fn finding(&self, culprit: Culprit, failures: &[&PairHistory]) -> ScanFinding {
        let evidence = self.evidence;
        let fault = failures[0].fault().expect("only a failing pair is blamed");
        let tests = counted(failures.iter().map(|history| history.tests as usize).sum(), "test");
        let partners = match culprit {
            _ if failures[0].pair.is_alone() => " alone".into(),
            Culprit::Unit(_) => format!(" with {}", counted(failures.len(), "good partner")),
            Culprit::Link(_) => "; both ends do well with others".into(),
            _ => String::new(),
        };
        let (found, score) = if fault == Fault::WrongData {
            let wrong: u32 = failures.iter().map(|history| history.wrong_tests).sum();
            (format!("wrong data in {wrong} of {tests}{partners}"), -f64::from(wrong))
        } else {
            let limit = |it: &PairHistory| evidence.limit(it.class, &[]).unwrap_or(f64::MAX);
            let shares = failures.iter().map(|it| (it.best_busbw / limit(it), it));
            let (share, best) = shares.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is one");
            let standard = match evidence.results.min_busbw {
                Some(least) if best.best_busbw < least => format!("under --min-busbw {least}"),
                _ => format!("against a median of {}", rate(evidence.fleet[&best.class].median)),
            };
            let busbw = rate(best.best_busbw);
            (format!("at best {busbw} GB/s, {standard}, in {tests}{partners}"), share)
        };
        ScanFinding { fault, culprit, subject: culprit.name(evidence.results), found, score }
    }
}

/// A bad link is out of a job as soon as one of its ends is, so only one end is listed: none if
/// one is there already, and else the end that has more bad links.
pub(super) fn hosts_to_exclude(
    results: &ScanResults,
    findings: &[ScanFinding],
) -> BTreeSet<String> {
    let host = |unit| results.unit(unit).host.clone();
    let mut hosts = BTreeSet::new();
    let mut links = Vec::new();
    for finding in findings {
        match finding.culprit {
            Culprit::Link(pair) => links.push([host(pair.0), host(pair.1)]),
            culprit => hosts.extend(culprit.units().into_iter().map(host)),
        }
    }
    let bad_links = links.iter().flatten().counts();
    for ends in &links {
        if !ends.iter().any(|end| hosts.contains(end)) {
            hosts.extend(ends.iter().max_by_key(|end| bad_links[end]).cloned());
        }
    }
    hosts
}
