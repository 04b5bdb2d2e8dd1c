//! The text logs of nccl-tests, its forks and busbw, amid whatever else the job printed.

mod comment;
mod interleaving;
mod launcher;
mod layout;
mod message;
mod parameters;
mod row;
mod table;
mod tables;
mod unknown;
mod words;

use std::borrow::Cow;
use std::fmt;

use anstream::adapter::strip_str;
use anyhow::Result;
use itertools::Itertools;

use self::row::Start;
use self::table::{Stage, unreadable};
use self::tables::Tables;
use super::{ReadContext, field};
use crate::record::Run;

/// No line of a table comes near this, and a file without line ends must not fill the memory.
const MOST_WORDS: usize = 1024;

#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
    /// The file ends in it.
    is_cut: bool,
}

impl Line<'_> {
    fn quoted(self) -> String {
        field::quoted(&self.text.split_ascii_whitespace().take(MOST_WORDS).join(" "))
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}", self.number)
    }
}

pub fn read(text: &str, context: &mut ReadContext) -> Result<Vec<Run>> {
    tables_in(&plain(text))?.into_runs(context)
}

/// Why a text without runs has none, if it is for holding another program's table.
pub fn unknown_table(text: &str) -> Option<anyhow::Error> {
    Some(tables_in(&plain(text)).ok()?.unknown_outside?.error())
}

fn tables_in(text: &str) -> Result<Tables<'_>> {
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let mut tables = Tables::default();
    let mut words = Vec::new();
    for (number, text) in (1..).zip(text.split_inclusive(line_end)) {
        let line = Line { number, text, is_cut: !text.ends_with(line_end) };
        let (output, mut comment) = comment::split(text);
        words.clear();
        words.extend(output.split_ascii_whitespace().take(MOST_WORDS));
        if comment.is_none()
            && let Some(at) = comment::find_unmarked(&mut tables, &words)
        {
            let start = words[at].as_ptr().addr() - text.as_ptr().addr();
            comment = Some(text[start..].trim_start_matches('#').trim());
            words.truncate(at);
        }
        let has_cells = read_cells(&mut tables, line, &words)?;
        message::read(&mut tables, line, &words);
        if let Some(comment) = comment {
            comment::read(&mut tables, line, words::label(&words), comment)?;
        } else if line.is_cut && !has_cells && words.iter().any(|word| words::is_number(word)) {
            let table = tables.current().filter(|table| table.expects_rows());
            table.into_iter().for_each(|table| table.torn_line = Some(line));
        } else if !has_cells {
            tables.note_other_output(line, &words);
        }
    }
    Ok(tables)
}

/// Terminals leave colours, web pages no-break spaces, Markdown editors backslashes, and network
/// file systems NULs.
fn plain(text: &str) -> Cow<'_, str> {
    const BLANKS: [char; 2] = ['\0', '\u{a0}'];
    let is_escaped = text.contains("\\#");
    if !is_escaped && !BLANKS.into_iter().chain(['\x1b']).any(|odd| text.contains(odd)) {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    // Line by line, or an unfinished escape would swallow the rest.
    for line in text.split_inclusive('\n') {
        plain.extend(strip_str(&line.trim_end_matches('\n').replace(BLANKS, " ")));
        plain.extend(line.ends_with('\n').then_some('\n'));
    }
    if is_escaped {
        plain.retain(|c| c != '\\');
    }
    plain.into()
}

/// The launcher's label before a row or a piece of one, if the line may have it again.
fn label_of_cells<'a>(words: &[&'a str]) -> &'a str {
    if !words.iter().skip(1).any(|word| word.ends_with(words::LABEL_ENDS)) {
        return "";
    }
    let before_piece = || words::label(&words[..words::find_measurements(words).unwrap_or(0)]);
    Start::find(words).map_or_else(before_piece, |start| start.label)
}

/// Tells whether the line holds a row or a piece of one.
fn read_cells<'a>(tables: &mut Tables<'a>, line: Line<'a>, words: &[&'a str]) -> Result<bool> {
    let words = &*words::without_inner_labels(words, label_of_cells(words));
    let mut is_in_table = |label| tables.open(label).is_some_and(|table| table.expects_rows());
    if let Some(start) = Start::find(words)
        && (is_in_table(start.label) || start.is_followed_by_cells())
    {
        tables.reach(Stage::Rows, start.label)?.start_row(line, start)?;
        return Ok(true);
    }
    let Some(at) = words::find_measurements(words) else { return Ok(false) };
    let has_shape_of_row =
        || words.len() >= at + 8 && words[..at].iter().any(|word| words::datatype(word).is_some());
    match tables.open(words::label(&words[..at])).filter(|table| table.expects_rows()) {
        Some(table) => table.resume_row(line, &words[at..]).map(|()| true),
        // Outside a table, other programs print numbers too.
        None if has_shape_of_row() => Err(unreadable(line)),
        None => Ok(false),
    }
}
