//! The next round after screening: suspects with trusted partners, outliers again, and controls.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::evidence::{Evidence, State};
use super::results::{Pair, PairClass, Path, Purpose, Round};

const CONTROLS_PER_CLASS: usize = 3;

/// Empty once no test could add anything.
pub fn round(evidence: &Evidence) -> Round {
    let mut builder = RoundBuilder {
        evidence,
        taken: evidence.halted.iter().copied().collect(),
        round: Vec::new(),
        classes: BTreeSet::new(),
    };
    builder.add_suspects();
    let unconfirmed = evidence.outliers().filter(|history| !evidence.is_confirmed(&[history]));
    for history in unconfirmed.sorted_by_key(|history| history.retests) {
        builder.add_retest(history.pair);
    }
    for class in builder.classes.clone() {
        builder.add_controls(class, CONTROLS_PER_CLASS - 1);
    }
    builder.round
}

struct RoundBuilder<'a> {
    evidence: &'a Evidence<'a>,
    /// The units that have a test in this round, or can take no part.
    taken: HashSet<u32>,
    round: Round,
    /// Those that have a retest in this round.
    classes: BTreeSet<PairClass>,
}

impl RoundBuilder<'_> {
    /// A suspect first gets new trusted partners, until it has had two. After that, or if none is
    /// free, it repeats its least retested failure until that is confirmed.
    fn add_suspects(&mut self) {
        let evidence = self.evidence;
        let hosts = evidence.results.units_by_host();
        // Each search for a partner on another node goes on from where the last one ended.
        let mut candidates = 0..evidence.results.count();
        for &(unit, path) in &evidence.suspects {
            if evidence.halted.contains(&unit) {
                continue;
            }
            let mut add = |partner| self.add_new_partner(unit, partner, path);
            let has_new_partner = match path {
                Path::Alone => false,
                _ if evidence.has_two_trusted_partners(unit, path) => false,
                Path::InsideNode => {
                    hosts[&*evidence.results.unit(unit).host].iter().any(|&it| add(it))
                }
                Path::AcrossNodes => candidates.any(add),
            };
            let failures = evidence.failures(unit, path);
            if !has_new_partner && !evidence.is_confirmed(&failures) {
                let mut least_retested = failures.iter().sorted_by_key(|history| history.retests);
                least_retested.any(|history| self.add_retest(history.pair));
            }
        }
    }

    fn add_new_partner(&mut self, unit: u32, partner: u32, path: Path) -> bool {
        let pair = Pair::of(unit, partner);
        self.evidence.is_trusted(partner, path)
            && self.evidence.results.class(pair).path == path
            && self.evidence.pairs_of(unit, path).all(|history| history.pair != pair)
            && self.add_retest(pair)
    }

    /// A class's first retest brings a control, before other retests take every unit.
    fn add_retest(&mut self, pair: Pair) -> bool {
        let is_added = self.add(pair, Purpose::Retest);
        let class = self.evidence.results.class(pair);
        if is_added && self.classes.insert(class) {
            self.add_controls(class, 1);
        }
        is_added
    }

    fn add_controls(&mut self, class: PairClass, most: usize) {
        let evidence = self.evidence;
        let healthy = evidence.pairs.iter().filter(|history| {
            history.class == class
                && history.state == State::Healthy
                && evidence.trusts_both_units(history)
        });
        let least_used = healthy.sorted_by_key(|history| history.tests);
        least_used.filter(|it| self.add(it.pair, Purpose::Control)).take(most).for_each(drop);
    }

    /// Tells whether both units were free.
    fn add(&mut self, pair: Pair, purpose: Purpose) -> bool {
        let is_free = pair.units().all(|unit| !self.taken.contains(&unit));
        if is_free {
            self.taken.extend(pair.units());
            self.round.push((pair, purpose));
        }
        is_free
    }
}
