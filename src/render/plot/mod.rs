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
use records::record::Placement;

/// Lengths are in dots, two to a screen pixel, since the backends place nothing between dots.
pub trait Figure {
    fn size(&self) -> (u32, u32);

    /// `area` is white, and of [`Figure::size`].
    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct PlotSpec {
    pub placement: Placement,
    /// Whether like runs from different files are repeats, drawn as one line.
    pub merge: bool,
    pub log_busbw: bool,
}
