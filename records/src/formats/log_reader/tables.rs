//! Which table a line belongs to. Jobs that ran side by side differ in the launcher's label.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::table::{Stage, Table};
use crate::formats::ReadContext;
use crate::formats::ending::Ending;
use crate::record::{Record, Run, Setup};

const MOST_TABLES: usize = 1_000_000;

#[derive(Default)]
pub struct Tables<'a> {
    all: Vec<Table<'a>>,
    /// The table of the last line that had one.
    current: usize,
    latest_by_label: HashMap<&'a str, usize>,
    /// The programs of the command lines since the last table began.
    commands: Vec<&'a str>,
}

impl<'a> Tables<'a> {
    /// A label that no open table has may be a time, so its line goes to the current table.
    pub fn open(&mut self, label: &str) -> Option<&mut Table<'a>> {
        if self.all.get(self.current)?.label != label
            && let Some(&index) = self.latest_by_label.get(label)
            && self.all[index].stage < Stage::Average
        {
            self.current = index;
        }
        self.all.get_mut(self.current)
    }

    pub fn amend(&mut self, label: &str, change: impl FnOnce(&mut Table<'a>)) {
        self.open(label).map(change);
    }

    /// The table for a line of `stage`, which is a new one if the last is already past that.
    pub fn reach(&mut self, stage: Stage, label: &'a str) -> Result<&mut Table<'a>> {
        let goes_on = |table: &mut Table| {
            table.stage < stage || (table.stage, stage) == (Stage::Rows, Stage::Rows)
        };
        if !self.open(label).is_some_and(goes_on) {
            ensure!(self.all.len() < MOST_TABLES, "it has over {MOST_TABLES} tables; split it");
            let program = if let [only] = self.commands[..] { Some(only) } else { None };
            self.commands.clear();
            self.current = self.all.len();
            self.latest_by_label.insert(label, self.current);
            self.all.push(Table::new(label, program));
        }
        let table = &mut self.all[self.current];
        table.stage = stage;
        Ok(table)
    }

    /// The table that a failure belongs to. Any rank may report one, under its own label.
    pub fn blamed(&mut self, words: &[&str]) -> &mut Table<'a> {
        if self.all.is_empty() {
            self.all.push(Table::default());
            self.all[0].stage = Stage::Average;
        }
        let labelled = words.iter().find_map(|word| self.latest_by_label.get(word));
        &mut self.all[labelled.copied().unwrap_or(self.current)]
    }

    pub fn current(&mut self) -> Option<&mut Table<'a>> {
        self.all.get_mut(self.current)
    }

    pub fn note_banner(&mut self, banner: String) {
        if let Some(table) = self.current().filter(|table| table.stage < Stage::Verdict) {
            table.banner.get_or_insert(banner);
        }
    }

    pub fn note_command(&mut self, program: &'a str) {
        if !self.commands.contains(&program) {
            self.commands.push(program);
        }
    }

    /// Tables with the same id are one run.
    pub fn into_runs(self, context: &mut ReadContext) -> Vec<Run> {
        let mut runs: Vec<Joined> = Vec::new();
        let mut run_of_id = HashMap::new();
        for table in self.all {
            let (id, awaits_another) = (table.run_id, table.announces_another);
            let (setup, mut records, ending) = table.finish(context);
            let index = *run_of_id.entry(id).or_insert(runs.len());
            match runs.get_mut(index) {
                Some(run) if !id.is_empty() => {
                    run.records.append(&mut records);
                    run.ending = run.ending.followed_by(ending);
                    run.awaits_another = awaits_another;
                }
                _ => runs.push(Joined { setup, records, ending, awaits_another }),
            }
        }
        let finish = |mut run: Joined| {
            run.ending.is_whole &= !run.awaits_another;
            let end = run.ending.end(&run.records);
            context.run(run.setup, run.records, end)
        };
        runs.into_iter().map(finish).collect()
    }
}

struct Joined {
    setup: Setup,
    records: Vec<Record>,
    ending: Ending,
    awaits_another: bool,
}
