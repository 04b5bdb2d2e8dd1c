//! What the tests so far say of each pair, and of each unit on each path.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::fleet_stats::FleetStats;
use super::results::{Fault, Pair, PairClass, PairMeasurement, Path, Purpose, ScanResults, Test};

/// A slow pair is cleared once this many retests kept up with the controls that ran beside them.
const RETESTS_TO_CLEAR: u32 = 3;
/// Noise cannot make wrong data, so fewer retests confirm it than confirm a slow pair.
const RETESTS_FOR_WRONG_DATA: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Healthy,
    /// Its data was right, and there is nothing to compare its speed with.
    Unjudged,
    /// Healthy, and so much faster than most pairs that they are in doubt.
    FasterThanFleet,
    Failing(Fault),
}

/// All the finished tests of one pair.
#[derive(Clone, Debug)]
pub struct PairHistory {
    pub pair: Pair,
    pub class: PairClass,
    pub state: State,
    pub best_busbw: f64,
    pub tests: u32,
    pub wrong_tests: u32,
    pub retests: u32,
    /// Retests that kept up with the controls beside them.
    passed_retests: u32,
    /// It looked slow at first, and later did not.
    pub is_transient: bool,
    is_marginal: bool,
}

impl PairHistory {
    pub fn fault(&self) -> Option<Fault> {
        if let State::Failing(fault) = self.state { Some(fault) } else { None }
    }
}

pub struct Evidence<'a> {
    pub results: &'a ScanResults,
    /// In rising order.
    pub pairs: Vec<PairHistory>,
    pub fleet: BTreeMap<PairClass, FleetStats>,
    /// The units that were in a test that did not finish.
    pub halted: BTreeSet<u32>,
    /// The units that fail on a path with every partner. The rest, if tested there, are trusted.
    pub suspects: BTreeSet<(u32, Path)>,
    /// Indices into `pairs`.
    pairs_of: HashMap<(u32, Path), Vec<usize>>,
    transients: HashMap<PairClass, usize>,
}

type FinishedTest<'a> = (&'a Test, PairMeasurement);
/// By round and class.
type Controls = HashMap<(u32, PairClass), Vec<PairMeasurement>>;

impl<'a> Evidence<'a> {
    pub fn of(results: &'a ScanResults) -> Self {
        let finished = results.tests.iter().filter_map(|test| Some((test, test.measured?)));
        let finished = finished.sorted_by_key(|(test, _)| test.pair).collect_vec();
        let by_pair = finished.chunk_by(|a, b| a.0.pair == b.0.pair);

        // Only a pair's first test sets the limits. Retests would raise them, and so make ever
        // more suspects.
        let first_tests = by_pair.clone().map(|tests| (tests[0].0.pair, tests[0].1));
        let first_tests = first_tests.into_group_map_by(|&(pair, _)| results.class(pair));
        let mut evidence = Self {
            results,
            pairs: Vec::new(),
            fleet: first_tests.iter().map(|(&class, it)| (class, FleetStats::of(it))).collect(),
            halted: halted_units(&results.tests).collect(),
            suspects: BTreeSet::new(),
            pairs_of: HashMap::new(),
            transients: HashMap::new(),
        };

        let controls = finished.iter().filter(|(test, _)| test.purpose == Purpose::Control);
        let controls = controls.map(|(test, it)| ((test.round, results.class(test.pair)), *it));
        let controls = controls.into_group_map();
        for (index, tests) in by_pair.enumerate() {
            let history = evidence.judge_pair(tests, &controls);
            for unit in history.pair.units() {
                evidence.pairs_of.entry((unit, history.class.path)).or_default().push(index);
            }
            *evidence.transients.entry(history.class).or_default() += history.is_transient as usize;
            evidence.pairs.push(history);
        }

        let tested = evidence.pairs_of.keys().copied();
        evidence.suspects = tested.filter(|&(unit, on)| evidence.always_fails(unit, on)).collect();
        evidence
    }

    /// `--min-busbw` is meant for pairs, so a node alone must keep up with its peers too.
    pub fn limit(&self, class: PairClass, controls: &[PairMeasurement]) -> Option<f64> {
        let of_fleet = self.fleet[&class].limit(controls);
        match (self.results.min_busbw, class.path) {
            (None, _) => of_fleet,
            (Some(least), Path::Alone) => Some(least.max(of_fleet.unwrap_or(0.0))),
            (least, _) => least,
        }
    }

