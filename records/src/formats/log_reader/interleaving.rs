//! Jobs that wrote to one stream at the same time, with no label to tell their lines apart.
//!
//! A job that was killed leaves an unfinished table too. But only a job that is still running
//! goes on after another has started, and what it prints then is a table without a beginning.

use std::collections::HashMap;

use super::table::{Stage, Table};

/// The tables of one label since one of them was left unfinished.
#[derive(Default)]
struct Stretch {
    tables: Vec<usize>,
    /// How many of them are known to be mixed.
    mixed: usize,
}

/// For each table that holds a part of mixed output, the first table of that output.
pub fn first_of_mixed(tables: &[Table]) -> Vec<Option<usize>> {
    let mut firsts = vec![None; tables.len()];
    let mut stretches = HashMap::<&str, Stretch>::new();
    for (index, table) in tables.iter().enumerate() {
        let stretch = stretches.entry(table.label).or_default();
        let Some(&last) = stretch.tables.last() else {
            if table.first_stage <= Stage::Parameters && table.stage < Stage::Verdict {
                stretch.tables.push(index);
            }
            continue;
        };
        let lacks_beginning = table.first_stage > Stage::Parameters;
        // By itself, an average may be a script's summary.
        if lacks_beginning && (table.first_stage < Stage::Average || stretch.mixed > 0) {
            stretch.tables.push(index);
            for &member in &stretch.tables[stretch.mixed..] {
                firsts[member] = Some(stretch.tables[0]);
            }
            stretch.mixed = stretch.tables.len();
            continue;
        }
        if table.is_whole() || (stretch.mixed > 0 && tables[last].stage == Stage::Average) {
            *stretch = Stretch::default();
        }
        if table.stage < Stage::Verdict || !stretch.tables.is_empty() {
            stretch.tables.push(index);
        }
    }
    firsts
}
