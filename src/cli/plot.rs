use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use records::failure::{Status, explain, usage};
use records::formats::overlap::refuse_overwrites;
use records::inputs::Inputs;
use records::record::{Placement, placement_words, run_names};
use records::scan::evidence::Evidence;
use records::scan::verdict::ScanVerdict;

use super::inputs::InputOptions;
use crate::render::plot::PlotSpec;
use crate::render::plot::curves::Curves;
use crate::render::plot::heat_map::HeatMap;
use crate::render::plot::output::Format;
use crate::render::plot::series::Series;

#[derive(clap::Args)]
pub struct Plot {
    #[command(flatten)]
    inputs: InputOptions,

    /// The picture to write, ending in .svg or .png
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    options: PlotOptions,
}

#[derive(clap::Args, Default, PartialEq, Eq)]
pub struct PlotOptions {
    /// Draw the in-place results instead of the out-of-place ones
    #[arg(long)]
    in_place: bool,

    /// Treat matching runs from different files as repeats: one line, with a band
    #[arg(long)]
    merge: bool,

    /// Put bus bandwidth on a log axis, as size and latency are
    #[arg(long)]
    log_busbw: bool,
}

impl PlotOptions {
    pub fn spec(&self) -> PlotSpec {
        let placement = if self.in_place { Placement::InPlace } else { Placement::OutOfPlace };
        PlotSpec { placement, merge: self.merge, log_busbw: self.log_busbw }
    }
}

impl Plot {
    pub fn run(self) -> Result<Status> {
        let format = Format::of(&self.output).ok_or_else(|| {
            usage(format!("-o {} must end in .svg or .png", self.output.display()))
        })?;
        let inputs = Inputs::from(self.inputs);
        let spec = self.options.spec();
        refuse_overwrites(inputs.paths(), [&self.output])?;
        let (runs, scan) = inputs.read_with_scan()?;
        if let Some(scan) = scan {
            if !runs.is_empty() || self.options != PlotOptions::default() {
                return Err(usage(
                    "a scan is drawn by itself, as a heat map; drop the other files and flags, or use `busbw report`",
                ));
            }
            let evidence = Evidence::of(&scan);
            let picture = format.render(&HeatMap::new(&evidence, &ScanVerdict::of(&evidence)))?;
            return write(&self.output, &picture).map(|()| Status::Passed);
        }
        for (run, name) in runs.iter().zip(run_names(&runs)) {
            if run.records.is_empty() {
                explain(&format!("{name} has no rows, and so no line"));
            }
        }
        let series = Series::gather(&runs, spec.merge);
        let placement = placement_words(spec.placement);
        let curves = Curves::new(&series, spec).with_context(|| {
            format!("nothing to draw: no row above size 0 was measured {placement}")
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
