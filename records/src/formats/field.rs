//! The values that all formats spell alike.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use verifiable::{DataType, Op};

use crate::units::Bytes;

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

pub fn time_or_rate(text: &str) -> Result<f64> {
    let value = text.parse().ok().filter(|&value| is_time_or_rate(value));
    value.with_context(|| format!("{} is not a time or a rate", quoted(text)))
}

/// Infinity would pass any gate.
pub fn is_time_or_rate(value: f64) -> bool {
    value.is_finite() && value >= 0.0
}

/// No bytes in no time print as `nan`.
pub fn rate(value: f64, size: Bytes) -> Option<f64> {
    if value.is_nan() && size.0 == 0 { Some(0.0) } else { is_time_or_rate(value).then_some(value) }
}

/// nccl-tests prints the number of wrong elements as a float.
pub fn wrong_count(value: f64) -> Option<u64> {
    (is_time_or_rate(value) && value.fract() == 0.0).then_some(value as u64)
}

/// Spells a version code, which has had a digit more since 2.9.
pub fn library_version(backend: &str, code: u32) -> Option<String> {
    let major = if code < 10_000 { 1000 } else { 10_000 };
    let name = if backend == "rccl" { "RCCL" } else { "NCCL" };
    (code >= 1000).then(|| format!("{name} {}.{}.{}", code / major, code % major / 100, code % 100))
}

/// nccl-tests prints the local time and not its zone, so this machine's zone has to do.
pub fn local_time(date: &str, time: &str) -> Option<Timestamp> {
    let local = DateTime::from_parts(date.parse().ok()?, time.get(..8)?.parse().ok()?);
    TimeZone::system().to_timestamp(local).ok()
}

/// Someone else's text, fit for a message.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 200;
    let shown = &text[..text.floor_char_boundary(LONGEST)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
