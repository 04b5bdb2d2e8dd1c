//! One row of a table. nccl-tests prints it in pieces, and other output may come between them.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use verifiable::DataType;

use super::Line;
use super::layout::{Check, Layout};
use super::words::{self, Cell, NOT_CHECKED};
use crate::formats::field;
use crate::record::{Case, IterationStats, Record};
use crate::units::Bytes;

/// The size, count and type with which every row starts.
pub struct Start<'a, 'w> {
    pub label: &'a str,
    size: Bytes,
    count: u64,
    datatype: Cell<DataType>,
    rest: &'w [&'a str],
}

impl<'a, 'w> Start<'a, 'w> {
    pub fn find(words: &'w [&'a str]) -> Option<Self> {
        words.windows(3).enumerate().find_map(|(at, three)| {
            let count = three[1].parse().ok()?;
            // A wide size leaves no space after the prefix.
            let digits_at = three[0].rfind(words::LABEL_ENDS).map_or(0, |end| end + 1);
            let (glued_label, size) = three[0].split_at(digits_at);
            let label = if digits_at > 0 { glued_label } else { words::label(&words[..at]) };
            let (size, datatype) = (Bytes(size.parse().ok()?), words::datatype(three[2])?);
            Some(Self { label, size, count, datatype, rest: &words[at + 3..] })
        })
    }

    /// Outside a table, a sentence may hold two numbers and the word `double`.
    pub fn is_followed_by_cells(&self) -> bool {
        let is_cell = |word: &&str| words::starts_like_cell(word) || words::op(word).is_some();
        self.datatype.is_glued || self.rest.first().is_some_and(is_cell)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Whole,
    /// It stops between two pieces, so that a later line can finish it.
    Paused,
    Broken,
}

#[derive(Clone, Copy, Default)]
struct Half {
    time: f64,
    algbw: f64,
    busbw: f64,
    wrong: Option<u64>,
    iterations: Option<IterationStats>,
}

pub struct LogRow<'a> {
    pub line: Line<'a>,
    pub progress: Progress,
    /// Whether a check is an `error` cell, whose record claims no wrong elements for now.
    pub has_deviation: bool,
    pub deviation_is_too_large: bool,
    layout: Layout,
    case: Case,
    halves: [Half; 2],
    /// Each placement has two pieces: up to its check, and after it.
    pieces_read: usize,
    measured_at: Option<Timestamp>,
}

impl<'a> LogRow<'a> {
    pub fn new(
        line: Line<'a>,
        start: Start,
        header: Option<Layout>,
        hosts: &HashSet<&str>,
    ) -> Self {
        let Start { size, count, datatype, mut rest, .. } = start;
        let mut is_glued = datatype.is_glued;
        let op = if is_glued { None } else { rest.first().and_then(|word| words::op(word)) };
        if let Some(op) = &op {
            rest = &rest[1..];
            is_glued = op.is_glued;
        }
        let (datatype, op) = (datatype.value, op.and_then(|op| op.value));
        let mut row = Self {
            line,
            progress: Progress::Broken,
            has_deviation: false,
            deviation_is_too_large: false,
            layout: header.unwrap_or_else(|| Layout::guess(if is_glued { &[] } else { rest })),
            case: Case { collective: Arc::default(), datatype, op, root: None, size, count },
            halves: Default::default(),
            pieces_read: 0,
            measured_at: None,
        };
        row.progress = row.read_from_root(rest, is_glued, hosts).unwrap_or(Progress::Broken);
        row
    }

    /// Goes on with a later line's words, from its first number.
    pub fn resume(&mut self, words: &[&str], hosts: &HashSet<&str>) {
        if self.progress == Progress::Paused {
            self.progress = self.read_pieces(words, false, hosts).unwrap_or(Progress::Broken);
        }
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.layout.placements.iter().zip(self.halves).map(|(&placement, half)| Record {
            time_us: (!self.layout.has_cpu_time).then_some(half.time),
            cpu_time_us: self.layout.has_cpu_time.then_some(half.time),
            algbw_gb_s: half.algbw,
            busbw_gb_s: half.busbw,
            wrong: half.wrong,
            measured_at: self.measured_at,
            iterations: half.iterations,
            ..Record::new(self.case.clone(), placement)
        })
    }

