//! Opening an output without losing what was there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Creates `path`. A file that is already there first moves to a free `path.N`.
pub fn create_keeping_old(path: &Path) -> Result<File> {
    let create = || {
        if is_the_shells(path) {
            return File::options().append(true).open(path);
        }
        set_aside(path)?;
        File::create(path)
    };
    create().with_context(|| cannot_write(path))
}

/// Moves the file at `path`, if there is one, to a free `path.N`.
pub fn set_aside(path: &Path) -> std::io::Result<()> {
    match path.canonicalize() {
        Ok(old) if old.is_file() && !is_the_shells(path) => {
            fs::rename(&old, free_name_beside(&old))
        }
        _ => Ok(()),
    }
}

/// /dev/stdout and its kin may lead to a plain file, which is not ours to move.
fn is_the_shells(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev"))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (name a file in a writable folder with free space)", path.display())
}

fn free_name_beside(path: &Path) -> PathBuf {
    let mut numbered = (0u64..).map(|number| path.with_added_extension(number.to_string()));
    numbered.find(|name| name.symlink_metadata().is_err()).expect("the numbers do not run out")
}
