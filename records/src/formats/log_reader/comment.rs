//! The `#` lines around a table's rows.

use anyhow::{Result, bail};

use super::layout::Layout;
use super::table::Stage;
use super::words::{self, is_number};
use super::{Line, MOST_WORDS, Tables, launcher};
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

/// Where a comment starts among the words of a line that has no `#`. Pasting drops the mark, and
/// nccl-tests printed some lines without it until 2019. A script may use the same words, so those
/// that prove little count only where a table has them.
pub fn find_unmarked(tables: &mut Tables, words: &[&str]) -> Option<usize> {
    (0..words.len()).find(|&at| {
        let mut is_at = |stages: &[Stage]| {
            tables.open(words::label(&words[..at])).is_some_and(|it| stages.contains(&it.stage))
        };
        match (words[at].trim_start_matches('#'), &words[at + 1..]) {
            ("nccl-tests" | "rccl-tests", ["version", _, stated, ..]) => {
                stated.contains(['=', '('])
            }
            ("Collective", ["test", "starting:" | "concluded:", _, ..])
            | ("nThread", [_, "nGpus", ..])
            | ("size", ["count", "type", ..])
            | ("bytes", ["N", "type", ..])
            | ("(B)", ["(elements)", ..])
            | ("Out", ["of", "bounds", "values", ":", ..])
            | ("Injected", ["faults:", ..])
            | ("Shared", ["device:", ..])
            | ("Blocking", ["Enabled:", ..])
            | ("Per-Iteration", ["Report:", ..])
            | ("Reducing", ["maxBytes", "to", ..])
            | ("Another", ["collective", "follows"]) => true,
            ("Rank", [rank, "Group" | "Pid" | "on", ..]) => is_number(rank),
            ("Run", ["id:", _] | ["method:" | "settings:" | "label:", _, ..]) => {
                is_at(&[Stage::Parameters])
            }
            ("out-of-place", []) => is_at(&[Stage::Parameters, Stage::Devices]),
            ("Avg", ["bus", "bandwidth", ":", ..]) => is_at(&[Stage::Rows, Stage::Verdict]),
            _ => false,
        }
    })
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
            let table = tables.reach(Stage::Version, label)?;
            table.version = comment;
            table.is_rccl = words[0] == "rccl-tests";
        }
        ["NCCL", "Tests", "compiled", "with", "NCCL", version] => {
            tables.amend(label, |table| table.compiled_with = Some(version));
        }
        ["Collective", "test", "starting:", program, ..] => {
            tables.reach(Stage::Program, label)?.program = Some(program);
        }
        ["Collective", "test", "concluded:", program, ..] => tables.amend(label, |table| {
            table.program.get_or_insert(program);
        }),
        ["nThread" | "nThreads:", threads, ..] => {
            let table = tables.reach(Stage::Parameters, label)?;
            table.threads = Some(threads);
            table.parameters.line = comment;
        }
        ["Blocking", "Enabled:", ..] => {
            tables.amend(label, |it| it.parameters.blocking = Some(comment))
        }
        ["Per-Iteration", "Report:", ..] => {
            tables.amend(label, |it| it.parameters.times_iterations = true)
        }
        ["Reducing", "maxBytes", "to", size, ..] => {
            tables.amend(label, |it| it.parameters.reduced_to = size.parse().ok());
        }
        ["Run", "method:", ..] => tables.amend(label, |it| it.parameters.method = Some(value())),
        ["Run", "settings:", ..] => {
            tables.amend(label, |it| it.parameters.settings = Some(value()))
        }
        ["Run", "label:", ..] => tables.amend(label, |it| it.parameters.label = Some(value())),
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
        ["size", "count", "type", ..] | ["bytes", "N", "type", ..] => {
            let table = tables.reach(Stage::Header, label)?;
            table.layout =
                Layout::from_header(&words, table.sole_placement.unwrap_or(Placement::InPlace));
            if table.layout.is_none() && !line.is_cut {
                return unknown_layout(line, "columns");
            }
        }
        ["(B)", "(elements)", "(us)", "(GB/s)", "(GB/s)", ..] => {}
        ["(B)", "(elements)", ..] if !line.is_cut => return unknown_layout(line, "units"),
        // Read by the shape of its rows, such a table could have its columns mistaken.
        _ if names_bandwidths(&words) && !line.is_cut => return unknown_layout(line, "columns"),
        ["Out", "of", "bounds", "values", ..] => {
            let table = tables.reach(Stage::Verdict, label)?;
            table.require_whole_rows()?;
            table.failed_checks = first_number(value()).map(|count| (line, count));
            let has_count = table.failed_checks.is_some_and(|(_, count)| count > 0);
            table.ending.reports_wrong_data |= has_count || value().contains("FAILED");
        }
        ["Avg", "bus", "bandwidth", ..] => {
            let average = first_number(value()).map(|average| (line, average));
            let table = tables.reach(Stage::Average, label)?;
            table.average = average;
            table.ending.is_below_min_bw |= value().contains("FAILED");
        }
        _ => {
            tables.note_other_comment(line, &words);
            // The `#` may be root's prompt.
            launcher::command(&words, true).into_iter().for_each(|it| tables.note_command(it));
        }
    }
    Ok(())
}

fn names_bandwidths(words: &[&str]) -> bool {
    let has = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name));
    has("algbw") && has("busbw") && (has("size") || has("bytes")) && (has("type") || has("time"))
}

fn unknown_layout(line: Line, part: &str) -> Result<()> {
    bail!(
        "{line}: the table is in a layout that busbw does not know, with the {part} {}; busbw \
         reads the tables of nccl-tests and rccl-tests, so pass the run's CSV or JSON instead",
        line.quoted()
    )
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
