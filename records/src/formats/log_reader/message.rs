//! What failures, the library and the shell print among the tables.

use super::{Line, Tables, launcher};
use crate::record::End;

/// `words` are those before any comment.
pub fn read<'a>(tables: &mut Tables<'a>, line: Line<'a>, words: &[&'a str]) {
    if let Some(message) = failure(line.text) {
        let ending = &mut tables.blamed(words).ending;
        match message.strip_prefix("failure") {
            Some(rest) => {
                let reason = rest.trim_start_matches([':', ' ']);
                ending.reports_failure |= !ending.note_reason(reason);
            }
            None if message.starts_with("timeout") => ending.stop(End::TimedOut),
            None => ending.stop(End::Failed),
        }
    } else if let Some(death) = launcher::death(words) {
        tables.blamed(words).note_death(line, death);
    } else if words.windows(2).any(|pair| pair == ["rccl-tests:", "Version"]) {
        tables.current().into_iter().for_each(|table| table.is_rccl = true);
    } else if let Some(banner) = banner(words) {
        tables.note_banner(banner);
    } else if let Some(program) = launcher::command(words, false) {
        tables.note_command(program);
    }
}

/// What follows `Test ` in a report of a failure.
fn failure(text: &str) -> Option<&str> {
    const KINDS: [&str; 5] =
        ["failure", "timeout (", "NCCL failure", "CUDA failure", "HIP failure"];
    let starts = memchr::memchr_iter(b'T', text.as_bytes());
    let messages = starts.filter_map(|at| text[at..].strip_prefix("Test "));
    // A script that searches for the words echoes them in quotes.
    let is_quoted =
        |message: &&str| message.starts_with("failure'") || message.starts_with("failure\"");
    messages
        .filter(|message| !is_quoted(message))
        .find(|message| KINDS.iter().any(|kind| message.starts_with(kind)))
}

/// As in `NCCL version 2.4.6+cuda10.0` or `RCCL version : 2.27.7-develop`.
fn banner(words: &[&str]) -> Option<String> {
    let at = words.windows(2).position(|pair| matches!(pair, ["NCCL" | "RCCL", "version"]))?;
    let build = words[at + 2..].iter().find(|word| **word != ":")?;
    let version = build.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    version.contains('.').then(|| format!("{} {version}", words[at]))
}
