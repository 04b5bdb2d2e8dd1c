//! A scan as a square of units against units. Where there are many, a cell shows the worst of its links.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use records::scan::evidence::{Evidence, Link, State};
use records::scan::results::{Fault, ScanResults};
use records::scan::verdict::{Culprit, ScanVerdict};
use records::units::rate;

use super::Figure;
use super::style::{COLOURS, FAINT_INK, GRID, INK, PAPER, fitted, font};

const SIZE: (u32, u32) = (2200, 1720);
const MARGIN: i32 = 40;
const CORNER: (i32, i32) = (290, 170);
const SIDE: i32 = 1280;
const KEY_LEFT: i32 = CORNER.0 + SIDE + 50;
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
    Sound,
}

/// Faults have a letter too, for those who do not see the colours.
const KEY: [(Shade, RGBColor, &str, &str); 7] = [
    (Shade::Wrong, COLOURS[4], "W", "wrong data"),
    (Shade::Halted, INK, "H", "hung, or ended in an error"),
    (Shade::VerySlow, COLOURS[3], "S", "slow, under half the median"),
    (Shade::Slow, COLOURS[1], "s", "slow"),
    (Shade::Unjudged, RGBColor(0xc4, 0xc9, 0xcf), "", "nothing to compare with"),
    (Shade::Lagging, RGBColor(0xd3, 0xe6, 0xf5), "", "passed, under 95% of the median"),
    (Shade::Sound, RGBColor(0x93, 0xc2, 0xe6), "", "passed"),
];

pub struct HeatMap<'a> {
    survey: &'a ScanResults,
    verdict: &'a ScanVerdict,
    units_per_cell: u32,
    cells: BTreeMap<(u32, u32), (Shade, Option<f64>)>,
}

fn shade(evidence: &Evidence, link: &Link) -> Shade {
    let share = link.best.busbw_gb_s / evidence.norms[&link.class].median;
    match link.state {
        State::Failing(Fault::WrongData) => Shade::Wrong,
        State::Failing(_) if share < 0.5 => Shade::VerySlow,
        State::Failing(_) => Shade::Slow,
        State::Unjudged => Shade::Unjudged,
        _ if share < 0.95 => Shade::Lagging,
        _ => Shade::Sound,
    }
}

impl<'a> HeatMap<'a> {
    pub fn new(evidence: &Evidence<'a>, verdict: &'a ScanVerdict) -> Self {
        let survey = evidence.survey;
        let units_per_cell = survey.count().div_ceil(MOST_CELLS);
        let measured = evidence
            .links
            .iter()
            .map(|link| (link.pair, shade(evidence, link), Some(link.best.busbw_gb_s)));
        let halted = survey.tests.iter().filter(|test| test.halt.is_some());
        let mut cells = BTreeMap::new();
        for (pair, shade, busbw) in
            measured.chain(halted.map(|test| (test.pair, Shade::Halted, None)))
        {
            let place = (pair.0 / units_per_cell, pair.1 / units_per_cell);
            let cell = cells.entry(place).or_insert((shade, busbw));
            if shade < cell.0 {
                *cell = (shade, busbw);
            }
        }
        Self { survey, verdict, units_per_cell, cells }
    }

    fn cells_across(&self) -> u32 {
        self.survey.count().div_ceil(self.units_per_cell)
    }

    fn pitch(&self) -> i32 {
        SIDE / self.cells_across() as i32
    }

