//! Which rows a rule's sizes mean.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use verifiable::VECTOR_BYTES;

use crate::record::Case;
use crate::units::Bytes;

/// One size, or a range that includes its ends. Either end may be open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    low: Option<Bytes>,
    high: Option<Bytes>,
}

impl Sizes {
    pub fn select(self, case: &Case, ranks: Option<u32>) -> bool {
        let (low, high) =
            (self.low.map_or(1, |low| low.0), self.high.map_or(u64::MAX, |high| high.0));
        let requests = requests_behind(case, ranks);
        // A row that was rounded down to nothing moved no data, and so stands for no other size.
        (low..=high).contains(&case.size.0)
            || case.size.0 > 0 && *requests.start() <= high && low <= *requests.end()
    }

    /// Whether it takes in `size` or anything larger.
    pub fn reach(self, size: Bytes) -> bool {
        self.high.is_none_or(|high| high >= size)
    }

    /// An end of the range that a sweep of these cases stops short of.
    pub fn end_beyond(self, cases: &[&Case], ranks: Option<u32>) -> Option<Bytes> {
        let reaches_up =
            |high: &Bytes| cases.iter().any(|case| *requests_behind(case, ranks).end() >= high.0);
        let reaches_down = |low: &Bytes| cases.iter().any(|case| case.size <= *low);
        self.high.filter(|high| !reaches_up(high)).or(self.low.filter(|low| !reaches_down(low)))
    }
}

impl Case {
    /// Whether a sweep could have shown this row for that size.
    pub(crate) fn may_answer(&self, requested: Bytes, ranks: Option<u32>) -> bool {
        let is_rounded_to_nothing_or_fixed = self.count == 0 && self.size <= requested;
        is_rounded_to_nothing_or_fixed || requests_behind(self, ranks).contains(&requested.0)
    }

    /// The largest size that a sweep rounds down to this row, unless the row tells nothing of that.
    pub(crate) fn largest_request(&self, ranks: Option<u32>) -> Option<Bytes> {
        (self.count > 0).then(|| Bytes(*requests_behind(self, ranks).end()))
    }
}

/// The requested sizes that a sweep rounds down to this row.
fn requests_behind(case: &Case, ranks: Option<u32>) -> RangeInclusive<u64> {
    let (size, element) = (case.size.0, case.datatype.bytes() as u64);
    let block = case.count.saturating_mul(element);
    if block == 0 {
        return size..=size;
    }
    if block >= size {
        return size..=size.saturating_add(element - 1);
    }
    // alltoallv rounds once more for each peer, so its size may be less than all its blocks.
    let blocks = match ranks {
        Some(ranks) if &*case.collective == "alltoallv" => u64::from(ranks),
        _ => size.div_ceil(block),
    };
    // Older releases of nccl-tests cut a block to whole elements only.
    let grain =
        if block.is_multiple_of(VECTOR_BYTES as u64) { VECTOR_BYTES as u64 } else { element };
    let next = blocks.saturating_mul(block.saturating_add(grain));
    blocks.saturating_mul(block)..=next.saturating_sub(1)
}

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = |text: &str| text.parse().map_err(|error| format!("`{text}`: {error}"));
        let end = |text: &str| (!text.trim().is_empty()).then(|| size(text)).transpose();
        let dashed = text.split_once('-').filter(|(low, _)| !low.trim().is_empty());
        let (low, high) = match text.split_once("..").or(dashed) {
            Some((_, high)) if high.starts_with('.') => {
                return Err(format!("`{text}`: write a range with two dots, such as 1G..8G"));
            }
            Some((low, high)) => (end(low)?, end(high)?),
            None => (Some(size(text)?), Some(size(text)?)),
        };
        match (low, high) {
            (Some(low), Some(high)) if low > high => {
                Err(format!("`{text}` runs backwards; write {high}..{low}"))
            }
            _ => Ok(Self { low, high }),
        }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.low, self.high) {
            (Some(low), Some(high)) if low == high => write!(f, "at {low}"),
            (Some(low), Some(high)) => write!(f, "from {low} to {high}"),
            (Some(low), None) => write!(f, "from {low} up"),
            (None, Some(high)) => write!(f, "up to {high}"),
            (None, None) => write!(f, "at every size"),
        }
    }
}
