//! The sizes that a sweep asks for.

use std::iter::successors;

use crate::record::Record;
use crate::units::Bytes;

#[derive(Clone, Copy, Debug)]
pub struct PlannedSizes {
    pub min: Bytes,
    pub max: Bytes,
    pub increment: Bytes,
    /// Above 1, it wins over `increment`.
    pub factor: u32,
}

impl PlannedSizes {
    pub fn iter(self) -> impl Iterator<Item = Bytes> + Clone {
        let next = move |&size: &u64| match (self.factor, self.increment.0) {
            (2.., _) => size.checked_mul(self.factor.into()).map(|next| next.max(1)),
            (_, 0) => None,
            (_, increment) => size.checked_add(increment),
        };
        successors(Some(self.min.0), next).take_while(move |&size| size <= self.max.0).map(Bytes)
    }

    pub fn first_above(self, limit: Bytes) -> Option<Bytes> {
        // Small steps are too many to walk through.
        let steps = limit.0.saturating_sub(self.min.0).checked_div(self.increment.0);
        let skipped = if self.factor < 2 { steps.unwrap_or(0) * self.increment.0 } else { 0 };
        Self { min: Bytes(self.min.0 + skipped), ..self }.iter().find(|&size| size > limit)
    }

    /// Gives a table's records their requested sizes, unless some row does not fit the plan.
    pub(crate) fn assign(self, records: &mut [Record], ranks: Option<u32>) {
        let is_same_row = |a: &Record, b: &Record| a.case == b.case && a.placement < b.placement;
        let fits = |(row, size): (&[Record], Bytes)| row[0].case.may_answer(size, ranks);
        if records.chunk_by(is_same_row).zip(self.iter().cycle()).all(fits) {
            for (row, size) in records.chunk_by_mut(is_same_row).zip(self.iter().cycle()) {
                row.iter_mut().for_each(|record| record.requested_size = Some(size));
            }
        }
    }
}

#[test]
fn the_first_size_above_a_limit_is_one_of_the_plan() {
    let stepping =
        PlannedSizes { min: Bytes(8), max: Bytes(1 << 40), increment: Bytes(3), factor: 1 };
    assert_eq!(stepping.first_above(Bytes(3_000_000_008)), Some(Bytes(3_000_000_011)));
    let doubling = PlannedSizes { max: Bytes(100), factor: 2, ..stepping };
    assert_eq!([63, 64].map(|limit| doubling.first_above(Bytes(limit))), [Some(Bytes(64)), None]);
}
