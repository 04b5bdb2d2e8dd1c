//! Text for people to read.

use std::io::Write;

use anyhow::{Context, Result};

/// Writes whole lines at once, so that a library's debug output cannot split them.
pub fn print(lines: &str) -> Result<()> {
    std::io::stdout().write_all(lines.as_bytes()).context("cannot write to standard output")
}

/// Names from files may hold characters that steer a terminal, or that XML forbids.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
