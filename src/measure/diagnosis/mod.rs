//! Saying where wrong data is and what it looks like. None of this runs until a check has failed.

mod damage;
mod pattern;

use std::fmt::Write;

use anyhow::Result;
use backend::{Layout, Role};
use collectives::{Address, Buffer};
use itertools::Itertools;
use records::record::Record;
use records::text::counted;
use serde::{Deserialize, Serialize};
use verifiable::plain::display;

use self::damage::{Damage, Element};

/// Later failures are only counted, so that a broken run is neither slow nor endless to read.
pub const MOST_DIAGNOSES: u32 = 3;

/// Wrong data in one rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrongData {
    /// In the whole job.
    pub rank: u32,
    pub elements: u64,
    pub diagnosis: Option<Diagnosis>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The same words in every rank that has the same trouble.
    pub pattern: String,
    pub details: Vec<String>,
}

pub struct Scene<'a> {
    /// What the buffers should hold.
    pub layout: &'a Layout,
    /// Where the operation's data starts in each buffer.
    pub start: usize,
    /// Within the communicator.
    pub own: u32,
    /// The communicator's ranks in the whole job.
    pub ranks: &'a [u32],
}

pub fn diagnose(
    scene: &Scene,
    mut read: impl FnMut(Address, &mut [u8]) -> Result<()>,
) -> Result<Diagnosis> {
    let (mut patterns, mut details) = (Vec::new(), Vec::new());
    for role in [Role::Output, Role::Input, Role::Guard] {
        if let Some(damage) = damage::find(scene.layout, role, &mut read)? {
            patterns.push(match role {
                Role::Output => pattern::name(scene, &damage),
                Role::Input => "the send buffer was changed".into(),
                Role::Guard => "a write out of bounds".into(),
            });
            details.extend(describe(scene, &damage));
        }
    }
    if patterns.is_empty() {
        patterns.push(
            "the data was right when read again, so it came late or the device's memory is faulty"
                .into(),
        );
    }
    Ok(Diagnosis { pattern: patterns.join("; "), details })
}

fn describe(scene: &Scene, damage: &Damage) -> Vec<String> {
    const MOST_SHOWN: usize = 3;
    let encoding = scene.layout.pattern.encoding;
    let width = encoding.datatype.bytes();
    let offset = |at: Address| (at.offset as i64 - scene.start as i64) / width as i64;
    let buffer = |at: Address| if at.buffer == Buffer::Send { "send" } else { "receive" };
    let place = match damage.span.role {
        Role::Output => "of the result",
        Role::Input => "of the input",
        Role::Guard => "that should be untouched",
    };
    let (first, last) = (damage.first, damage.last);
    let element = |at| format!("element {} of the {} buffer", offset(at), buffer(at));
    let extent = if first == last {
        element(first)
    } else if first.buffer == last.buffer {
        format!("from element {} to {}", offset(first), element(last))
    } else {
        format!("from {} to {}", element(first), element(last))
    };
    let summary = format!("{} {place}: {extent}", counted(damage.wrong as usize, "wrong element"));
    let value =
        |bits| format!("{} (0x{bits:0digits$x})", display(encoding, bits), digits = 2 * width);
    let show = |element: &Element| {
        let index = offset(element.address(&damage.span, &scene.layout.pattern));
        let (expected, found) = (value(element.expected), value(element.found));
        format!("element {index}: expected {expected}, found {found}")
    };
    [summary].into_iter().chain(damage.wrong_sample.iter().take(MOST_SHOWN).map(show)).collect()
}

/// One report for all ranks, as short for a thousand as for four. `wrong_ranks` are in order of rank.
pub fn explain(
    record: &Record,
    wrong_ranks: &[&WrongData],
    name: impl Fn(&[u32]) -> String,
    command: &str,
) -> String {
    const MOST_PATTERNS: usize = 3;
    let name = |group: &[&WrongData]| name(&group.iter().map(|it| it.rank).collect_vec());
    let wrong = counted(record.wrong.unwrap_or(0) as usize, "element");
    let case = record.case.with_placement(record.placement);
    let time = record.measured_at.map_or(String::new(), |time| format!(", at {time:.0}"));
    let mut text = format!("wrong data in {}: {wrong} of {case}{time}\n", name(wrong_ranks));
    let diagnosed =
        wrong_ranks.iter().filter_map(|&it| Some((&it.diagnosis.as_ref()?.pattern, it)));
    let mut groups = Vec::from_iter(diagnosed.into_group_map());
    groups.sort_by_key(|(_, group)| group[0].rank);
    for (pattern, group) in groups.iter().take(MOST_PATTERNS) {
        let _ = writeln!(text, "  {}: {pattern}", name(group));
        let WrongData { rank, diagnosis, .. } = group[0];
        let whose = if group.len() > 1 { format!("in rank {rank}, ") } else { String::new() };
        for (line, detail) in diagnosis.iter().flat_map(|it| &it.details).enumerate() {
            let _ = writeln!(text, "    {}{detail}", if line == 0 { &whose } else { "" });
        }
    }
    if groups.len() > MOST_PATTERNS {
        let more = counted(groups.len() - MOST_PATTERNS, "more pattern");
        let _ = writeln!(text, "  other ranks show {more}");
    }
    if !groups.is_empty() {
        let _ = writeln!(text, "  to repeat it, under the same launcher and variables: {command}");
    }
    text
}
