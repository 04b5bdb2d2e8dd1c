//! The next round after screening: suspects with trusted partners, odd links again, and controls.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::evidence::{Evidence, State};
use super::results::{Class, Pair, Path, Purpose, Round};

const CONTROLS_PER_CLASS: usize = 3;

struct Seating<'a> {
    evidence: &'a Evidence<'a>,
    is_taken: Vec<bool>,
    round: Round,
    classes: BTreeSet<Class>,
}

impl Seating<'_> {
    fn seat(&mut self, pair: Pair, purpose: Purpose) -> bool {
        let is_free = pair.units().all(|unit| !self.is_taken[unit as usize]);
        if is_free {
            pair.units().for_each(|unit| self.is_taken[unit as usize] = true);
            self.round.push((pair, purpose));
        }
        is_free
    }

    /// A class's first retest brings a control, before other retests take every unit.
    fn retest(&mut self, pair: Pair) -> bool {
        let (is_seated, class) =
            (self.seat(pair, Purpose::Retest), self.evidence.survey.class(pair));
        if is_seated && self.classes.insert(class) {
            self.add_controls(class, 1);
        }
        is_seated
    }

    fn add_controls(&mut self, class: Class, most: usize) {
        let evidence = self.evidence;
        let sound =
            evidence.links.iter().filter(|link| link.class == class && link.state == State::Sound);
        let sound = sound
            .filter(|link| link.pair.units().all(|unit| evidence.is_trusted(unit, class.path)));
        let least_used = sound.sorted_by_key(|link| link.tests);
        least_used.filter(|link| self.seat(link.pair, Purpose::Control)).take(most).for_each(drop);
    }
}

/// Empty once no test could add anything.
pub fn round(evidence: &Evidence) -> Round {
    let survey = evidence.survey;
    let mut seating = Seating {
        evidence,
        is_taken: evidence.is_out.clone(),
        round: Vec::new(),
        classes: BTreeSet::new(),
    };
    // Each search for a new partner goes on from where the last one ended.
    let mut strangers = 0..survey.count();
    let hosts = survey.units_by_host();
    for &(unit, path) in &evidence.suspects {
        let charges = evidence.charges(unit, path);
        let wants_partner = path != Path::Alone && !evidence.has_two_witnesses(unit, path);
        if evidence.is_out[unit as usize] || (!wants_partner && evidence.is_confirmed(&charges)) {
            continue;
        }
        let mut meet = |other: u32| {
            let pair = Pair::of(unit, other);
            evidence.is_trusted(other, path)
                && survey.class(pair).path == path
                && evidence.links_of(unit, path).all(|link| link.pair != pair)
                && seating.retest(pair)
        };
        let has_met = wants_partner
            && match path {
                Path::InsideNode => {
                    hosts[&*survey.unit(unit).host].iter().any(|&other| meet(other))
                }
                _ => strangers.any(meet),
            };
        if !has_met && !evidence.is_confirmed(&charges) {
            let mut known = charges.iter().sorted_by_key(|link| link.retests);
            known.any(|link| seating.retest(link.pair));
        }
    }
    let open = evidence.odd_links().filter(|link| !evidence.is_confirmed(&[link]));
    for link in open.sorted_by_key(|link| link.retests) {
        seating.retest(link.pair);
    }
    for class in seating.classes.clone() {
        seating.add_controls(class, CONTROLS_PER_CLASS - 1);
    }
    seating.round
}
