//! Opening an output without losing what was there.

use std::fs::{self, File};
use std::io::{self, LineWriter, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

pub const STANDARD_OUTPUT: &str = "-";

static KEPT_STANDARD_OUTPUT: OnceLock<File> = OnceLock::new();

/// Makes `-` go on meaning today's standard output, after the caller has redirected that.
pub fn keep_standard_output() -> io::Result<()> {
    KEPT_STANDARD_OUTPUT.set(duplicate(io::stdout())?).or(Ok(()))
}

/// A duplicate shares its position in the file. Opening `/dev/stdout` anew would not, and the two
/// writers would overwrite each other.
fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Creates `path`. A file that is already there first moves to a free `path.N`.
pub fn create_keeping_old(path: &Path) -> Result<File> {
    let file = match (path.to_str().unwrap_or_default(), KEPT_STANDARD_OUTPUT.get()) {
        (STANDARD_OUTPUT, Some(kept)) => kept.try_clone(),
        (STANDARD_OUTPUT | "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1", _) => {
            duplicate(io::stdout())
        }
        ("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2", _) => duplicate(io::stderr()),
        _ if is_the_shells(path) => File::options().append(true).open(path),
        _ => set_aside(path).and_then(|()| File::create(path)),
    };
    file.with_context(|| cannot_write(path))
}

/// As [`create_keeping_old`], for a file whose lines must stay whole. Nothing waits in a buffer but
/// an unfinished line of a stream that others write to.
pub fn create_csv(path: &Path) -> Result<Box<dyn Write + Send>> {
    const LONGEST_LINE: usize = 1 << 20;
    let file = create_keeping_old(path)?;
    if is_the_shells(path) {
        return Ok(Box::new(LineWriter::with_capacity(LONGEST_LINE, file)));
    }
    Ok(Box::new(WholeWrites(file)))
}

/// Takes back a write that fails. Half a line, left by a full disk, would make the file unreadable.
struct WholeWrites(File);

impl Write for WholeWrites {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let start = self.0.stream_position();
        let written = self.0.write_all(bytes);
        if let (Err(_), Ok(start)) = (&written, start) {
            let _ = self.0.set_len(start).and_then(|()| self.0.seek(SeekFrom::Start(start)));
        }
        written.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Moves the file at `path`, if there is one, to a free `path.N`.
pub fn set_aside(path: &Path) -> io::Result<()> {
    match path.canonicalize() {
        Ok(old) if old.is_file() && !is_the_shells(path) => {
            fs::rename(&old, free_name_beside(&old))
        }
        _ => Ok(()),
    }
}

/// /dev/stdout and its kin may lead to a plain file, which is not ours to move.
pub(super) fn is_the_shells(path: &Path) -> bool {
    path == STANDARD_OUTPUT
        || path.starts_with("/dev/fd")
        || path.starts_with("/proc")
        || path.parent() == Some(Path::new("/dev"))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (name a file in a writable folder with free space)", path.display())
}

fn free_name_beside(path: &Path) -> PathBuf {
    let mut numbered = (0u64..).map(|number| path.with_added_extension(number.to_string()));
    numbered.find(|name| name.symlink_metadata().is_err()).expect("the numbers do not run out")
}
