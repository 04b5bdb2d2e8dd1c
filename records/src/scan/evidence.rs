//! What the tests so far say of each link, and of each unit on each path.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::fleet_stats::FleetStats;
use super::results::{Class, Fault, Pair, PairMeasurement, Path, Purpose, ScanResults, Test};

/// Retests in which the controls were as slow, after which the moment is to blame and not the link.
const ENOUGH_EXCUSES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Sound,
    /// Its data was right, and there is nothing to hold its speed against.
    Unjudged,
    /// Sound, and so much faster than most that they are in doubt.
    Outrunning,
    Failing(Fault),
}

/// All the tests of one pair that gave figures.
#[derive(Clone, Debug)]
pub struct Link {
    pub pair: Pair,
    pub class: Class,
    pub state: State,
    pub best: PairMeasurement,
    pub tests: u32,
    pub wrong_tests: u32,
    pub retests: u32,
    /// Retests that kept up with the controls beside them.
    excuses: u32,
    /// It looked slow at first, and later did not.
    pub is_fluke: bool,
    is_marginal: bool,
}

impl Link {
    pub fn fault(&self) -> Option<Fault> {
        if let State::Failing(fault) = self.state { Some(fault) } else { None }
    }
}

pub struct Evidence<'a> {
    pub survey: &'a ScanResults,
    /// In order of their pairs.
    pub links: Vec<Link>,
    pub norms: BTreeMap<Class, FleetStats>,
    /// Whether each unit was in a test that did not finish.
    pub is_out: Vec<bool>,
    /// The units that fail on a path with every partner. The rest, if tested there, are trusted.
    pub suspects: BTreeSet<(u32, Path)>,
    links_of: HashMap<(u32, Path), Vec<usize>>,
    retests_needed: HashMap<Class, u32>,
}

impl<'a> Evidence<'a> {
    pub fn of(survey: &'a ScanResults) -> Self {
        let measured = survey.tests.iter().filter_map(|test| Some((test, test.measured?)));
        let measured = measured.sorted_by_key(|(test, _)| test.pair).collect_vec();
        let by_pair = || measured.chunk_by(|a, b| a.0.pair == b.0.pair);
        // Retests would raise the standard, and so make ever more suspects.
        let firsts = by_pair().map(|tests| (tests[0].0.pair, tests[0].1));
        let firsts = firsts.into_group_map_by(|&(pair, _)| survey.class(pair));
        let controls = measured.iter().filter(|(test, _)| test.purpose == Purpose::Control);
        let controls = controls.map(|(test, it)| ((test.round, survey.class(test.pair)), *it));
        let controls = controls.into_group_map();

        let mut evidence = Self {
            survey,
            links: Vec::new(),
            norms: firsts.iter().map(|(&class, links)| (class, FleetStats::of(links))).collect(),
            is_out: vec![false; survey.units.len()],
            suspects: BTreeSet::new(),
            links_of: HashMap::new(),
            retests_needed: HashMap::new(),
        };
        evidence.links = by_pair().map(|tests| evidence.weigh(tests, &controls)).collect();
        let halted = survey.tests.iter().filter(|test| test.halt.is_some());
        for unit in halted.flat_map(|test| test.pair.units()) {
            evidence.is_out[unit as usize] = true;
        }
        let links = &evidence.links;
        let ends = links.iter().enumerate().flat_map(|(index, link)| {
            link.pair.units().map(move |unit| ((unit, link.class.path), index))
        });
        evidence.links_of = ends.into_group_map();
        // Right data clears a unit of wrong data, but only a good speed clears it of slowness.
        let always_fails = |own: &[usize]| {
            let mut own = own.iter().map(|&index| &links[index]);
            let is_slow = own.clone().any(|link| link.fault() == Some(Fault::Slow));
            own.all(|link| match link.state {
                State::Failing(_) => true,
                State::Unjudged => is_slow,
                State::Sound | State::Outrunning => is_slow && link.is_marginal,
            })
        };
        let suspects = evidence.links_of.iter().filter(|(_, own)| always_fails(own));
        evidence.suspects = suspects.map(|(&end, _)| end).collect();
        let flukes = links.iter().filter(|link| link.is_fluke).counts_by(|link| link.class);
        for (class, norm) in &evidence.norms {
            let flukes = flukes.get(class).copied().unwrap_or(0);
            evidence
                .retests_needed
                .insert(*class, norm.retests_needed(flukes, firsts[class].len()));
        }
        evidence
    }

    /// `--min-busbw` is meant for pairs, so a node alone must keep up with its peers too.
    pub fn limit(&self, class: Class, controls: &[PairMeasurement]) -> Option<f64> {
        let of_fleet = self.norms[&class].limit(controls);
        match (self.survey.min_busbw, class.path) {
            (None, _) => of_fleet,
            (Some(least), Path::Alone) => Some(least.max(of_fleet.unwrap_or(0.0))),
            (least, _) => least,
        }
    }

