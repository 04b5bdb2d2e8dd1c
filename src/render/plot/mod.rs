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

/// A backend whose errors `anyhow` can hold.
pub trait Canvas: DrawingBackend<ErrorType: 'static> {}

impl<B: DrawingBackend<ErrorType: 'static>> Canvas for B {}

pub type Area<B> = DrawingArea<B, Shift>;

/// Lengths are in dots, two to a screen pixel, since the backends place nothing between dots.
pub trait Figure {
    fn size(&self) -> (u32, u32);

    /// `area` is white, and of [`Figure::size`].
    fn draw(&self, area: &Area<impl Canvas>) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct PlotSpec {
    pub placement: Placement,
    /// Whether matching runs from different files are repeats, drawn as one line.
    pub merge: bool,
    pub log_busbw: bool,
}
