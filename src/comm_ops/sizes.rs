//! The communicator sizes of a sweep, and how each is divided.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resize {
    /// At least 1.
    Factor(f64),
    Step(u32),
    Fixed,
}

impl FromStr for Resize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let resize = match text.split_once('-') {
            Some(("factor", number)) => {
                let factor = number.parse().ok().filter(|it: &f64| it.is_normal() && *it > 0.0);
                factor.map(|factor| Self::Factor(factor.max(1.0 / factor)))
            }
            Some(("step", number)) => number.parse().ok().filter(|&step| step > 0).map(Self::Step),
            _ => (text == "fixed").then_some(Self::Fixed),
        };
        resize.ok_or("expected factor-N, step-N or fixed, as in factor-1.5")
    }
}

impl Resize {
    /// From `first` towards `last`, up or down.
    pub fn sweep(self, first: u32, last: u32) -> impl Iterator<Item = u32> {
        let next = move |&size: &u32| match (self, first < last) {
            (Self::Factor(factor), true) => {
                Some(((f64::from(size) * factor).round() as u32).max(size + 1))
            }
            (Self::Factor(factor), false) => {
                Some(((f64::from(size) / factor).round() as u32).min(size - 1))
            }
            (Self::Step(step), true) => size.checked_add(step),
            (Self::Step(step), false) => size.checked_sub(step),
            (Self::Fixed, _) => None,
        };
        let is_within = move |size: &u32| (first.min(last)..=first.max(last)).contains(size);
        std::iter::successors(Some(first), move |size| next(size).filter(is_within))
    }

    /// How many of a communicator's ranks are in the smaller one.
    pub fn smaller(self, size: u32) -> u32 {
        match self {
            Self::Factor(factor) => (f64::from(size) / factor).ceil() as u32,
            Self::Step(step) => size.saturating_sub(step),
            Self::Fixed => size,
        }
    }
}

#[test]
fn a_sweep_goes_either_way_and_always_moves() {
    for (rule, first, last, sizes) in [
        ("factor-2", 12, 1, &[12, 6, 3, 2, 1][..]),
        ("factor-0.5", 1, 9, &[1, 2, 4, 8]),
        ("factor-1.1", 2, 4, &[2, 3, 4]),
        ("step-3", 8, 1, &[8, 5, 2]),
        ("fixed", 8, 1, &[8]),
        ("factor-2", 4, 4, &[4]),
    ] {
        assert_eq!(
            Vec::from_iter(rule.parse::<Resize>().unwrap().sweep(first, last)),
            sizes,
            "{rule}"
        );
    }
}
