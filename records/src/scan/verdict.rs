//! Who is to blame, the gravest first, and what the scan could not see.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::evidence::{Evidence, Link, State};
use super::results::{Fault, Halt, Pair, Path, ScanResults};
use crate::failure::{Failure, Status};
use crate::record::End;
use crate::text::{counted, printable};
use crate::units::rate;
use crate::verdict::{Outcome, decide};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Culprit {
    Unit(u32),
    Link(Pair),
    /// One of the two or the link between them, in a test that could not be repeated.
    Either(Pair),
    /// A test failed, and nothing shows whose fault it is.
    Unknown(Pair),
}

#[derive(Clone, Debug)]
pub struct ScanFinding {
    pub fault: Fault,
    pub culprit: Culprit,
    pub subject: String,
    pub found: String,
    /// The best figure, over its limit.
    share: f64,
}

pub struct ScanVerdict {
    pub findings: Vec<ScanFinding>,
    /// Why the scan can't tell. Any of these keeps it from passing.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
    /// Hosts without which every finding that has a culprit is out of a job.
    pub excluded: BTreeSet<String>,
    scope: String,
    /// The largest share of a median that could be lost unnoticed.
    blind_to: f64,
}

impl Fault {
    pub fn word(self) -> &'static str {
        match self {
            Self::WrongData => "WRONG",
            Self::Hung => "HUNG",
            Self::Error => "ERROR",
            Self::Slow => "SLOW",
        }
    }
}

