//! Keeping outputs off inputs, and off each other.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::destination::is_the_shells;
use super::{STANDARD_INPUT, holds_results, read_text};
use crate::failure::usage;

/// What a path leads to, through links of either kind.
#[derive(PartialEq)]
enum Target {
    File { device: u64, inode: u64 },
    NotYetThere(PathBuf),
}

impl Target {
    /// Nothing for a terminal, a pipe or the like, which holds nothing to lose.
    fn of(path: &Path) -> Option<Self> {
        if let Ok(file) = path.metadata() {
            return file.is_file().then(|| Self::File { device: file.dev(), inode: file.ino() });
        }
        let path = std::path::absolute(path).ok()?;
        Some(Self::NotYetThere(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
    }
}

/// An input of `-` is whatever standard input comes from.
pub fn refuse_overwrites(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let mut taken = Vec::new();
    for input in inputs {
        let input = input.as_ref();
        let path = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
        taken.extend(Target::of(path).map(|it| (it, format!("the input {}", path.display()))));
    }
    for output in outputs {
        let name = output.as_ref().display();
        let Some(target) = Target::of(output.as_ref()) else { continue };
        if let Some((_, other)) = taken.iter().find(|(taken, _)| *taken == target) {
            return Err(usage(format!(
                "writing {name} would overwrite {other}; name another file"
            )));
        }
        taken.push((target, format!("the output {name}")));
    }
    Ok(())
}

pub fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    let suffix = path.extension().unwrap_or_default();
    suffixes.iter().any(|wanted| suffix.eq_ignore_ascii_case(wanted))
}

/// In `--junit node*.log`, a forgotten name makes the flag take the first log, and the rest may pass.
pub fn refuse_results_as_output(page: &Path, inputs: &[PathBuf]) -> Result<()> {
    if !page.is_file() || is_the_shells(page) {
        return Ok(());
    }
    let text = read_text(page).unwrap_or_default();
    let is_earlier_page = text.starts_with("<?xml") || text.starts_with("### ");
    // The log of a node that never started may be empty, so its name and its place count too.
    let is_beside_input =
        inputs.iter().any(|it| it != STANDARD_INPUT && it.parent() == page.parent());
    let may_be_log = has_suffix(page, &["log", "out", "err", "csv", "json"])
        || (is_beside_input && !has_suffix(page, &["xml", "md", "markdown"]));
    if !is_earlier_page && (may_be_log || holds_results(&text)) {
        return Err(usage(format!(
            "{} looks like a file of results, so no verdict is written to it; \
             give --junit and --markdown names that end in .xml and .md",
            page.display()
        )));
    }
    Ok(())
}
