//! Writes every binary's man pages and shell completions under PREFIX/share.
//!
//! As an example it stays out of `cargo install`, and its dependencies out of the binaries.

use std::fs::create_dir_all;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use busbw::cli::{Companion, benchmark, comm_ops};
use clap::CommandFactory;
use clap_complete::{Shell, generate_to};

/// Where each shell looks, below a prefix.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions"),
    (Shell::Zsh, "share/zsh/site-functions"),
    (Shell::Fish, "share/fish/vendor_completions.d"),
];

fn main() -> Result<()> {
    let prefix: PathBuf = std::env::args_os().nth(1).context("usage: manuals PREFIX")?.into();
    let benchmarks = collectives::ALL.iter().map(|&collective| benchmark::command(collective));
    for mut command in benchmarks.chain([comm_ops::command(), Companion::command()]) {
        clap_mangen::generate_to(command.clone(), folder(&prefix, "share/man/man1")?)?;
        let name = command.get_name().to_owned();
        for (shell, place) in COMPLETIONS {
            generate_to(shell, &mut command, &name, folder(&prefix, place)?)?;
        }
    }
    Ok(())
}

fn folder(prefix: &Path, place: &str) -> Result<PathBuf> {
    let folder = prefix.join(place);
    create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}
