//! What a reader is told about a file, and what it has to say about it.

use std::collections::HashSet;
use std::sync::Arc;

use crate::record::{End, Record, Run, Setup};

const UNKNOWN_COLLECTIVE: &str = "unknown";

pub struct ReadContext<'a> {
    source: &'a str,
    collective: Option<&'a str>,
    warnings: Vec<String>,
    given: HashSet<String>,
}

impl<'a> ReadContext<'a> {
    /// `collective` stands in where the file names none.
    pub fn new(source: &'a str, collective: Option<&'a str>) -> Self {
        Self { source, collective, warnings: Vec::new(), given: HashSet::new() }
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(super) fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if self.given.insert(warning.clone()) {
            self.warnings.push(warning);
        }
    }

    pub(super) fn run(&self, setup: Setup, records: Vec<Record>, end: End) -> Run {
        Run { source: self.source.into(), setup, records, end }
    }

    /// Gives records the collective that `program` measures, and the cases today's spelling.
    pub(super) fn name_collective(&mut self, program: Option<&str>, records: &mut [Record]) {
        let Some(first) = records.first() else { return };
        let name = program.and_then(collective_of).or(self.collective).unwrap_or_else(|| {
            self.warn("it does not name its collective; supply that with --collective NAME");
            UNKNOWN_COLLECTIVE
        });
        let known = collectives::by_name(name);
        let shown_op = known.and_then(|collective| collective.shown_op());
        if let Some(collective) = known
            && shown_op.is_none()
            && (collective.reduces(), collective.has_root())
                != (first.case.op.is_some(), first.case.root.is_some())
        {
            self.warn(format!("its redop and root do not suit {name}; check --collective"));
        }
        let name = Arc::<str>::from(name);
        for record in records {
            record.case.collective = name.clone();
            record.case.op = record.case.op.or(shown_op);
        }
    }
}

/// Builds add to the name, as in `all_reduce_perf_mpi`, and forks add collectives.
fn collective_of(program: &str) -> Option<&str> {
    let file = program.rsplit('/').next()?;
    let before_suffix = file.split_once("_perf").map(|(name, _)| name);
    before_suffix.filter(|name| !name.is_empty()).or(collectives::by_name(file).map(|c| c.name()))
}