    fn read_from_root(
        &mut self,
        words: &[&str],
        is_glued: bool,
        hosts: &HashSet<&str>,
    ) -> Option<Progress> {
        if !self.layout.has_root {
            return self.read_pieces(words, is_glued, hosts);
        }
        if is_glued {
            return None;
        }
        let (root, rest) = words.split_first()?;
        let root = words::closing_cell(root, hosts)?;
        self.case.root = field::root(root.value).ok()?;
        self.read_pieces(rest, root.is_glued, hosts)
    }

    fn read_pieces(
        &mut self,
        mut words: &[&str],
        mut is_glued: bool,
        hosts: &HashSet<&str>,
    ) -> Option<Progress> {
        let widths = [4 + self.layout.before_check, self.layout.after_check];
        while self.pieces_read < 2 * self.layout.placements.len() {
            let width = widths[self.pieces_read % 2];
            if width > 0 {
                if is_glued || !words.first().is_some_and(|word| words::starts_like_cell(word)) {
                    return words::find_measurements(words).is_none().then_some(Progress::Paused);
                }
                let (piece, rest) = words.split_at_checked(width)?;
                is_glued = self.read_piece(piece, hosts)?;
                words = rest;
            }
            self.pieces_read += 1;
        }
        if !is_glued {
            if let [date, time, ..] = words {
                self.measured_at = field::local_time(date, time);
            }
            let has_extra_cell =
                words.get(self.layout.trailing).is_some_and(|w| words::is_number(w));
            if has_extra_cell {
                return None;
            }
        }
        words::find_measurements(words).is_none().then_some(Progress::Whole)
    }

    /// Tells whether another message is glued to the piece's end.
    fn read_piece(&mut self, piece: &[&str], hosts: &HashSet<&str>) -> Option<bool> {
        let (last, numbers) = piece.split_last()?;
        if self.pieces_read % 2 == 1 {
            let values = piece.iter().filter_map(|word| field::time_or_rate(word).ok());
            if let Some([min_us, max_us, p99_us, cv_pct]) = values.collect_array() {
                let stats = IterationStats { min_us, max_us, p99_us, cv_pct };
                self.halves[self.pieces_read / 2].iterations = Some(stats);
            }
            let is_cell = |word: &&str| word.parse::<f64>().is_ok();
            return numbers.iter().all(is_cell).then_some(!is_cell(last));
        }
        let rate = |text: &str| field::rate(text.parse().ok()?, self.case.size);
        let (algbw, busbw) = (rate(numbers[1])?, rate(numbers[2])?);
        let check = words::closing_cell(last, hosts)?;
        let time = self.layout.time_us(numbers[0])?;
        let wrong = self.read_check(check.value)?;
        self.halves[self.pieces_read / 2] = Half { time, algbw, busbw, wrong, iterations: None };
        Some(check.is_glued)
    }

    fn read_check(&mut self, cell: &str) -> Option<Option<u64>> {
        if cell == NOT_CHECKED {
            return Some(None);
        }
        // rccl-tests marks a deviation that is over its threshold.
        let number = cell.strip_suffix('*').unwrap_or(cell);
        let value: f64 = number.parse().ok()?;
        // A count has an exponent only from a million on.
        let is_deviation = match self.layout.check {
            Check::Unknown => number.contains('e') && value < 1e6,
            check => check == Check::Deviation,
        };
        if !is_deviation {
            return field::wrong_count(value).map(Some);
        }
        self.has_deviation = true;
        self.deviation_is_too_large |= number.len() < cell.len() || !value.is_finite();
        Some(Some(0))
    }
}
