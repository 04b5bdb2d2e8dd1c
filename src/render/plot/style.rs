//! The type, colours and marks that all pictures share.

use std::sync::Once;

use anyhow::Result;
use plotters::prelude::*;
use records::text::printable;

use super::{Area, Canvas};

pub const PAPER: RGBColor = WHITE;
pub const INK: RGBColor = RGBColor(0x1f, 0x23, 0x28);
pub const FAINT_INK: RGBColor = RGBColor(0x59, 0x63, 0x6e);
pub const GRID: RGBColor = RGBColor(0xe2, 0xe5, 0xe9);

/// We measure and draw with the first. An SVG viewer without it finds the second as wide.
const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

pub const COLOURS: [RGBColor; 12] = [
    RGBColor(0x00, 0x6b, 0xb8),
    RGBColor(0xe0, 0x6a, 0x00),
    RGBColor(0x00, 0x8f, 0x5d),
    RGBColor(0xc8, 0x1e, 0x3c),
    RGBColor(0x7d, 0x4c, 0xc4),
    RGBColor(0x22, 0x22, 0x22),
    RGBColor(0x2c, 0xb5, 0xdd),
    RGBColor(0xe8, 0x6c, 0xb8),
    RGBColor(0x84, 0x52, 0x2a),
    RGBColor(0x8a, 0xb8, 0x1c),
    RGBColor(0x8c, 0x92, 0x9a),
    RGBColor(0xd9, 0xae, 0x00),
];

/// Outlines that tell lines apart without colour. Five of them and twelve colours make 60 pairs.
const MARKS: [&[(i32, i32)]; 5] = [
    &[(-2, -6), (2, -6), (6, -2), (6, 2), (2, 6), (-2, 6), (-6, 2), (-6, -2)],
    &[(-6, -6), (6, -6), (6, 6), (-6, 6)],
    &[(0, -9), (8, 6), (-8, 6)],
    &[(0, -9), (8, 0), (0, 9), (-8, 0)],
    &[(0, 9), (8, -6), (-8, -6)],
];

pub fn colour(line: usize) -> RGBColor {
    COLOURS[line % COLOURS.len()]
}

pub fn mark(line: usize, (x, y): (i32, i32)) -> Polygon<(i32, i32)> {
    let corners = MARKS[line % MARKS.len()].iter().map(|(dx, dy)| (x + dx, y + dy));
    Polygon::new(corners.collect::<Vec<_>>(), colour(line).filled())
}

pub fn font(dots: u32) -> FontDesc<'static> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let read =
            plotters::style::register_font(FAMILY, FontStyle::Normal, dejavu::sans::regular());
        assert!(read.is_ok(), "the built-in font is valid");
    });
    (FAMILY, dots).into_font()
}

pub fn width(text: &str, font: &FontDesc) -> u32 {
    font.box_size(text).map_or(0, |(width, _)| width)
}

/// Drops the middle of a text that is wider than `room`, since names tend to differ at their ends.
pub fn draw_fitted(
    area: &Area<impl Canvas>,
    text: &str,
    style: &TextStyle,
    room: u32,
    at: (i32, i32),
) -> Result<()> {
    const MOST_LETTERS: usize = 300;
    let letters: Vec<char> = printable(text).chars().collect();
    let shortened = |kept: usize| -> String {
        let (head, tail) = (&letters[..kept / 2], &letters[letters.len() - kept.div_ceil(2)..]);
        head.iter().chain((kept < letters.len()).then_some(&'…')).chain(tail).collect()
    };
    let upright = style.font.transform(FontTransform::None);
    let mut shorter = (0..=letters.len().min(MOST_LETTERS)).rev().map(shortened);
    let fitting = shorter.find(|text| width(text, &upright) <= room).unwrap_or_default();
    Ok(area.draw_text(&fitting, style, at)?)
}
