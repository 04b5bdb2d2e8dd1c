//! Opening an output without losing what was there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Creates `path`. A file that is already there first moves to a free `path.N`.
pub fn create_keeping_old(path: &Path) -> Result<File> {
    let create = || {
        // /dev/stdout and its kin may lead to a plain file, which is the shell's and not ours to move.
        if path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev")) {
            return File::options().append(true).open(path);
        }
        if let Ok(old) = path.canonicalize()
            && old.is_file()
        {
            fs::rename(&old, free_name_beside(&old))?;
        }
        File::create(path)
    };
    create().with_context(|| cannot_write(path))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (name a file in a writable folder with free space)", path.display())
}

fn free_name_beside(path: &Path) -> PathBuf {
    let mut numbered = (0u64..).map(|number| path.with_added_extension(number.to_string()));
    numbered.find(|name| name.symlink_metadata().is_err()).expect("the numbers do not run out")
}