    /// Wrong data in any test fails a pair for good. Speed is judged more kindly, since noise only
    /// ever slows a test: one test that reaches the limit clears the pair. So do retests that keep
    /// up with their controls, which show that the whole fleet was slow at the time.
    fn judge_pair(&self, tests: &[FinishedTest], controls: &Controls) -> PairHistory {
        let (first, first_measured) = tests[0];
        let class = self.results.class(first.pair);
        let fleet = &self.fleet[&class];
        let limit = self.limit(class, &[]);
        let beside = |test: &Test| controls.get(&(test.round, class)).map_or(&[][..], |it| it);
        let kept_up = |(test, measured): &&FinishedTest| {
            self.limit(class, beside(test)).is_some_and(|limit| measured.busbw_gb_s >= limit)
        };
        let outran = |(test, it): &FinishedTest| fleet.is_outrun_by(it.busbw_gb_s, beside(test));

        let best_busbw = tests.iter().map(|(_, it)| it.busbw_gb_s).fold(0.0, f64::max);
        let wrong_tests = tests.iter().filter(|(_, it)| it.wrong > 0).count() as u32;
        let retests = tests.iter().filter(|(test, _)| test.purpose == Purpose::Retest);
        let passed_retests = retests.clone().filter(kept_up).count() as u32;
        let state = if wrong_tests > 0 {
            State::Failing(Fault::WrongData)
        } else if limit.is_none() {
            State::Unjudged
        } else if Some(best_busbw) < limit && passed_retests < RETESTS_TO_CLEAR {
            State::Failing(Fault::Slow)
        } else if self.results.min_busbw.is_none() && tests.iter().all(outran) {
            State::FasterThanFleet
        } else {
            State::Healthy
        };
        PairHistory {
            pair: first.pair,
            class,
            state,
            best_busbw,
            tests: tests.len() as u32,
            wrong_tests,
            retests: retests.count() as u32,
            passed_retests,
            is_transient: state == State::Healthy && Some(first_measured.busbw_gb_s) < limit,
            is_marginal: limit.is_some_and(|limit| fleet.is_marginal(best_busbw, limit)),
        }
    }

    /// Any pair with right data clears a unit of wrong data. A unit that was slow somewhere needs
    /// a pair that is clearly fast: one with no limit, or that only just passed, does not do.
    fn always_fails(&self, unit: u32, path: Path) -> bool {
        let was_slow = self.pairs_of(unit, path).any(|it| it.fault() == Some(Fault::Slow));
        self.pairs_of(unit, path).all(|history| match history.state {
            State::Failing(_) => true,
            State::Unjudged => was_slow,
            State::Healthy | State::FasterThanFleet => was_slow && history.is_marginal,
        })
    }

    pub fn pairs_of(&self, unit: u32, path: Path) -> impl Iterator<Item = &PairHistory> + Clone {
        self.pairs_of.get(&(unit, path)).into_iter().flatten().map(|&index| &self.pairs[index])
    }

    pub fn is_tested(&self, unit: u32, path: Path) -> bool {
        self.pairs_of.contains_key(&(unit, path))
    }

    pub fn is_trusted(&self, unit: u32, path: Path) -> bool {
        self.is_tested(unit, path) && !self.suspects.contains(&(unit, path))
    }

    pub fn trusts_both_units(&self, history: &PairHistory) -> bool {
        history.pair.units().all(|unit| self.is_trusted(unit, history.class.path))
    }

    /// Without one, the fleet's median says nothing of what is normal.
    pub fn has_healthy_majority(&self, path: Path) -> bool {
        let tested = self.pairs_of.keys().filter(|&&(_, on)| on == path).count();
        let suspects = self.suspects.iter().filter(|&&(_, on)| on == path).count();
        suspects == 0 || 2 * suspects < tested
    }

    /// A unit's failing pairs that its partners cannot be blamed for.
    pub fn failures(&self, unit: u32, path: Path) -> Vec<&PairHistory> {
        let failing = self.pairs_of(unit, path).filter(|history| history.fault().is_some());
        failing
            .filter(|it| path == Path::Alone || self.is_trusted(it.pair.other(unit), path))
            .collect()
    }

    /// Whether a suspect was judged with two trusted partners, so that no one link explains it.
    pub fn has_two_trusted_partners(&self, unit: u32, path: Path) -> bool {
        let judged = self.pairs_of(unit, path).filter(|history| history.state != State::Unjudged);
        judged.filter(|history| self.is_trusted(history.pair.other(unit), path)).count() >= 2
    }

    /// The pairs that stand out although both their units do well with others.
    pub fn outliers(&self) -> impl Iterator<Item = &PairHistory> {
        let stands_out = |it: &&PairHistory| !matches!(it.state, State::Healthy | State::Unjudged);
        self.pairs.iter().filter(stands_out).filter(|history| self.trusts_both_units(history))
    }

    /// Whether these pairs, taken together, have been retested so often that chance is ruled out.
    pub fn is_confirmed(&self, pairs: &[&PairHistory]) -> bool {
        let needed = pairs.iter().map(|history| match history.state {
            State::Failing(Fault::WrongData) => RETESTS_FOR_WRONG_DATA,
            _ => self.fleet[&history.class].retests_needed(self.transients[&history.class]),
        });
        let confirming = pairs.iter().map(|history| match history.state {
            State::Failing(Fault::Slow) => history.retests - history.passed_retests,
            _ => history.retests,
        });
        needed.min().is_some_and(|needed| confirming.sum::<u32>() >= needed)
    }
}

/// The units of the tests that did not finish.
pub fn halted_units(tests: &[Test]) -> impl Iterator<Item = u32> {
    tests.iter().filter(|test| test.halt.is_some()).flat_map(|test| test.pair.units())
}