    fn draw_cells<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        let pitch = self.pitch();
        let side = pitch * self.cells_across() as i32;
        for offset in (0..=side).step_by(pitch as usize) {
            let (x, y) = CORNER;
            for ends in [
                [(x + offset, y), (x + offset, y + side)],
                [(x, y + offset), (x + side, y + offset)],
            ] {
                area.draw(&PathElement::new(ends, GRID))?;
            }
        }
        for (&(a, b), &(shade, busbw)) in &self.cells {
            let figure = busbw.filter(|_| pitch >= 80).map(rate);
            for (row, column) in [(a, b), (b, a)].into_iter().take(if a == b { 1 } else { 2 }) {
                let corner = (CORNER.0 + column as i32 * pitch, CORNER.1 + row as i32 * pitch);
                draw_cell(area, corner, pitch, shade, figure.as_deref())?;
            }
        }
        Ok(())
    }

    /// The units at fault are named first, and then as many others as fit.
    fn draw_axes<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        let blamed = self.verdict.findings.iter().flat_map(|finding| match finding.culprit {
            Culprit::Unit(unit) => vec![unit],
            Culprit::Link(pair) | Culprit::Either(pair) => pair.units().collect(),
            Culprit::Unknown(_) => Vec::new(),
        });
        let pitch = self.pitch();
        let step = if self.units_per_cell > 1 { 4 } else { 1 };
        let others = (0..self.cells_across())
            .step_by(step)
            .map(|cell| (cell * self.units_per_cell, FAINT_INK));
        let mut labels = HashMap::new();
        for (unit, colour) in blamed.map(|unit| (unit, COLOURS[3])).chain(others) {
            labels.entry(unit / self.units_per_cell).or_insert((unit, colour));
        }
        let type_face = font(TEXT.min(pitch as u32));
        for cell in 0..self.cells_across() {
            let Some((unit, colour)) = labels.get(&cell) else { continue };
            let label =
                fitted(&self.survey.label(*unit), &type_face, (CORNER.0 - MARGIN - 12) as u32);
            let (middle, below) = (
                cell as i32 * pitch + pitch / 2,
                CORNER.1 + pitch * self.cells_across() as i32 + 12,
            );
            let style = type_face.color(colour);
            area.draw_text(
                &label,
                &style.pos(Pos::new(HPos::Right, VPos::Center)),
                (CORNER.0 - 12, CORNER.1 + middle),
            )?;
            let style = match self.label_fits_across(&type_face) {
                true => style.pos(Pos::new(HPos::Center, VPos::Top)),
                false => {
                    style.transform(FontTransform::Rotate90).pos(Pos::new(HPos::Left, VPos::Center))
                }
            };
            area.draw_text(&label, &style, (CORNER.0 + middle, below))?;
        }
        Ok(())
    }

    fn label_fits_across(&self, type_face: &FontDesc) -> bool {
        let fits = |unit| {
            super::style::width(&self.survey.label(unit), type_face) + 4 < self.pitch() as u32
        };
        (0..self.survey.count()).all(fits)
    }

    fn draw_key<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        const LINE: i32 = 46;
        const MOST_FINDINGS: usize = 16;
        let write = |text: &str, colour: &RGBColor, indent: i32, line: usize| {
            let text = fitted(text, &font(TEXT), (SIZE.0 as i32 - KEY_LEFT - indent - 20) as u32);
            area.draw_text(
                &text,
                &font(TEXT).color(colour),
                (KEY_LEFT + indent, CORNER.1 + line as i32 * LINE + 6),
            )
        };
        for (line, (shade, _, _, meaning)) in KEY.into_iter().enumerate() {
            draw_cell(area, (KEY_LEFT, CORNER.1 + line as i32 * LINE), 36, shade, None)?;
            write(meaning, &INK, 52, line)?;
        }
        let top = CORNER.1 + KEY.len() as i32 * LINE;
        area.draw(&Rectangle::new(
            [(KEY_LEFT, top), (KEY_LEFT + 35, top + 35)],
            GRID.stroke_width(2),
        ))?;
        write("not tested", &INK, 52, KEY.len())?;
        let noun = self.survey.kind.noun();
        let reading = match self.units_per_cell {
            1 if self.pitch() >= 80 => "Figures are the best busbw, in GB/s.".into(),
            1 => format!("Each cell is a pair of {noun}s."),
            units => format!("A cell is the worst of {units} × {units} {noun}s."),
        };
        write(&reading, &FAINT_INK, 0, KEY.len() + 1)?;

        let findings = &self.verdict.findings;
        let lines = findings.iter().take(MOST_FINDINGS).map(|finding| {
            let (kind, pair) = match finding.culprit {
                Culprit::Unit(unit) => {
                    return format!("{} {noun} {}", finding.fault.word(), self.survey.label(unit));
                }
                Culprit::Link(pair) => ("link", pair),
                Culprit::Either(pair) | Culprit::Unknown(pair) => ("test", pair),
            };
            let ends: Vec<_> = pair.units().map(|unit| self.survey.label(unit)).collect();
            format!("{} {kind} {}", finding.fault.word(), ends.join(" – "))
        });
        let more = (findings.len() > MOST_FINDINGS)
            .then(|| format!("and {} more", findings.len() - MOST_FINDINGS));
        for (line, text) in lines.chain(more).enumerate() {
            write(&text, &COLOURS[3], 0, KEY.len() + 3 + line)?;
        }
        Ok(())
    }
}

fn draw_cell<B: DrawingBackend<ErrorType: 'static>>(
    area: &DrawingArea<B, Shift>,
    (x, y): (i32, i32),
    side: i32,
    shade: Shade,
    figure: Option<&str>,
) -> Result<()> {
    let (_, colour, letter, _) = KEY[shade as usize];
    area.draw(&Rectangle::new([(x + 1, y + 1), (x + side - 1, y + side - 1)], colour.filled()))?;
    let ink = if letter.is_empty() { &INK } else { &PAPER };
    let lines: Vec<_> =
        [letter].into_iter().chain(figure).filter(|text| !text.is_empty()).collect();
    let dots = if figure.is_some() { side / 4 } else { side * 3 / 4 }.min(36);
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

    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        let room = SIZE.0 - 2 * MARGIN as u32;
        let title = fitted(&self.verdict.headline(), &font(44), room);
        area.draw_text(&title, &font(44).color(&INK), (MARGIN, 36))?;
        let subject = fitted(&self.survey.subject(), &font(TEXT), room);
        area.draw_text(&subject, &font(TEXT).color(&FAINT_INK), (MARGIN, 94))?;
        self.draw_cells(area)?;
        self.draw_axes(area)?;
        self.draw_key(area)
    }
}
