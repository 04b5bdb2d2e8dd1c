//! The `#` lines around a table's rows.

use anyhow::{Context, Result};

use super::layout::Layout;
use super::table::Stage;
use super::{Line, MOST_WORDS, Tables};
use crate::formats::devices::Device;
use crate::record::Placement;

/// Splits a line at the `#` that starts a comment. A prefix may hold one such as `#12`.
pub fn split(line: &str) -> (&str, Option<&str>) {
    let stands_alone =
        |&at: &usize| line.as_bytes().get(at + 1).is_none_or(u8::is_ascii_whitespace);
    match memchr::memchr_iter(b'#', line.as_bytes()).find(stands_alone) {
        Some(at) => (&line[..at], Some(line[at + 1..].trim())),
        None => (line, None),
    }
}

pub fn read<'a>(
    tables: &mut Tables<'a>,
    line: Line<'a>,
    label: &'a str,
    comment: &'a str,
) -> Result<()> {
    let words: Vec<_> = comment.split_ascii_whitespace().take(MOST_WORDS).collect();
    let value = || comment.split_once(':').map_or("", |(_, value)| value.trim());
    match words[..] {
        ["nccl-tests" | "rccl-tests", "version", ..] => {
            tables.reach(Stage::Version, label)?.version = comment;
        }
        ["Collective", "test", "starting:", program, ..] => {
            tables.reach(Stage::Program, label)?.program = Some(program);
        }
        ["Collective", "test", "concluded:", program, ..] => tables.amend(label, |table| {
            table.program.get_or_insert(program);
        }),
        ["nThread" | "nThreads:", threads, ..] => {
            tables.reach(Stage::Parameters, label)?.threads = Some(threads);
        }
        ["Rank", ..] => match device(comment, &words) {
            Some(first @ Device { rank: 0, .. }) => {
                tables.reach(Stage::Devices, label)?.add_device(first);
            }
            Some(device) => tables.amend(label, |table| table.add_device(device)),
            None => {}
        },
        ["Run", "id:", id] => tables.amend(label, |table| table.run_id = id),
        ["Injected", "faults:", ..] => tables.amend(label, |table| table.injected = value()),
        ["Shared", "device:", ..] => {
            tables.amend(label, |table| table.shares_device = true);
        }
        ["Another", "collective", "follows"] => {
            tables.amend(label, |table| table.announces_another = true);
        }
        ["out-of-place"] => {
            tables.amend(label, |table| table.sole_placement = Some(Placement::OutOfPlace));
        }
        ["size", "count", "type", ref names @ ..] => {
            let table = tables.reach(Stage::Header, label)?;
            match Layout::from_header(names, table.sole_placement.unwrap_or(Placement::InPlace)) {
                Ok(layout) => table.layout = Some(layout),
                Err(_) if line.is_cut => {}
                Err(error) => return Err(error).context(line.to_string()),
            }
        }
        ["Out", "of", "bounds", "values", ..] => {
            let table = tables.reach(Stage::Verdict, label)?;
            table.require_whole_rows()?;
            table.failed_checks = first_number(value()).map(|count| (line, count));
            table.ending.reports_wrong_data |= value().contains("FAILED");
        }
        ["Avg", "bus", "bandwidth", ..] => {
            let average = first_number(value()).map(|average| (line, average));
            tables.reach(Stage::Average, label)?.average = average;
        }
        _ => {}
    }
    Ok(())
}

fn first_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.split_ascii_whitespace().next()?.parse().ok()
}

fn device<'a>(comment: &'a str, words: &[&'a str]) -> Option<Device<'a>> {
    let after = |key| Some(words.windows(2).find(|pair| pair[0] == key)?[1]);
    let (bus, model) = comment.split_once('[')?.1.split_once(']')?;
    Some(Device {
        rank: after("Rank")?.parse().ok()?,
        group: after("Group").map_or(Some(0), |group| group.parse().ok())?,
        host: after("on")?,
        index: after("device")?,
        bus,
        model: model.trim(),
    })
}
