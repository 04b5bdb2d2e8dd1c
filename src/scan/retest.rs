//! The next round after screening: suspects with trusted partners, odd links again, and controls.

use std::collections::HashMap;

use itertools::Itertools;

use super::evidence::{Evidence, State};
use super::schedule::Round;
use super::survey::{Pair, Path, Purpose};

const CONTROLS_PER_CLASS: usize = 3;

struct Seating {
    is_taken: Vec<bool>,
    round: Round,
}

impl Seating {
    fn seat(&mut self, pair: Pair, purpose: Purpose) -> bool {
        let is_free = pair.units().all(|unit| !self.is_taken[unit as usize]);
        if is_free {
            pair.units().for_each(|unit| self.is_taken[unit as usize] = true);
            self.round.push((pair, purpose));
        }
        is_free
    }
}

/// Empty once no test could add anything.
pub fn round(evidence: &Evidence) -> Round {
    let survey = evidence.survey;
    let mut seating = Seating { is_taken: evidence.is_out.clone(), round: Vec::new() };
    // Each search for a new partner goes on from where the last one ended.
    let mut strangers = 0..survey.count();
    let hosts = survey.units_by_host();
    for &(unit, path) in &evidence.suspects {
        let charges = evidence.charges(unit, path);
        let wants_partner = path != Path::Alone && charges.len() < 2;
        if evidence.is_out[unit as usize] || (!wants_partner && evidence.is_confirmed(&charges)) {
            continue;
        }
        let mut meet = |other: u32| {
            let pair = Pair::of(unit, other);
            evidence.is_trusted(other, path)
                && survey.class(pair).path == path
                && evidence.links_of(unit, path).all(|link| link.pair != pair)
                && seating.seat(pair, Purpose::Retest)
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
            known.any(|link| seating.seat(link.pair, Purpose::Retest));
        }
    }
    let open = evidence.odd_links().filter(|link| !evidence.is_confirmed(&[link]));
    for link in open.sorted_by_key(|link| link.retests) {
        seating.seat(link.pair, Purpose::Retest);
    }

    let classes = seating.round.iter().map(|&(pair, _)| (survey.class(pair), CONTROLS_PER_CLASS));
    let mut wanted: HashMap<_, _> = classes.collect();
    let sound = evidence.links.iter().filter(|link| link.state == State::Sound);
    for link in sound.sorted_by_key(|link| link.tests) {
        if let Some(wanted @ 1..) = wanted.get_mut(&link.class) {
            *wanted -= usize::from(seating.seat(link.pair, Purpose::Control));
        }
    }
    seating.round
}
