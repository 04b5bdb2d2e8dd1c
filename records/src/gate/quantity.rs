//! Limits and tolerances, as people write them.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    MinBusbw { gb_s: f64 },
    MaxLatency { us: f64 },
}

/// Binary fractions must not fail a value that equals its limit.
const ROUNDING: f64 = 1e-12;

impl Limit {
    pub fn min_busbw(text: &str) -> Result<Self, String> {
        scaled(text, &[("GB/s", 1.0), ("", 1.0)]).map(|gb_s| Self::MinBusbw { gb_s }).ok_or_else(
            || format!("`{text}` is not a number of GB/s (bytes, not bits) above 0, such as 400"),
        )
    }

    pub fn max_latency(text: &str) -> Result<Self, String> {
        let text_in_ascii = text.replace(['µ', 'μ'], "u");
        let units = [("ns", 1e-3), ("us", 1.0), ("ms", 1e3), ("s", 1e6), ("", 1.0)];
        (scaled(&text_in_ascii, &units).map(|us| Self::MaxLatency { us }))
            .ok_or_else(|| format!("`{text}` is not a time above 0, such as 30us or 1.5ms"))
    }

    pub fn quantity(self) -> &'static str {
        if matches!(self, Self::MinBusbw { .. }) { "busbw" } else { "time" }
    }

    /// Grows as `value` gets worse, and passes 0 at the limit.
    pub fn shortfall(self, value: f64) -> f64 {
        match self {
            Self::MinBusbw { gb_s } => 1.0 - value / gb_s,
            Self::MaxLatency { us } => value / us - 1.0,
        }
    }

    pub fn allows(self, value: f64) -> bool {
        self.shortfall(value) <= ROUNDING
    }

    /// Two decimals, or as many more as it takes to show two digits, and a miss as a miss.
    pub fn format_value(self, value: f64) -> String {
        let unit = match self {
            Self::MinBusbw { .. } => "GB/s",
            Self::MaxLatency { .. } => "us",
        };
        let agrees = |text: &String| {
            let digits = text.trim_start_matches(['0', '.']).len();
            let has_digits = digits >= 2 || value == 0.0;
            has_digits && text.parse().is_ok_and(|shown| self.allows(shown) == self.allows(value))
        };
        let mut roundings = (2..12).map(|decimals| format!("{value:.decimals$}"));
        format!("{} {unit}", roundings.find(agrees).unwrap_or_else(|| value.to_string()))
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MinBusbw { gb_s } => write!(f, "busbw at least {} GB/s", without_noise(*gb_s)),
            Self::MaxLatency { us } => write!(f, "latency at most {} us", without_noise(*us)),
        }
    }
}

/// Scaling leaves traces in the last digits.
fn without_noise(value: f64) -> f64 {
    format!("{value:.12e}").parse().unwrap_or(value)
}

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let read = |&(unit, scale): &(&str, f64)| {
        Some(text.trim().strip_suffix(unit)?.trim_end().parse::<f64>().ok()? * scale)
    };
    units.iter().find_map(read).filter(|value| value.is_finite() && *value > 0.0)
}

/// The share of its speed that a case may lose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    percent: f64,
}

impl Tolerance {
    /// Misses only where a time is absent.
    pub(crate) const ANY_LOSS: Self = Self { percent: 100.0 - 1e-9 };

    pub fn share_kept(self) -> String {
        format!("{}%", (1e6 * (100.0 - self.percent)).round() / 1e6)
    }

    /// `change` is the new speed over the old, less one.
    pub fn allows(self, change: f64) -> bool {
        change + self.percent / 100.0 >= -ROUNDING
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { percent: 5.0 }
    }
}

impl FromStr for Tolerance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A bare 0.5 could mean a half or half a percent.
        match text.trim().strip_suffix('%').map(|number| number.trim_end().parse()) {
            Some(Ok(percent)) if (0.0..100.0).contains(&percent) => Ok(Self { percent }),
            _ => Err("expected a percentage below 100 with its sign, such as 5%"),
        }
    }
}
