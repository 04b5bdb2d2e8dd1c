//! The columns of a table.

use anyhow::{Result, bail};

use super::words;
use crate::record::Placement;

/// After size, count, type and an optional redop come the root and then, for each placement,
/// time, algbw, busbw, `before_check` more columns, the check and `after_check` more.
#[derive(Clone, Copy)]
pub struct Layout {
    pub has_root: bool,
    pub placements: &'static [Placement],
    pub has_cpu_time: bool,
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
    /// `error`: the largest deviation, which only the footer judges.
    Deviation,
    /// Without a header, each cell's spelling tells.
    Unknown,
}

const PER_ITERATION_COLUMNS: usize = 4;

impl Layout {
    /// `names` follow `size count type`. `sole` is the placement of a table that has just one.
    pub fn from_header(names: &[&str], sole: Placement) -> Result<Self> {
        let names = names.strip_prefix(&["redop"]).unwrap_or(names);
        let columns = names.strip_prefix(&["root"]).unwrap_or(names);
        let check_at = columns.iter().position(|name| matches!(*name, "#wrong" | "error"));
        let ([time @ ("time" | "cputime"), "algbw", "busbw", ..], Some(check_at)) =
            (columns, check_at)
        else {
            bail!("these are not the columns of nccl-tests or of a known fork")
        };
        let after_check =
            columns[check_at + 1..].iter().take_while(|n| n.starts_with("i_")).count();
        let (half, rest) = columns.split_at(check_at + 1 + after_check);
        let (placements, trailing): (&[_], _) = match (rest.strip_prefix(half), sole) {
            (Some(trailing), _) => (&Placement::BOTH, trailing),
            _ if rest.contains(time) => bail!("the in-place columns differ from the others"),
            (None, Placement::OutOfPlace) => (&[Placement::OutOfPlace], rest),
            (None, Placement::InPlace) => (&[Placement::InPlace], rest),
        };
        Ok(Self {
            has_root: columns.len() < names.len(),
            placements,
            has_cpu_time: *time == "cputime",
            before_check: check_at - 3,
            check: if columns[check_at] == "error" { Check::Deviation } else { Check::Count },
            after_check,
            trailing: trailing.len(),
        })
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
        let is_wide = numbers >= 2 * (4 + PER_ITERATION_COLUMNS);
        Self {
            has_root,
            placements: &Placement::BOTH,
            has_cpu_time: false,
            before_check: 0,
            check: Check::Unknown,
            after_check: if is_wide { PER_ITERATION_COLUMNS } else { 0 },
            trailing: 0,
        }
    }
}
