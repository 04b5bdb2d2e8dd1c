//! A scan as a square of units against units. Among many, a cell shows the worst of its pairs.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use records::scan::blame::Culprit;
use records::scan::evidence::{Evidence, PairHistory, State};
use records::scan::results::{Fault, Pair, ScanResults};
use records::scan::verdict::ScanVerdict;
use records::units::rate;

use super::style::{COLOURS, FAINT_INK, GRID, INK, PAPER, draw_fitted, font, width};
use super::{Area, Canvas, Figure};

const SIZE: (u32, u32) = (2200, 1720);
const MARGIN: i32 = 40;
const CORNER: (i32, i32) = (290, 170);
const SIDE: i32 = 1280;
const LEGEND_LEFT: i32 = CORNER.0 + SIDE + 50;
const MOST_CELLS: u32 = 64;
const TEXT: u32 = 26;

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shade {
    Wrong,
    Halted,
    VerySlow,
    Slow,
    Unjudged,
    Lagging,
    Healthy,
}

/// Faults have a letter too, for those who do not see the colours.
const LEGEND: [(Shade, RGBColor, &str, &str); 7] = [
    (Shade::Wrong, COLOURS[4], "W", "wrong data"),
    (Shade::Halted, INK, "H", "hung, or ended in an error"),
    (Shade::VerySlow, COLOURS[3], "S", "slow, under half the median"),
    (Shade::Slow, COLOURS[1], "s", "slow"),
    (Shade::Unjudged, RGBColor(0xc4, 0xc9, 0xcf), "", "nothing to compare with"),
    (Shade::Lagging, RGBColor(0xd3, 0xe6, 0xf5), "", "passed, under 95% of the median"),
    (Shade::Healthy, RGBColor(0x93, 0xc2, 0xe6), "", "passed"),
];

pub struct HeatMap<'a> {
    results: &'a ScanResults,
    verdict: &'a ScanVerdict,
    units_per_cell: u32,
    cells: BTreeMap<(u32, u32), (Shade, Option<f64>)>,
}

fn shade(evidence: &Evidence, history: &PairHistory) -> Shade {
    let share = history.best_busbw / evidence.fleet[&history.class].median;
    match history.state {
        State::Failing(Fault::WrongData) => Shade::Wrong,
        State::Failing(_) if share < 0.5 => Shade::VerySlow,
        State::Failing(_) => Shade::Slow,
        State::Unjudged => Shade::Unjudged,
        _ if share < 0.95 => Shade::Lagging,
        _ => Shade::Healthy,
    }
}

impl<'a> HeatMap<'a> {
    pub fn new(evidence: &Evidence<'a>, verdict: &'a ScanVerdict) -> Self {
        let results = evidence.results;
        let units_per_cell = results.count().div_ceil(MOST_CELLS);
        let measured = evidence.pairs.iter();
        let measured = measured.map(|it| (it.pair, shade(evidence, it), Some(it.best_busbw)));
        let halted = results.tests.iter().filter(|test| test.halt.is_some());
        let halted = halted.map(|test| (test.pair, Shade::Halted, None));
        let mut cells = BTreeMap::new();
        for (pair, shade, busbw) in measured.chain(halted) {
            let place = (pair.0 / units_per_cell, pair.1 / units_per_cell);
            let cell = cells.entry(place).or_insert((shade, busbw));
            if shade < cell.0 {
                *cell = (shade, busbw);
            }
        }
        Self { results, verdict, units_per_cell, cells }
    }

    fn cells_across(&self) -> u32 {
        self.results.count().div_ceil(self.units_per_cell)
    }

    fn pitch(&self) -> i32 {
        SIDE / self.cells_across() as i32
    }

    fn shows_numbers(&self) -> bool {
        self.pitch() >= 80
    }

    fn draw_cells(&self, area: &Area<impl Canvas>) -> Result<()> {
        let pitch = self.pitch();
        let side = pitch * self.cells_across() as i32;
        let (x, y) = CORNER;
        for offset in (0..=side).step_by(pitch as usize) {
            area.draw(&PathElement::new([(x + offset, y), (x + offset, y + side)], GRID))?;
            area.draw(&PathElement::new([(x, y + offset), (x + side, y + offset)], GRID))?;
        }
        for (&(a, b), &(shade, busbw)) in &self.cells {
            let number = if self.shows_numbers() { busbw.map(rate) } else { None };
            for (row, column) in [(a, b), (b, a)].into_iter().take(if a == b { 1 } else { 2 }) {
                let corner = (x + column as i32 * pitch, y + row as i32 * pitch);
                draw_cell(area, corner, pitch, shade, number.as_deref())?;
            }
        }
        Ok(())
    }

