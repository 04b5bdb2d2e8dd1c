//! Telling a table's cells from the launcher's prefix and from other output on the same line.

use std::borrow::Cow;
use std::collections::HashSet;

use verifiable::{DataType, Op};

pub const NOT_CHECKED: &str = "N/A";

/// What a launcher's label ends in, as in `3:`, `[3]` or `[1,3]<stdout>:`.
pub const LABEL_ENDS: [char; 3] = [':', ']', '>'];

/// The label among the words before a row or a comment, or nothing.
pub fn label<'a>(before: &[&'a str]) -> &'a str {
    before.iter().rfind(|word| word.ends_with(LABEL_ENDS)).unwrap_or(&"")
}

/// nccl-tests flushes a row in pieces, and a launcher may put its label before each of them.
pub fn without_inner_labels<'a, 'w>(words: &'w [&'a str], label: &str) -> Cow<'w, [&'a str]> {
    let first = words.iter().position(|word| !label.is_empty() && word.contains(label));
    let is_inner_label = |at: usize| {
        first.is_some_and(|first| at > first)
            && words[at].ends_with(label)
            && words.get(at + 1).is_none_or(|next| starts_like_cell(next))
    };
    if !(0..words.len()).any(is_inner_label) {
        return words.into();
    }
    let cells = words.iter().enumerate().map(|(at, &word)| {
        if is_inner_label(at) { &word[..word.len() - label.len()] } else { word }
    });
    cells.filter(|cell| !cell.is_empty()).collect()
}

pub fn starts_like_cell(word: &str) -> bool {
    matches!(word.as_bytes(), [b'0'..=b'9' | b'.', ..] | [b'-', b'0'..=b'9', ..])
        || word.starts_with(NOT_CHECKED)
}

pub fn is_number(word: &str) -> bool {
    starts_like_cell(word) && word.parse::<f64>().is_ok()
}

/// The words before a message of NCCL's, which may be full of numbers.
pub fn before_debug_message<'a, 'w>(words: &'w [&'a str]) -> &'w [&'a str] {
    let is_marker = |pair: &[&str]| matches!(pair, ["NCCL", "INFO" | "WARN" | "TRACE"]);
    &words[..words.windows(2).position(is_marker).unwrap_or(words.len())]
}

/// Where the first numbers that could be a time and two rates start.
pub fn find_measurements(words: &[&str]) -> Option<usize> {
    before_debug_message(words).windows(3).position(|three| {
        three.iter().all(|word| is_number(word))
            && three.iter().filter(|word| word.contains('.')).count() >= 2
    })
}

/// A cell, and whether another message follows it without a space.
pub struct Cell<T> {
    pub value: T,
    pub is_glued: bool,
}

pub fn datatype(word: &str) -> Option<Cell<DataType>> {
    name(word, DataType::from_name)
}

pub fn op(word: &str) -> Option<Cell<Option<Op>>> {
    name(word, |text| if text == "none" { Some(None) } else { Op::from_name(text).map(Some) })
}

fn name<T>(word: &str, read: impl Fn(&str) -> Option<T>) -> Option<Cell<T>> {
    const LONGEST_NAME: usize = 8;
    if let Some(value) = read(word) {
        return Some(Cell { value, is_glued: false });
    }
    if !word.contains([':', '[']) {
        return None;
    }
    let value = (1..=LONGEST_NAME).rev().find_map(|length| read(word.get(..length)?))?;
    Some(Cell { value, is_glued: true })
}

/// The last cell of one of nccl-tests' writes, which is where another message can cut in.
/// Such a message often starts with a host name, and that may start with digits.
pub fn closing_cell<'a>(word: &'a str, hosts: &HashSet<&str>) -> Option<Cell<&'a str>> {
    const WIDEST_CELL: usize = 12;
    let is_cell = |text: &str| text == NOT_CHECKED || text.parse::<f64>().is_ok();
    if is_cell(word.strip_suffix('*').unwrap_or(word)) {
        return Some(Cell { value: word, is_glued: false });
    }
    let with_host = word.split(':').next()?;
    let before_host = (1..=WIDEST_CELL).find(|&length| {
        let split = with_host.split_at_checked(length);
        split.is_some_and(|(cell, host)| hosts.contains(host) && is_cell(cell))
    });
    let length = before_host.or_else(|| evident_cell_length(word.as_bytes()))?;
    Some(Cell { value: &word[..length], is_glued: true })
}

/// Nothing where the cell's last digits could as well be the next message's first.
fn evident_cell_length(word: &[u8]) -> Option<usize> {
    let digits = word.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
    match word {
        [b'N', b'/', b'A', ..] => Some(3),
        [b'-', b'1', ..] => Some(2),
        [b'0'..=b'9', b'e', b'+' | b'-', b'0'..=b'9', b'0'..=b'9', ..] => Some(5),
        [b'0', next, ..] if !matches!(next, b'.' | b',') => Some(1),
        [b'1'..=b'9', next, ..] if next.is_ascii_alphabetic() => Some(1),
        _ if digits > 0 && word.get(digits) == Some(&b'[') => Some(digits),
        _ => None,
    }
}
