//! Pictures of results. A [`Figure`] draws; [`output`] turns any figure into SVG or PNG.

mod axis;
pub mod curves;
pub mod heat_map;
pub mod output;
pub mod series;
pub mod style;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, DrawingBackend};

/// Lengths are in dots, two to a screen pixel, since the backends place nothing between dots.
pub trait Figure {
    fn size(&self) -> (u32, u32);

    /// `area` is white, and of [`Figure::size`].
    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()>;
}

#[derive(clap::Args, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlotOptions {
    /// Draw the in-place figures instead of the out-of-place ones
    #[arg(long)]
    pub in_place: bool,

    /// Take like runs from different files as repeats: one line, with a band
    #[arg(long)]
    pub merge: bool,

    /// Put bus bandwidth on a log axis, as size and latency are
    #[arg(long)]
    pub log_busbw: bool,
}

impl PlotOptions {
    pub fn placement(self) -> crate::record::Placement {
        crate::record::Placement::BOTH[usize::from(self.in_place)]
    }
}
