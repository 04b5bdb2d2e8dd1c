//! Bus bandwidth and latency against size, side by side.

use anyhow::Result;
use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use records::gate::tally::{CaseStats, Spread};
use records::record::placement_words;
use records::units::Bytes;

use super::axis::Axis;
use super::series::{Names, Series};
use super::style::{self, FAINT_INK, GRID, INK, draw_fitted, font};
use super::{Area, Canvas, Figure, PlotSpec};

const WIDTH: u32 = 2200;
const MARGIN: u32 = 40;
const HEADING_HEIGHT: u32 = 140;
const PANEL_HEIGHT: u32 = 860;
const LEGEND_ROW: u32 = 44;
/// The room that a line and its mark take before their label in the legend.
const SAMPLE_WIDTH: u32 = 76;
const TEXT: u32 = 30;
/// Beyond this, colours and marks repeat.
const MOST_LABELS: usize = 60;
const MOST_MARKS: usize = 48;

pub struct Curves<'a> {
    series: Vec<&'a Series>,
    names: Names,
    spec: PlotSpec,
    sizes: Axis,
}

struct Point {
    size: f64,
    mean: f64,
    least: f64,
    most: f64,
}

impl<'a> Curves<'a> {
    /// Nothing, if no series has a row above size 0 in the chosen placement.
    pub fn new(series: impl IntoIterator<Item = &'a Series>, spec: PlotSpec) -> Option<Self> {
        let series = series.into_iter().collect_vec();
        let points = series.iter().flat_map(|series| series.points(spec.placement));
        let (least, most) = points.map(|(size, _)| size.0 as f64).minmax().into_option()?;
        Some(Self { names: Names::of(&series), series, spec, sizes: Axis::bytes(least, most) })
    }

    pub fn title(&self) -> String {
        let collective = self.names.collective.as_deref().unwrap_or("Collectives");
        format!("{collective}, {}", placement_words(self.spec.placement))
    }

    fn lines(&self, quantity: fn(&CaseStats) -> Spread) -> Vec<Vec<Point>> {
        let point = |(size, stats): (Bytes, &CaseStats)| {
            let spread = quantity(stats);
            let (mean, least, most) = (spread.mean()?, spread.least()?, spread.most()?);
            Some(Point { size: size.0 as f64, mean, least, most })
        };
        let line =
            |series: &&Series| series.points(self.spec.placement).filter_map(point).collect();
        self.series.iter().map(line).collect()
    }

    fn draw_heading(&self, area: &Area<impl Canvas>) -> Result<()> {
        let mut points = self.series.iter().flat_map(|series| series.points(self.spec.placement));
        let has_repeats = points.any(|(_, stats)| stats.busbw_gb_s.count() > 1);
        let band = if has_repeats { "Lines are means, and bands span the repeats." } else { "" };
        let room = WIDTH - 2 * MARGIN;
        let title_room = room - style::width(band, &font(TEXT));
        draw_fitted(area, &self.title(), &font(44).color(&INK), title_room, (MARGIN as i32, 36))?;
        let faint = font(TEXT).color(&FAINT_INK);
        draw_fitted(area, &self.names.shared, &faint, room, (MARGIN as i32, 94))?;
        let right = faint.pos(Pos::new(HPos::Right, VPos::Top));
        Ok(area.draw_text(band, &right, ((WIDTH - MARGIN) as i32, 46))?)
    }

