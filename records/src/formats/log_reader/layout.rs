//! The columns of a table.

use super::words;
use crate::formats::field;
use crate::record::Placement;

/// After size, count, type and an optional redop come the root and then, for each placement,
/// time, algbw, busbw, `before_check` more columns, the check and `after_check` more.
#[derive(Clone, Copy)]
pub struct Layout {
    pub has_root: bool,
    pub placements: &'static [Placement],
    pub has_cpu_time: bool,
    /// Until 2019, times were in milliseconds.
    is_in_milliseconds: bool,
    pub before_check: usize,
    pub check: Check,
    pub after_check: usize,
    /// Columns of text at the row's end, such as RCCL's algorithm.
    pub trailing: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// `#wrong`: a number of elements.
    Count,
    /// `error`, or `res` until 2019: the largest deviation, which only the footer judges.
    Deviation,
    /// Without a header, each cell's spelling tells.
    Unknown,
}

const PER_ITERATION_COLUMNS: usize = 4;

impl Layout {
    /// `sole` is the placement of a table that has just one. Nothing, for unknown columns.
    pub fn from_header(names: &[&str], sole: Placement) -> Option<Self> {
        let (is_in_milliseconds, names) = match names {
            ["size", "count", "type", "redop", names @ ..]
            | ["size", "count", "type", names @ ..] => (false, names),
            ["bytes", "N", "type", "op", names @ ..] | ["bytes", "N", "type", names @ ..] => {
                (true, names)
            }
            _ => return None,
        };
        let columns = names.strip_prefix(&["root"]).unwrap_or(names);
        let is_check = |name: &&str| matches!(*name, "#wrong" | "wrong" | "error" | "res");
        let check_at = columns.iter().position(is_check)?;
        let [time @ ("time" | "cputime"), "algbw", "busbw", ..] = columns else { return None };
        let after_check =
            columns[check_at + 1..].iter().take_while(|n| n.starts_with("i_")).count();
        let (half, rest) = columns.split_at(check_at + 1 + after_check);
        let (placements, trailing): (&[_], _) = match (rest.strip_prefix(half), sole) {
            (Some(trailing), _) => (&Placement::BOTH, trailing),
            _ if rest.contains(time) => return None,
            (None, Placement::OutOfPlace) => (&[Placement::OutOfPlace], rest),
            (None, Placement::InPlace) => (&[Placement::InPlace], rest),
        };
        Some(Self {
            has_root: columns.len() < names.len(),
            placements,
            has_cpu_time: *time == "cputime",
            is_in_milliseconds,
            before_check: check_at - 3,
            check: if columns[check_at].ends_with("wrong") {
                Check::Count
            } else {
                Check::Deviation
            },
            after_check,
            trailing: trailing.len(),
        })
    }

    pub fn time_us(&self, cell: &str) -> Option<f64> {
        // Multiplying would turn 0.140 into 140.00000000000003.
        let time = if self.is_in_milliseconds { &format!("{cell}e3") } else { cell };
        field::time_or_rate(time).ok()
    }

    /// For a row without a header, from its words after the type and the redop.
    pub fn guess(cells: &[&str]) -> Self {
        let numbers = cells.iter().take_while(|cell| words::starts_like_cell(cell)).count();
        // The fourth cell is busbw after a root, and else the check, which has no fraction.
        let is_rate = |cell: &str| cell.contains('.') && words::is_number(cell);
        let has_root = match cells {
            [first, ..] if first.starts_with("-1") => true,
            [first, _, _, fourth, ..] if numbers >= 4 => !first.contains('.') && is_rate(fourth),
            _ => numbers > 0,
        };
        // Only milliseconds were ever printed with three decimals.
        let fraction = cells.get(usize::from(has_root)).and_then(|time| time.split_once('.'));
        let is_in_milliseconds = fraction.is_some_and(|(_, digits)| digits.len() == 3);
        let is_wide = numbers >= 2 * (4 + PER_ITERATION_COLUMNS);
        Self {
            has_root,
            placements: &Placement::BOTH,
            has_cpu_time: false,
            is_in_milliseconds,
            before_check: 0,
            check: Check::Unknown,
            after_check: if is_wide { PER_ITERATION_COLUMNS } else { 0 },
            trailing: 0,
        }
    }
}
