//! Keeping outputs off inputs, and off each other.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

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
