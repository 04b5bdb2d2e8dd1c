//! Axes whose ticks fall on round numbers.

use std::ops::Range;

use itertools::Itertools;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use records::units::Bytes;

#[derive(Clone)]
pub struct Axis {
    span: Range<f64>,
    is_log: bool,
    ticks: Vec<f64>,
    label: fn(f64) -> String,
}

impl Axis {
    /// Logarithmic, with ticks on powers of two.
    pub fn bytes(least: f64, most: f64) -> Self {
        let (low, high) = (least.log2().floor() as i32, most.log2().ceil() as i32);
        // Steps that divide ten keep 1 KiB, 1 MiB and 1 GiB among the ticks.
        let step = [1, 2, 5].into_iter().find(|step| (high - low) / step <= 8).unwrap_or(10);
        let ticks = (low..=high).filter(|power| power % step == 0).map(|power| 2f64.powi(power));
        let margin = (f64::from(high - low) * 0.025).max(0.1).exp2();
        let span = 2f64.powi(low) / margin..2f64.powi(high) * margin;
        Self { span, is_log: true, ticks: ticks.collect(), label: |size| byte_label(size as u64) }
    }

    /// Logarithmic, with ticks on 1, 2 and 5, or on powers of ten where those would crowd.
    pub fn decades(least: f64, most: f64) -> Self {
        let (least, most) = (least.clamp(1e-9, 1e15) / 1.05, most.clamp(1e-9, 1e15) * 1.05);
        let digits: &[f64] = if most / least > 1e3 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let steps = (-10..=16).cartesian_product(digits).map(|(power, it)| it * 10f64.powi(power));
        let low = steps.clone().take_while(|step| *step <= least).last().unwrap_or(least);
        let high = steps.clone().find(|step| *step >= most).unwrap_or(most);
        let ticks = steps.filter(|step| (low..=high).contains(step)).collect();
        Self { span: low..high, is_log: true, ticks, label: number_label }
    }

    pub fn microseconds(least: f64, most: f64) -> Self {
        Self { label: time_label, ..Self::decades(least, most) }
    }

    pub fn from_zero(most: f64) -> Self {
        let span = 0.0..if most > 0.0 { most.clamp(1e-6, 1e15) * 1.06 } else { 1.0 };
        let ticks = RangedCoordf64::from(span.clone()).key_points(9);
        Self { span, is_log: false, ticks, label: number_label }
    }

    pub fn can_show(&self, value: f64) -> bool {
        self.span.contains(&value)
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, dots: (i32, i32)) -> i32 {
        let scale = |value: f64| if self.is_log { value.ln() } else { value };
        let Range { start, end } = self.span;
        RangedCoordf64::from(scale(start)..scale(end)).map(&scale(value.clamp(start, end)), dots)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.span.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        (self.label)(*value)
    }
}

fn byte_label(size: u64) -> String {
    let short = Bytes(size).to_string();
    match short.split_at(short.len() - 1) {
        (number, "B") => format!("{number} B"),
        (number, prefix) => format!("{number} {prefix}iB"),
    }
}

fn time_label(us: f64) -> String {
    let units = [(1e6, "s"), (1e3, "ms"), (1.0, "µs")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| us >= *scale).unwrap_or((1e-3, "ns"));
    format!("{} {unit}", number_label(us / scale))
}

fn number_label(value: f64) -> String {
    format!("{value:.10}").trim_end_matches('0').trim_end_matches('.').into()
}
