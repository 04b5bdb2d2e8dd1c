//! The result files of rccl-tests (`-Z csv` and `-Z json`): one flat entry for each placement.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::sheet::{Schema, Sheet, SheetLine, SheetRow, whole};
use super::{ReadContext, field};
use crate::record::{Case, End, Placement, Record, Run, Setup};
use crate::units::Bytes;

const SCHEMA: Schema = Schema {
    columns: &[
        "collective",
        "nodes",
        "ranks",
        "rankspernode",
        "gpusperrank",
        "gpus",
        "size",
        "type",
        "redop",
        "inplace",
        "time",
        "algbw",
        "busbw",
        "wrong",
    ],
    telltale: &["numcycle", "inplace", "gpus", "gpusperrank"],
    optional: &["nodes", "ranks", "rankspernode", "gpusperrank", "gpus"],
    trailing: &[],
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    /// In a build without MPI.
    gpus: Option<u32>,
    /// Processes, in a build with MPI.
    ranks: Option<u32>,
    /// Despite its name, the processes of one communicator. `nodes` is derived from it.
    ranks_per_node: Option<u32>,
    gpus_per_rank: Option<u32>,
    size: u64,
    r#type: String,
    redop: String,
    in_place: u8,
    time: f64,
    alg_bw: f64,
    bus_bw: f64,
    /// A count in quotes, or `N/A`.
    #[serde(alias = "#wrong")]
    wrong: Value,
}

/// Builds with MPI write `nodes` in every row, and most leave it out of the header.
pub fn find_sheet(text: &str) -> Option<Sheet<'_>> {
    Some(Sheet::find(text, &SCHEMA)?.with_unnamed_column("nodes", "ranks"))
}

pub fn read_csv(sheet: &Sheet, context: &mut ReadContext) -> Result<Vec<Run>> {
    let mut files: Vec<Vec<_>> = Vec::new();
    sheet.read(|line| {
        match (line, files.last_mut()) {
            (SheetLine::Row(row), Some(file)) => file.push(Entry::of_row(&row)?.read()?),
            _ => files.push(Vec::new()),
        }
        Ok(())
    })?;
    let mut runs = Vec::new();
    for results in files {
        runs.extend(into_runs(results.into_iter().map(Ok), End::CutOff, context)?);
    }
    Ok(runs)
}

/// Whether the first object, alone or in a list, is an entry.
pub fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    let first = text.strip_prefix('[').unwrap_or(text);
    let mut objects = serde_json::Deserializer::from_str(first).into_iter();
    let keys: Option<HashMap<String, IgnoredAny>> = objects.next().and_then(Result::ok);
    keys.is_some_and(|keys| keys.contains_key("busBw"))
}

/// Older releases add a line for each entry. Newer ones write one list, once the run is over.
pub fn read_json(text: &str, context: &mut ReadContext) -> Result<Vec<Run>> {
    let json = serde_json::Deserializer::from_str(text);
    let unreadable = |error| anyhow!("cannot read it as a JSON file of rccl-tests: {error}");
    let read = |(place, entry): (usize, Entry)| entry.read().context(format!("entry {place}"));
    if !text.trim_start().starts_with('[') {
        let entries = (1..).zip(json.into_iter());
        let results = entries.map(|(place, entry)| read((place, entry.map_err(unreadable)?)));
        return into_runs(results, End::CutOff, context);
    }
    let mut runs = Vec::new();
    for list in json.into_iter::<Vec<Entry>>() {
        let results = (1..).zip(list.map_err(unreadable)?).map(read);
        runs.extend(into_runs(results, End::Complete, context)?);
    }
    Ok(runs)
}

