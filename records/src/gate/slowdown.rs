//! Holding cases to a tolerance, for `--baseline` and `busbw compare` alike.

use itertools::Itertools;

use super::quantity::Tolerance;
use super::verdict::GateFinding;
use crate::verdict::Outcome;

/// Each change is a case's new speed over its old, less one. Nothing, if there are no cases.
pub fn judge<Case>(
    rule: &str,
    tolerance: Tolerance,
    changes: impl Iterator<Item = (f64, Case)>,
    describe: impl Fn(f64, &Case) -> String,
) -> Option<GateFinding> {
    let changes = changes.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    let describe = |(change, case): &(f64, Case)| describe(*change, case);
    let worst = changes.first()?;
    let misses = changes.iter().filter(|(change, _)| !tolerance.allows(*change));
    let misses = GateFinding::listing(Outcome::Missed, rule, misses.map(describe));
    let passed =
        || GateFinding::new(Outcome::Passed, rule, format!("at worst {}", describe(worst)));
    Some(misses.unwrap_or_else(passed))
}
