//! Judging runs against limits and baselines, live or from files.

pub(crate) mod baseline;
mod engine;
mod junit;
pub mod live;
mod markdown;
pub mod quantity;
pub(crate) mod repeats;
mod rule;
mod rule_file;
mod sizes;
mod spec;
pub mod tally;
pub(crate) mod validity;
mod verdict;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use self::engine::Engine;
pub use self::quantity::Tolerance;
pub use self::rule::Rule;
pub use self::spec::GateSpec;
use self::tally::Tally;
pub use self::verdict::{GateFinding, GateVerdict};
use crate::failure::{explain, usage};
use crate::formats::destination::{cannot_write, create_keeping_old};
use crate::formats::overlap::{refuse_overwrites, refuse_results_as_output};
use crate::record::{Run, run_names};
use crate::verdict::Outcome;

/// The engine, and the files that its verdict goes to.
pub struct Gate {
    engine: Engine,
    pages: Pages,
}

struct Page {
    path: PathBuf,
    file: File,
    render: fn(&GateVerdict) -> String,
}

struct Pages(Vec<Page>);

impl Pages {
    fn create(spec: &GateSpec) -> Result<Self> {
        let mut pages = Vec::new();
        let renderers = [junit::render, markdown::render];
        for (path, render) in [&spec.junit, &spec.markdown].into_iter().zip(renderers) {
            if let Some(path) = path {
                refuse_results_as_output(path, &[])?;
                pages.push(Page { path: path.clone(), file: create_keeping_old(path)?, render });
            }
        }
        Ok(Self(pages))
    }

    fn write(mut self, verdict: &GateVerdict) -> Result<()> {
        self.0.iter_mut().try_for_each(|Page { path, file, render }| {
            file.write_all(render(verdict).as_bytes()).with_context(|| cannot_write(path))
        })
    }
}

impl Gate {
    /// Reads the rules and the baseline and creates the outputs, so that no mistake costs a run.
    /// `collective` stands in where the baseline is an old log that names none.
    pub fn prepare(spec: &GateSpec, collective: Option<&str>) -> Result<Self> {
        let open = || {
            refuse_overwrites(spec.inputs(), spec.outputs())?;
            // First, so that no page of an earlier pass outlives a mistake in the rules.
            let pages = Pages::create(spec)?;
            anyhow::Ok(Self { engine: Engine::read(spec, collective)?, pages })
        };
        open().map_err(|error| usage(format!("{error:#}")))
    }

    /// Judges runs from files, each by itself. If they could not be read, the pages say why.
    pub fn judge_saved(mut self, runs: Result<Vec<Run>>) -> Result<(Vec<Run>, GateVerdict)> {
        let runs = match runs {
            Ok(runs) => runs,
            Err(error) => {
                let why =
                    GateFinding::new(Outcome::Missed, "results to judge", format!("{error:#}"));
                let verdict = GateVerdict::new(vec![why], self.engine.has_rules());
                return self.pages.write(&verdict).and(Err(error));
            }
        };
        for (run, name) in runs.iter().zip(run_names(&runs)) {
            self.engine.judge_run(&name, &run.setup, &Tally::of(&run.records), run.end);
        }
        let verdict = self.engine.conclude();
        unless_wrong_data(verdict.outcomes(), self.pages.write(&verdict))?;
        Ok((runs, verdict))
    }
}

/// Wrong data decides the status whatever happens afterwards, so after it an error is only told.
pub fn unless_wrong_data(
    outcomes: impl IntoIterator<Item = Outcome>,
    afterwards: Result<()>,
) -> Result<()> {
    match afterwards {
        Err(error) if outcomes.into_iter().any(|outcome| outcome == Outcome::WrongData) => {
            explain(&format!("{error:#}"));
            Ok(())
        }
        _ => afterwards,
    }
}
