//! The values that all formats spell alike.

use anyhow::{Context, Result};
use verifiable::{DataType, Op};

pub fn datatype(text: &str) -> Result<DataType> {
    DataType::from_name(text).with_context(|| format!("{} is not a data type", quoted(text)))
}

pub fn op(text: &str) -> Result<Option<Op>> {
    if text.is_empty() || text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    Op::from_name(text).map(Some).with_context(|| format!("{} is not a reduction", quoted(text)))
}

pub fn root(text: &str) -> Result<Option<u32>> {
    if text.is_empty() || text == "-1" {
        return Ok(None);
    }
    text.parse().map(Some).ok().with_context(|| format!("{} is not a root", quoted(text)))
}

/// A time or a rate. Infinity would pass any gate.
pub fn figure(text: &str) -> Result<f64> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    value.with_context(|| format!("{} is not a time or a rate", quoted(text)))
}

/// Someone else's text, fit for a message.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 200;
    let shown = &text[..text.floor_char_boundary(LONGEST)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