impl ScanVerdict {
    pub fn of(evidence: &Evidence) -> Self {
        let survey = evidence.survey;
        let mut findings = [halts(survey), failures(evidence)].concat();
        findings.sort_by(|a, b| a.fault.cmp(&b.fault).then(a.share.total_cmp(&b.share)));
        let links = evidence.links.iter().filter(|link| !link.pair.is_alone()).count();
        let all_links = survey.units.len() * (survey.units.len() - 1) / 2;
        let units = counted(survey.units.len(), survey.kind.noun());
        let mut notes = standards(evidence);
        if links < all_links && !evidence.is_out.contains(&true) && survey.end == End::Complete {
            notes.push("a fault of one link alone shows only if that link is tested; --all-pairs tests them all".into());
        }
        let of_fleet = evidence.norms.values().filter(|_| survey.min_busbw.is_none());
        let losses = of_fleet.filter_map(|norm| Some(1.0 - norm.limit(&[])? / norm.median));
        let (blind_to, mut doubts) = (losses.fold(0.0, f64::max), doubts(evidence, &findings));
        // A link at half its rate is the commonest fault, so a scan that could miss one must not pass.
        // `host` has no links, and its noise is only that of ranks taking turns at a core.
        if blind_to >= 0.5 && survey.setup.backend.as_deref() != Some("host") {
            doubts.push(format!(
                "the times are too noisy to show a loss under {:.0}%; scan idle machines with a core for each rank, or give --min-busbw",
                100.0 * blind_to
            ));
        }
        Self {
            blind_to,
            doubts,
            excluded: excluded(survey, &findings),
            findings,
            notes,
            scope: format!(
                "{units}, {links} of {} tested, {}",
                counted(all_links, "link"),
                counted(survey.rounds() as usize, "round")
            ),
        }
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

    pub fn passed(&self) -> bool {
        self.failure().is_none()
    }

    /// The status and the gravest finding, unless the scan passed.
    pub fn failure(&self) -> Option<Failure> {
        let status = decide(self.outcomes());
        (status != Status::Passed).then(|| Failure::new(status, self.lines()[..2].join("\n")))
    }

    pub fn headline(&self) -> String {
        let blamed = self.findings.iter().filter(|it| !matches!(it.culprit, Culprit::Unknown(_)));
        match (blamed.count(), self.doubts.is_empty()) {
            (0, true) if self.blind_to > 0.25 => format!(
                "Scan passed: {}; too noisy to show a loss under {:.0}%",
                self.scope,
                100.0 * self.blind_to
            ),
            (0, true) => format!("Scan passed: {}", self.scope),
            (0, false) => format!("Scan can't tell: {}", self.scope),
            (faults, _) => format!("Scan found {}: {}", counted(faults, "fault"), self.scope),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        const MOST_FINDINGS: usize = 40;
        let shown = (1..).zip(&self.findings).take(MOST_FINDINGS);
        let shown = shown.map(|(place, it)| {
            format!("{place:3}. {:5} {}: {}", it.fault.word(), it.subject, it.found)
        });
        let rest = self.findings.len().saturating_sub(MOST_FINDINGS);
        let hosts = printable(&self.excluded.iter().join(","));
        ([self.headline()].into_iter().chain(shown))
            .chain(
                (rest > 0)
                    .then(|| format!("     and {rest} more; `busbw report` lists them from --csv")),
            )
            .chain(self.doubts.iter().map(|doubt| format!("Can't tell: {doubt}")))
            .chain(self.notes.iter().map(|note| format!("Note: {note}")))
            .chain((!hosts.is_empty()).then(|| format!("Hosts to exclude: {hosts}")))
            .collect()
    }
}

fn finding(
    survey: &ScanResults,
    fault: Fault,
    culprit: Culprit,
    found: String,
    share: f64,
) -> ScanFinding {
    let subject = match culprit {
        Culprit::Unit(unit) => survey.name(unit),
        Culprit::Link(pair) => format!("the link between {}", survey.name_pair(pair)),
        Culprit::Either(pair) => format!("one or both of {}", survey.name_pair(pair)),
        Culprit::Unknown(pair) => format!("the test of {}", survey.name_pair(pair)),
    };
    ScanFinding { fault, culprit, subject, found, share }
}

fn halts(survey: &ScanResults) -> Vec<ScanFinding> {
    let halted = survey.tests.iter().filter_map(|test| Some((test.pair, test.halt.as_deref()?)));
    let blame = |(pair, Halt { fault, late, detail }): (Pair, &Halt)| {
        let (culprit, found) = match late {
            _ if pair.is_alone() => (Culprit::Unit(pair.0), format!("alone, {detail}")),
            Some(late) => {
                let other = survey.name(pair.other(*late));
                (Culprit::Unit(*late), format!("did not arrive while {other} waited; {detail}"))
            }
            None => (Culprit::Either(pair), detail.clone()),
        };
        finding(survey, *fault, culprit, printable(&found), 0.0)
    };
    halted.map(blame).collect()
}

fn has_healthy_majority(evidence: &Evidence, path: Path) -> bool {
    let tested =
        (0..evidence.survey.count()).filter(|&unit| evidence.links_of(unit, path).next().is_some());
    let (trusted, suspect): (Vec<_>, Vec<_>) =
        tested.partition(|&unit| evidence.is_trusted(unit, path));
    suspect.is_empty() || trusted.len() > suspect.len()
}

const PATHS: [Path; 3] = [Path::Alone, Path::InsideNode, Path::AcrossNodes];

fn failures(evidence: &Evidence) -> Vec<ScanFinding> {
    let survey = evidence.survey;
    let can_blame = PATHS.map(|path| has_healthy_majority(evidence, path));
    let is_proven = |links: &[&Link]| {
        evidence.is_confirmed(links) || links.iter().any(|link| link.wrong_tests > 0)
    };
    let (mut findings, mut blamed) = (Vec::new(), HashSet::new());
    for (unit, path) in (0..survey.count()).cartesian_product(PATHS) {
        if let Some(links) = evidence.corruption_by(unit, path) {
            blamed.insert(unit);
            findings.push(accuse(evidence, Culprit::Unit(unit), &links));
        }
        let charges = evidence.charges(unit, path);
        let is_guilty = match (path, evidence.is_trusted(unit, path)) {
            // Wrong data and a given limit need no peers to compare with.
            (Path::Alone, _) => {
                let is_absolute =
                    survey.min_busbw.is_some() || charges.iter().any(|link| link.wrong_tests > 0);
                is_proven(&charges) && (is_absolute || can_blame[path as usize])
            }
            _ if !can_blame[path as usize] => false,
            (_, false) => evidence.has_two_witnesses(unit, path) && is_proven(&charges),
            // A fault that comes and goes spares some partners.
            (_, true) => {
                let proven = charges.iter().filter(|&&link| is_proven(&[link])).count();
                proven >= 3 && 2 * proven > evidence.links_of(unit, path).count()
            }
        };
        if is_guilty {
            blamed.insert(unit);
            let faults = charges.iter().copied().into_group_map_by(|link| link.fault());
            // One link of several may have a further fault of its own.
            let most = faults.values().map(Vec::len).max().unwrap_or(0);
            let own = faults.values().filter(|links| links.len() >= most.min(2));
            findings.extend(own.map(|links| accuse(evidence, Culprit::Unit(unit), links)));
        }
    }
    findings.sort_by_key(|finding| (finding.culprit, finding.fault));
    findings.dedup_by_key(|finding| (finding.culprit, finding.fault));

    // A slow unit does not explain wrong data.
    let corrupting: HashSet<_> =
        (findings.iter().filter(|it| it.fault == Fault::WrongData)).map(|it| it.culprit).collect();
    for link in evidence.links.iter().filter(|link| link.fault().is_some()) {
        let explains = |unit| match link.wrong_tests {
            0 => blamed.contains(&unit),
            _ => corrupting.contains(&Culprit::Unit(unit)),
        };
        if link.pair.units().any(explains) {
            continue;
        }
        let path = link.class.path;
        let is_own = link.pair.units().all(|unit| evidence.is_trusted(unit, path));
        let culprit = match is_own && can_blame[path as usize] && is_proven(&[link]) {
            true => Culprit::Link(link.pair),
            false => Culprit::Unknown(link.pair),
        };
        findings.push(accuse(evidence, culprit, &[link]));
    }
    findings
}

/// The links all have the same fault.
fn accuse(evidence: &Evidence, culprit: Culprit, links: &[&Link]) -> ScanFinding {
    let fault = links[0].fault().expect("only a failing link is charged");
    let tests = counted(links.iter().map(|link| link.tests as usize).sum(), "test");
    let company = match culprit {
        _ if links[0].pair.is_alone() => " alone".into(),
        Culprit::Unit(_) => format!(" with {}", counted(links.len(), "good partner")),
        Culprit::Link(_) => "; both ends do well with others".into(),
        _ => String::new(),
    };
    let limit = |link: &Link| evidence.limit(link.class, &[]).unwrap_or(f64::MAX);
    let share = |link: &Link| link.best.busbw_gb_s / limit(link);
    let best =
        links.iter().max_by(|a, b| share(a).total_cmp(&share(b))).expect("it has that fault");
    if fault == Fault::WrongData {
        let wrong: u32 = links.iter().map(|link| link.wrong_tests).sum();
        let found = format!("wrong data in {wrong} of {tests}{company}");
        return finding(evidence.survey, fault, culprit, found, -f64::from(wrong));
    }
    let busbw = best.best.busbw_gb_s;
    let standard = match evidence.survey.min_busbw {
        Some(least) if busbw < least => format!("under --min-busbw {least}"),
        _ => format!("against a median of {}", rate(evidence.norms[&best.class].median)),
    };
    let found = format!("at best {} GB/s, {standard}, in {tests}{company}", rate(busbw));
    finding(evidence.survey, fault, culprit, found, share(best))
}

fn doubts(evidence: &Evidence, findings: &[ScanFinding]) -> Vec<String> {
    let survey = evidence.survey;
    let (noun, mut doubts) = (survey.kind.noun(), Vec::new());
    let units =
        |holds: &dyn Fn(u32) -> bool| (0..survey.count()).filter(|&unit| holds(unit)).collect_vec();
    if survey.end != End::Complete {
        doubts.push(format!("the scan did not finish ({})", survey.end.name().replace('_', " ")));
    }
    if findings.iter().any(|finding| matches!(finding.culprit, Culprit::Unknown(_))) {
        doubts.push(if survey.count() <= 2 {
            format!(
                "with only {} there is no third to show which is at fault",
                counted(survey.units.len(), noun)
            )
        } else if PATHS.iter().all(|&path| has_healthy_majority(evidence, path)) {
            "some failed tests could not be repeated often enough to place the fault".into()
        } else {
            format!(
                "there is no healthy majority: half or more of the {noun}s fail with every partner"
            )
        });
    }
    let fast = evidence
        .odd_links()
        .filter(|link| link.state == State::Outrunning && evidence.is_confirmed(&[link]));
    let fast = fast.flat_map(|link| link.pair.units()).sorted().dedup().collect_vec();
    if !fast.is_empty() {
        doubts.push(format!(
            "there is no healthy majority: most {noun}s are far slower than {}; give --min-busbw to say what is right",
            survey.name_all(&fast)
        ));
    }
    let is_unjudged = |unit, path| {
        let mut states = evidence.links_of(unit, path).map(|link| link.state).peekable();
        states.peek().is_some() && states.all(|state| state == State::Unjudged)
    };
    let unjudged = units(&|unit| PATHS.iter().any(|&path| is_unjudged(unit, path)));
    if !unjudged.is_empty() {
        doubts.push(format!(
            "too few like tests to judge the speed of {}; give --min-busbw, or scan more {noun}s of that kind",
            survey.name_all(&unjudged)
        ));
    }
    let out = units(&|unit| evidence.is_out[unit as usize]);
    if !out.is_empty() {
        doubts.push(format!("{} took no further part after a test that did not finish; scan again without the faulty", survey.name_all(&out)));
    }
    let has_figures =
        |unit| PATHS.iter().any(|&path| evidence.links_of(unit, path).next().is_some());
    let untested = units(&|unit| !evidence.is_out[unit as usize] && !has_figures(unit));
    if !untested.is_empty() {
        doubts.push(format!("there is no test of {}", survey.name_all(&untested)));
    }
    doubts
}

/// What each class was held to.
fn standards(evidence: &Evidence) -> Vec<String> {
    let (survey, mut notes) = (evidence.survey, Vec::new());
    for (&class, norm) in &evidence.norms {
        let standard = match evidence.limit(class, &[]) {
            Some(limit) => format!(
                "spread {:.1}%, slow below {} GB/s ({:.0}% of the median)",
                100.0 * norm.spread,
                rate(limit),
                100.0 * limit / norm.median
            ),
            None => "not judged".into(),
        };
        notes.push(format!(
            "{}: median {} GB/s, {standard}",
            survey.describe(class),
            rate(norm.median)
        ));
    }
    let flukes = evidence.links.iter().filter(|link| link.is_fluke).count();
    if flukes > 0 {
        notes.push(format!(
            "{} looked slow at first and not when retested, which is noise or congestion",
            counted(flukes, "test")
        ));
    }
    let setup = &survey.setup;
    let cautions = [
        (
            survey.min_busbw.is_none(),
            "a fleet that is slow throughout passes, unless --min-busbw is given".into(),
        ),
        (
            setup.shared_device == Some(true),
            "ranks share a GPU, so these are no fabric figures".into(),
        ),
        (
            !setup.injected.is_empty(),
            format!("faults were injected: {}", printable(&setup.injected)),
        ),
    ];
    notes.extend(cautions.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note));
    notes
}

/// A link is out of a job as soon as one of its ends is.
fn excluded(survey: &ScanResults, findings: &[ScanFinding]) -> BTreeSet<String> {
    let host = |unit| survey.unit(unit).host.clone();
    let (mut hosts, mut links) = (BTreeSet::new(), Vec::new());
    for finding in findings {
        match finding.culprit {
            Culprit::Unit(unit) => hosts.extend([host(unit)]),
            Culprit::Either(pair) => hosts.extend(pair.units().map(host)),
            Culprit::Link(pair) => links.push([host(pair.0), host(pair.1)]),
            Culprit::Unknown(_) => {}
        }
    }
    let blame = links.iter().flatten().counts();
    for ends in &links {
        if !ends.iter().any(|end| hosts.contains(end)) {
            hosts.extend(ends.iter().max_by_key(|end| blame[end]).cloned());
        }
    }
    hosts
}