    /// The units at fault are named first, and then as many others as fit.
    fn draw_axes(&self, area: &Area<impl Canvas>) -> Result<()> {
        let mut labels = BTreeMap::new();
        for unit in self.verdict.findings.iter().flat_map(|finding| finding.culprit.units()) {
            labels.entry(unit / self.units_per_cell).or_insert((unit, COLOURS[3]));
        }
        let step = if self.units_per_cell > 1 { 4 } else { 1 };
        for cell in (0..self.cells_across()).step_by(step) {
            labels.entry(cell).or_insert((cell * self.units_per_cell, FAINT_INK));
        }
        let pitch = self.pitch();
        let type_face = font(TEXT.min(pitch as u32));
        let fits = |unit| width(&self.results.label(unit), &type_face) + 4 < pitch as u32;
        let all_fit_across = (0..self.results.count()).all(fits);
        let room = (CORNER.0 - MARGIN - 12) as u32;
        let below = CORNER.1 + pitch * self.cells_across() as i32 + 12;
        for (cell, (unit, colour)) in labels {
            let label = self.results.label(unit);
            let middle = cell as i32 * pitch + pitch / 2;
            let style = type_face.color(&colour);
            let of_row = style.pos(Pos::new(HPos::Right, VPos::Center));
            draw_fitted(area, &label, &of_row, room, (CORNER.0 - 12, CORNER.1 + middle))?;
            let of_column = if all_fit_across {
                style.pos(Pos::new(HPos::Center, VPos::Top))
            } else {
                style.transform(FontTransform::Rotate90).pos(Pos::new(HPos::Left, VPos::Center))
            };
            draw_fitted(area, &label, &of_column, room, (CORNER.0 + middle, below))?;
        }
        Ok(())
    }

    fn draw_legend(&self, area: &Area<impl Canvas>) -> Result<()> {
        const LINE: i32 = 46;
        const MOST_FINDINGS: usize = 16;
        let write = |text: &str, colour: &RGBColor, indent: i32, line: usize| {
            let left = LEGEND_LEFT + indent;
            let at = (left, CORNER.1 + line as i32 * LINE + 6);
            draw_fitted(area, text, &font(TEXT).color(colour), SIZE.0 - left as u32 - 20, at)
        };
        for (line, (shade, _, _, meaning)) in LEGEND.into_iter().enumerate() {
            draw_cell(area, (LEGEND_LEFT, CORNER.1 + line as i32 * LINE), 36, shade, None)?;
            write(meaning, &INK, 52, line)?;
        }
        let top = CORNER.1 + LEGEND.len() as i32 * LINE;
        let corners = [(LEGEND_LEFT, top), (LEGEND_LEFT + 35, top + 35)];
        area.draw(&Rectangle::new(corners, GRID.stroke_width(2)))?;
        write("not tested", &INK, 52, LEGEND.len())?;
        let noun = self.results.kind.noun();
        let caption = match self.units_per_cell {
            1 if self.shows_numbers() => "Numbers are the best busbw, in GB/s.".into(),
            1 => format!("Each cell is a pair of {noun}s."),
            units => format!("A cell is the worst of {units} × {units} {noun}s."),
        };
        write(&caption, &FAINT_INK, 0, LEGEND.len() + 1)?;

        let findings = &self.verdict.findings;
        let lines = findings.iter().take(MOST_FINDINGS).map(|finding| {
            let (kind, pair) = match finding.culprit {
                Culprit::Unit(unit) => (noun, Pair(unit, unit)),
                Culprit::Link(pair) => ("link", pair),
                Culprit::Either(pair) | Culprit::Unknown(pair) => ("test", pair),
            };
            let ends = pair.units().map(|unit| self.results.label(unit)).join(" – ");
            format!("{} {kind} {ends}", finding.fault.word())
        });
        let more = (findings.len() > MOST_FINDINGS)
            .then(|| format!("and {} more", findings.len() - MOST_FINDINGS));
        for (line, text) in lines.chain(more).enumerate() {
            write(&text, &COLOURS[3], 0, LEGEND.len() + 3 + line)?;
        }
        Ok(())
    }
}

fn draw_cell(
    area: &Area<impl Canvas>,
    (x, y): (i32, i32),
    side: i32,
    shade: Shade,
    number: Option<&str>,
) -> Result<()> {
    let (_, colour, letter, _) = LEGEND[shade as usize];
    area.draw(&Rectangle::new([(x + 1, y + 1), (x + side - 1, y + side - 1)], colour.filled()))?;
    let ink = if letter.is_empty() { &INK } else { &PAPER };
    let lines: Vec<_> =
        [letter].into_iter().chain(number).filter(|text| !text.is_empty()).collect();
    let dots = if number.is_some() { side / 4 } else { side * 3 / 4 }.min(36);
    let style = font(dots as u32).color(ink).pos(Pos::new(HPos::Center, VPos::Center));
    for (line, text) in (0..).zip(&lines) {
        let below = (2 * line + 1 - lines.len() as i32) * dots * 3 / 5;
        area.draw_text(text, &style, (x + side / 2, y + side / 2 + below))?;
    }
    Ok(())
}

impl Figure for HeatMap<'_> {
    fn size(&self) -> (u32, u32) {
        SIZE
    }

    fn draw(&self, area: &Area<impl Canvas>) -> Result<()> {
        let room = SIZE.0 - 2 * MARGIN as u32;
        draw_fitted(area, &self.verdict.headline, &font(44).color(&INK), room, (MARGIN, 36))?;
        let faint = font(TEXT).color(&FAINT_INK);
        draw_fitted(area, &self.results.subject(), &faint, room, (MARGIN, 94))?;
        self.draw_cells(area)?;
        self.draw_axes(area)?;
        self.draw_legend(area)
    }
}
