//! Tables in a layout that no known program prints.

use anyhow::anyhow;

use super::{Line, words};

#[derive(Clone, Copy)]
pub struct UnknownTable<'a> {
    /// The last line of names above the row.
    pub heading: Option<Line<'a>>,
    pub first_row: Line<'a>,
}

impl UnknownTable<'_> {
    pub fn error(self) -> anyhow::Error {
        let heading = self.heading.map(|line| format!(" under {}", line.quoted()));
        anyhow!(
            "{}: the table{} is in a layout that busbw does not know, with the row {}; busbw \
             reads the tables of nccl-tests and rccl-tests, so pass the run's CSV or JSON instead",
            self.first_row,
            heading.unwrap_or_default(),
            self.first_row.quoted()
        )
    }
}

/// Mostly numbers.
pub fn is_row(words: &[&str]) -> bool {
    let numbers = words.iter().filter(|word| words::is_number(word)).count();
    numbers >= 2 && 2 * numbers > words.len()
}

/// Names, and not the units below them.
pub fn is_heading(words: &[&str]) -> bool {
    let is_name = |word: &&str| !words::starts_like_cell(word) && !word.starts_with('(');
    words.len() >= 2
        && words[..2].iter().all(is_name)
        && !words.iter().any(|word| words::is_number(word) || *word == "NCCL")
}
