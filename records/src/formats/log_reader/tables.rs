//! Which table a line belongs to. Jobs that ran side by side differ in the launcher's label.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::table::{Stage, Table};
use super::unknown::{self, UnknownTable};
use super::{Line, interleaving};
use crate::formats::ReadContext;
use crate::formats::ending::Ending;
use crate::record::{End, Record, Run, Setup};
use crate::text::printable;

const MOST_TABLES: usize = 1_000_000;

#[derive(Default)]
pub struct Tables<'a> {
    all: Vec<Table<'a>>,
    /// The table of the last line that had one.
    current: usize,
    latest_by_label: HashMap<&'a str, usize>,
    /// The programs of the command lines since the last table began.
    commands: Vec<&'a str>,
    last_heading: Option<Line<'a>>,
    /// Rows of numbers since the last footer, which no preamble announced.
    pub unknown_outside: Option<UnknownTable<'a>>,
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
            let mut table = Table::new(label, program, stage);
            // A footer that comes by itself sums up the numbers above it.
            table.unknown = self.unknown_outside.take().filter(|_| stage == Stage::Verdict);
            self.all.push(table);
        }
        let table = &mut self.all[self.current];
        table.stage = stage;
        Ok(table)
    }

    /// The table that a failure belongs to. Any rank may report one, under its own label.
    pub fn blamed(&mut self, words: &[&str]) -> &mut Table<'a> {
        if self.all.is_empty() {
            self.all.push(Table::new("", None, Stage::Average));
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

    pub fn note_other_comment(&mut self, line: Line<'a>, words: &[&str]) {
        if unknown::is_heading(words) {
            self.last_heading = Some(line);
        }
    }

    pub fn note_other_output(&mut self, line: Line<'a>, words: &[&str]) {
        if !unknown::is_row(words) {
            return self.note_other_comment(line, words);
        }
        let unknown = UnknownTable { heading: self.last_heading, first_row: line };
        match self.current().filter(|table| table.stage < Stage::Verdict) {
            Some(table) => table.unknown.get_or_insert(unknown),
            None => self.unknown_outside.get_or_insert(unknown),
        };
    }

    /// Under a launcher that it cannot join, each process of nccl-tests is a job of its own.
    fn warn_of_one_rank_jobs(&self, context: &mut ReadContext) {
        const MOST_NAMED: usize = 4;
        let alone = self.all.iter().filter_map(|it| Some((it.program, it.host_if_alone()?)));
        let by_program = alone.into_group_map().into_iter().sorted();
        for (_, hosts) in by_program.filter(|(_, hosts)| hosts.len() > 1) {
            context.warn(format!(
                "these are {} separate one-rank jobs (hosts such as {}), which do not measure the \
                 interconnect; if one job was meant, the likely cause is a binary that was built \
                 without MPI=1, or a launcher that does not match its MPI",
                hosts.len(),
                printable(&hosts.iter().unique().take(MOST_NAMED).join(", "))
            ));
        }
    }

    /// Tables with the same id are one run, and so are those of jobs that mixed their lines.
    pub fn into_runs(self, context: &mut ReadContext) -> Result<Vec<Run>> {
        self.warn_of_one_rank_jobs(context);
        let firsts = interleaving::first_of_mixed(&self.all);
        let mut runs: Vec<Joined> = Vec::new();
        let mut run_of_id = HashMap::new();
        let mut run_of_mixed = HashMap::new();
        for (table, first) in self.all.into_iter().zip(firsts) {
            if let Some(first) = first {
                let index = *run_of_mixed.entry(first).or_insert_with(|| {
                    runs.push(Joined::of_mixed_jobs(context));
                    runs.len() - 1
                });
                runs[index].ending.reports_wrong_data |= table.has_wrong_data();
                continue;
            }
            table.require_known_layout()?;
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
        Ok(runs.into_iter().map(finish).collect())
    }
}

#[derive(Default)]
struct Joined {
    setup: Setup,
    records: Vec<Record>,
    ending: Ending,
    awaits_another: bool,
}

impl Joined {
    /// It has no records, since a mean or a curve over the rows of two jobs would mislead.
    fn of_mixed_jobs(context: &mut ReadContext) -> Self {
        context.warn(
            "two or more jobs wrote one stream, so their rows are left out; give each job a file \
             of its own, or label the lines with srun -l or mpirun --tag-output",
        );
        let mut joined = Self::default();
        joined.ending.stop(End::Interleaved);
        joined
    }
}