    fn draw_panel(
        &self,
        area: &Area<impl Canvas>,
        caption: &str,
        mut lines: Vec<Vec<Point>>,
        axis: fn(f64, f64) -> Axis,
    ) -> Result<()> {
        let values = lines.iter().flatten().flat_map(|point| [point.least, point.most]);
        let range = values.filter(|value| *value > 0.0).minmax().into_option();
        let (least, most) = range.unwrap_or((1.0, 1.0));
        let axis = axis(least, most);
        lines.iter_mut().for_each(|line| line.retain(|point| axis.can_show(point.mean)));
        let caption = match lines.iter().all(Vec::is_empty) {
            true => format!("{caption}: not in these results"),
            false => caption.into(),
        };
        area.draw_text(&caption, &font(TEXT + 4).color(&INK), (150, 24))?;
        let mut chart = ChartBuilder::on(area)
            .margin_top(74)
            .margin_right(MARGIN + 20)
            .x_label_area_size(92)
            .y_label_area_size(150)
            .build_cartesian_2d(self.sizes.clone(), axis)?;
        (chart.configure_mesh())
            .bold_line_style(GRID.stroke_width(2))
            .axis_style(FAINT_INK.stroke_width(2))
            .set_all_tick_mark_size(8)
            .label_style(font(TEXT - 2).color(&FAINT_INK))
            .x_desc("Size")
            .draw()?;
        // All bands lie under all lines.
        for (index, line) in lines.iter().enumerate() {
            if line.iter().any(|point| point.least < point.most) {
                let top = line.iter().map(|point| (point.size, point.most));
                let outline = top.chain(line.iter().rev().map(|point| (point.size, point.least)));
                let fill = style::colour(index).mix(0.2);
                chart.draw_series([Polygon::new(outline.collect_vec(), fill)])?;
            }
        }
        for (index, line) in lines.iter().enumerate() {
            let means = line.iter().map(|point| (point.size, point.mean));
            let stroke = style::colour(index).stroke_width(4);
            chart.draw_series([PathElement::new(means.clone().collect_vec(), stroke)])?;
            let marked = means.step_by(line.len().div_ceil(MOST_MARKS).max(1));
            chart
                .draw_series(marked.map(|at| EmptyElement::at(at) + style::mark(index, (0, 0))))?;
        }
        Ok(())
    }

    fn legend_columns(&self) -> usize {
        let widths = self.names.labels.iter().map(|label| style::width(label, &font(TEXT)));
        let widest = widths.max().unwrap_or(0) + SAMPLE_WIDTH + MARGIN;
        ((WIDTH - 2 * MARGIN) / widest).clamp(1, 6) as usize
    }

    fn legend_rows(&self) -> usize {
        self.series.len().min(MOST_LABELS + 1).div_ceil(self.legend_columns())
    }

    fn draw_legend(&self, area: &Area<impl Canvas>) -> Result<()> {
        let rows = self.legend_rows();
        let column_width = (WIDTH - 2 * MARGIN) / self.legend_columns() as u32;
        let text = font(TEXT).color(&INK).pos(Pos::new(HPos::Left, VPos::Center));
        for (index, label) in self.names.labels.iter().enumerate().take(MOST_LABELS + 1) {
            let x = (MARGIN + (index / rows) as u32 * column_width) as i32;
            let y = ((index % rows) as u32 * LEGEND_ROW + MARGIN) as i32;
            if index == MOST_LABELS {
                area.draw_text(&format!("and {} more", self.series.len() - index), &text, (x, y))?;
                break;
            }
            let stroke = style::colour(index).stroke_width(4);
            area.draw(&PathElement::new([(x, y), (x + 60, y)], stroke))?;
            area.draw(&style::mark(index, (x + 30, y)))?;
            let room = column_width - SAMPLE_WIDTH;
            draw_fitted(area, label, &text, room, (x + SAMPLE_WIDTH as i32, y))?;
        }
        Ok(())
    }
}

impl Figure for Curves<'_> {
    fn size(&self) -> (u32, u32) {
        (WIDTH, HEADING_HEIGHT + PANEL_HEIGHT + self.legend_rows() as u32 * LEGEND_ROW + MARGIN)
    }

    fn draw(&self, area: &Area<impl Canvas>) -> Result<()> {
        let (heading, rest) = area.split_vertically(HEADING_HEIGHT);
        let (panels, legend) = rest.split_vertically(PANEL_HEIGHT);
        let (left, right) = panels.split_horizontally(WIDTH / 2);
        self.draw_heading(&heading)?;
        let busbw = self.lines(|stats| stats.busbw_gb_s);
        let axis =
            if self.spec.log_busbw { Axis::decades } else { |_, most| Axis::from_zero(most) };
        self.draw_panel(&left, "Bus bandwidth (GB/s)", busbw, axis)?;
        self.draw_panel(&right, "Latency", self.lines(|stats| stats.time_us), Axis::microseconds)?;
        self.draw_legend(&legend)
    }
}