    fn weigh(
        &self,
        tests: &[(&Test, PairMeasurement)],
        controls: &HashMap<(u32, Class), Vec<PairMeasurement>>,
    ) -> Link {
        let (pair, best) = (tests[0].0.pair, best_of(tests));
        let class = self.survey.class(pair);
        let beside = |test: &Test| controls.get(&(test.round, class)).map_or(&[][..], |it| it);
        let passes = |figures: &PairMeasurement, controls| {
            self.limit(class, controls).map(|limit| figures.busbw_gb_s >= limit)
        };
        let retests = tests.iter().filter(|(test, _)| test.purpose == Purpose::Retest);
        let excuses =
            retests.clone().filter(|(test, figures)| passes(figures, beside(test)) == Some(true));
        let excuses = excuses.count() as u32;
        let wrong_tests = tests.iter().filter(|(_, figures)| figures.wrong > 0).count() as u32;
        let outruns = |(test, figures): &(&Test, PairMeasurement)| {
            self.norms[&class].is_outrun_by(figures.busbw_gb_s, beside(test))
        };
        let has_floor = self.survey.min_busbw.is_some();
        let state = match passes(&best, &[]) {
            _ if wrong_tests > 0 => State::Failing(Fault::WrongData),
            None => State::Unjudged,
            Some(false) if excuses < ENOUGH_EXCUSES => State::Failing(Fault::Slow),
            _ if !has_floor && tests.iter().all(outruns) => State::Outrunning,
            _ => State::Sound,
        };
        Link {
            pair,
            class,
            state,
            best,
            tests: tests.len() as u32,
            wrong_tests,
            retests: retests.count() as u32,
            excuses,
            is_fluke: state == State::Sound && passes(&tests[0].1, &[]) == Some(false),
            is_marginal: (self.limit(class, &[]))
                .is_some_and(|limit| self.norms[&class].is_marginal(best.busbw_gb_s, limit)),
        }
    }

    pub fn links_of(&self, unit: u32, path: Path) -> impl Iterator<Item = &Link> + Clone {
        self.links_of.get(&(unit, path)).into_iter().flatten().map(|&index| &self.links[index])
    }

    pub fn is_trusted(&self, unit: u32, path: Path) -> bool {
        self.links_of.contains_key(&(unit, path)) && !self.suspects.contains(&(unit, path))
    }

    /// A suspect's failures that its partners cannot be blamed for.
    pub fn charges(&self, unit: u32, path: Path) -> Vec<&Link> {
        let is_own =
            |link: &&Link| path == Path::Alone || self.is_trusted(link.pair.other(unit), path);
        self.links_of(unit, path).filter(|link| link.fault().is_some()).filter(is_own).collect()
    }

    /// A unit's links, if all carried wrong data and two partners or more have right data with
    /// others. That places the fault however slow or noisy those partners are.
    pub fn corruption_by(&self, unit: u32, path: Path) -> Option<Vec<&Link>> {
        let links = self.links_of(unit, path);
        let is_witness = |link: &&Link| {
            self.links_of(link.pair.other(unit), path).any(|other| other.wrong_tests == 0)
        };
        let is_always_wrong = links.clone().all(|link| link.wrong_tests > 0);
        (is_always_wrong && links.clone().filter(is_witness).count() >= 2).then(|| links.collect())
    }

    /// Whether a suspect did badly with two trusted partners, so that no one link explains it.
    pub fn has_two_witnesses(&self, unit: u32, path: Path) -> bool {
        let judged = self.links_of(unit, path).filter(|link| link.state != State::Unjudged);
        judged.filter(|link| self.is_trusted(link.pair.other(unit), path)).count() >= 2
    }

    /// The links that stand out although both their ends do well with others.
    pub fn odd_links(&self) -> impl Iterator<Item = &Link> {
        let stands_out = |link: &&Link| !matches!(link.state, State::Sound | State::Unjudged);
        let is_own =
            |link: &&Link| link.pair.units().all(|unit| self.is_trusted(unit, link.class.path));
        self.links.iter().filter(stands_out).filter(is_own)
    }

    /// Whether these links, taken together, have been retested so often that chance is ruled out.
    pub fn is_confirmed(&self, links: &[&Link]) -> bool {
        let needed = |link: &&Link| match link.state {
            State::Failing(Fault::WrongData) => 2,
            _ => self.retests_needed[&link.class],
        };
        let strikes = |link: &&Link| match link.state {
            State::Failing(Fault::Slow) => link.retests - link.excuses,
            _ => link.retests,
        };
        links
            .iter()
            .map(needed)
            .min()
            .is_some_and(|needed| links.iter().map(strikes).sum::<u32>() >= needed)
    }
}

fn best_of(tests: &[(&Test, PairMeasurement)]) -> PairMeasurement {
    let figures = tests.iter().map(|(_, figures)| *figures);
    figures.max_by(|a, b| a.busbw_gb_s.total_cmp(&b.busbw_gb_s)).expect("a link has a test")
}
