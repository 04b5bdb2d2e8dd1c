use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::failure::{Status, explain, usage};
use crate::formats::Inputs;
use crate::formats::overlap::refuse_overwrites;
use crate::gate::run_names;
use crate::gate::tally::spoken;
use crate::plot::PlotOptions;
use crate::plot::curves::Curves;
use crate::plot::heat_map::HeatMap;
use crate::plot::output::Format;
use crate::plot::series::Series;
use crate::scan::evidence::Evidence;
use crate::scan::verdict::Verdict;

#[derive(clap::Args)]
pub struct Plot {
    #[command(flatten)]
    inputs: Inputs,

    /// The picture to write, ending in .svg or .png
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    options: PlotOptions,
}

impl Plot {
    pub fn run(self) -> Result<Status> {
        let format = Format::of(&self.output).ok_or_else(|| {
            usage(format!("-o {} must end in .svg or .png", self.output.display()))
        })?;
        refuse_overwrites(self.inputs.paths(), [&self.output])?;
        let (runs, survey) = self.inputs.read_with_scan()?;
        if let Some(survey) = survey {
            if !runs.is_empty() || self.options != PlotOptions::default() {
                return Err(usage(
                    "a scan is drawn by itself, as a heat map; drop the other files and flags, or use `busbw report`",
                ));
            }
            let evidence = Evidence::of(&survey);
            let picture = format.render(&HeatMap::new(&evidence, &Verdict::of(&evidence)))?;
            return write(&self.output, &picture).map(|()| Status::Passed);
        }
        for (_, name) in runs.iter().zip(run_names(&runs)).filter(|(run, _)| run.records.is_empty())
        {
            explain(&format!("{name} has no rows, and so no line"));
        }
        let series = Series::gather(&runs, self.options.merge);
        let curves = Curves::new(&series, self.options).with_context(|| {
            format!(
                "nothing to draw: no row above size 0 was measured {}",
                spoken(self.options.placement())
            )
        })?;
        write(&self.output, &format.render(&curves)?)?;
        Ok(Status::Passed)
    }
}

/// Replaces what is there, which can be made again from its inputs.
pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    std::fs::write(path, bytes).with_context(|| {
        format!("cannot write {}; name a file in a writable folder", path.display())
    })
}