/// A change of set-up starts another run.
fn into_runs(
    results: impl IntoIterator<Item = Result<(Setup, Record)>>,
    end: End,
    context: &mut ReadContext,
) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for result in results {
        let (setup, record) = result?;
        match runs.last_mut() {
            Some(run) if run.setup == setup => run.records.push(record),
            _ => runs.push(context.run(setup, vec![record], end)),
        }
    }
    ensure!(!runs.is_empty(), "it has no results: the run measured nothing");
    if runs.iter().any(|run| run.setup.ranks.is_none()) {
        context.warn("it does not tell the ranks of a communicator; the run's log does");
    }
    if end == End::CutOff {
        context.warn(
            "this layout of rccl-tests does not say whether the run finished, so it counts as \
             cut off; judge the run's log instead",
        );
    }
    Ok(runs)
}

impl Entry {
    fn of_row(row: &SheetRow) -> Result<Self> {
        // A space before the quote keeps a CSV reader from removing it.
        let text = |column| row.cell(column).trim_matches('"').to_owned();
        Ok(Self {
            name: text("collective"),
            gpus: row.optional("gpus", whole)?,
            ranks: row.optional("ranks", whole)?,
            ranks_per_node: row.optional("rankspernode", whole)?,
            gpus_per_rank: row.optional("gpusperrank", whole)?,
            size: row.parse("size", whole)?,
            r#type: text("type"),
            redop: text("redop"),
            in_place: row.parse("inplace", whole)?,
            time: row.required_time_or_rate("time")?,
            alg_bw: row.required_time_or_rate("algbw")?,
            bus_bw: row.required_time_or_rate("busbw")?,
            wrong: text("wrong").into(),
        })
    }

    fn read(self) -> Result<(Setup, Record)> {
        let ranks = self.gpus.or_else(|| self.ranks_with_mpi()).filter(|&ranks| ranks > 0);
        let setup = Setup {
            backend: Some("rccl".into()),
            ranks,
            groups: ranks.and(Some(1)),
            nodes: self.gpus.and(Some(1)),
            ..Setup::default()
        };
        let numbers = [self.time, self.alg_bw, self.bus_bw];
        ensure!(numbers.into_iter().all(field::is_time_or_rate), "a time or a rate is negative");
        let placement = match self.in_place {
            0 => Placement::OutOfPlace,
            1 => Placement::InPlace,
            other => bail!("inplace is {other}, and not 0 or 1"),
        };
        let record = Record {
            time_us: Some(self.time),
            algbw_gb_s: self.alg_bw,
            busbw_gb_s: self.bus_bw,
            wrong: self.wrong().context("wrong")?,
            ..Record::new(self.case(ranks)?, placement)
        };
        Ok((setup, record))
    }

    /// Where the two counts differ, their names and the code that fills them disagree on the
    /// size of a communicator, so it stays unknown.
    fn ranks_with_mpi(&self) -> Option<u32> {
        let processes = self.ranks.filter(|_| self.ranks == self.ranks_per_node)?;
        processes.checked_mul(self.gpus_per_rank?)
    }

    fn wrong(&self) -> Result<Option<u64>> {
        match &self.wrong {
            Value::Null => Ok(None),
            Value::String(text) if text.is_empty() || text == "N/A" => Ok(None),
            Value::String(text) => whole(text).map(Some),
            other => whole(&other.to_string()).map(Some),
        }
    }

    /// The file has no count, so it is worked out as the table would show it.
    fn case(&self, ranks: Option<u32>) -> Result<Case> {
        let is_name = self.name.starts_with(char::is_alphabetic)
            && self.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(is_name, "{} is not a collective", field::quoted(&self.name));
        let name = collectives::by_name(&self.name).map_or(&*self.name, |known| known.name());
        let datatype = field::datatype(&self.r#type)?;
        let elements = self.size / datatype.bytes() as u64;
        let count = match name {
            "all_gather" | "reduce_scatter" | "gather" | "scatter" | "alltoall" | "alltoallv"
            | "hypercube" => ranks.map_or(0, |ranks| elements / u64::from(ranks)),
            _ => elements,
        };
        let op = field::op(&self.redop)?;
        Ok(Case {
            collective: name.into(),
            datatype,
            op,
            root: None,
            size: Bytes(self.size),
            count,
        })
    }
}
