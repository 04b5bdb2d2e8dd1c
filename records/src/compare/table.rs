//! A comparison as text.

use std::fmt;

use itertools::Itertools;

use super::{Change, Comparison, RISK, RowChange, Side, Significance};
use crate::gate::tally::spoken;
use crate::text::{counted, printable};

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for sweep in &self.sweeps {
            writeln!(f, "{}", printable(&sweep.name))?;
            let header = ["size", "placement", "old us", "new us", "old GB/s", "new GB/s", "speed"];
            let has_intervals = sweep.rows.iter().any(|row| row.change.interval.is_some());
            line(f, header.map(String::from), if has_intervals { "      interval" } else { "" })?;
            for RowChange { row, old, new, change } in &sweep.rows {
                let cells = [
                    row.case.size.to_string(),
                    spoken(row.placement),
                    format!("{:.2}", old.time_us()),
                    format!("{:.2}", new.time_us()),
                    format!("{:.2}", old.busbw_gb_s),
                    format!("{:.2}", new.busbw_gb_s),
                    percent(change.estimate),
                ];
                line(f, cells, &certainty(*change))?;
            }
            let all = ["all", "", "", "", "", "", &percent(sweep.overall.estimate)];
            line(f, all.map(String::from), &certainty(sweep.overall))?;
            writeln!(f)?;
        }
        self.summary(f)
    }
}

impl Comparison {
    fn summary(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let by_change =
            |a: &&RowChange, b: &&RowChange| a.change.estimate.total_cmp(&b.change.estimate);
        let Some((worst, best)) = self.rows().minmax_by(by_change).into_option() else {
            return Ok(());
        };
        writeln!(
            f,
            "{}: {}",
            counted(self.rows().count(), "figure"),
            readings(self.rows().map(|row| row.change))
        )?;
        let overall = self.sweeps.iter().map(|sweep| sweep.overall);
        writeln!(f, "{}: {}", counted(self.sweeps.len(), "whole sweep"), readings(overall))?;
        for (word, row) in [("Worst", worst), ("Best", best)] {
            writeln!(
                f,
                "{word}: {} ({})",
                percent(row.change.estimate),
                printable(&row.row.to_string())
            )?;
        }
        if self.rows().all(|row| row.change.interval.is_none()) {
            return writeln!(f, "Repeat the runs to tell noise from change.");
        }
        let repeats = |side: fn(&RowChange) -> &Side| {
            self.rows().map(|row| side(row).log_times.len()).minmax().into_option().map_or_else(
                String::new,
                |(least, most)| {
                    if least == most { least.to_string() } else { format!("{least} to {most}") }
                },
            )
        };
        let (old, new, confidence) =
            (repeats(|row| &row.old), repeats(|row| &row.new), 100.0 - RISK * 100.0);
        writeln!(
            f,
            "Repeats: {old} old, {new} new. With {confidence}% confidence, all intervals hold at once."
        )?;
        let mut sides = self.rows().flat_map(|row| [&row.old, &row.new]);
        if sides.any(|side| side.is_one_launch && side.log_times.len() > 1) {
            writeln!(
                f,
                "Cycles of one launch hide the noise between launches; separate runs show it."
            )?;
        }
        Ok(())
    }
}

fn line(f: &mut fmt::Formatter, cells: [String; 7], rest: &str) -> fmt::Result {
    let [size, placement, old_us, new_us, old_busbw, new_busbw, change] = cells;
    let line = format!(
        "{size:>12}  {placement:12} {old_us:>10} {new_us:>10} {old_busbw:>9} {new_busbw:>9} \
         {change:>8}  {rest}"
    );
    writeln!(f, "{}", line.trim_end())
}

fn percent(change: f64) -> String {
    // Two noisy repeats can leave an interval all but unbounded.
    if change >= 9.9995 { ">+999%".into() } else { format!("{:+.1}%", change * 100.0) }
}

fn certainty(change: Change) -> String {
    let Some((low, high)) = change.interval else { return String::new() };
    let mark = if change.reading() == Significance::Noise { "" } else { word(change.reading()) };
    format!("{:>7} to {:7}  {mark}", percent(low), percent(high))
}

fn word(reading: Significance) -> &'static str {
    match reading {
        Significance::Slower => "slower",
        Significance::Faster => "faster",
        Significance::Noise => "within noise",
        Significance::Unknown => "not repeated",
    }
}

fn readings(changes: impl Iterator<Item = Change>) -> String {
    let readings = changes.map(Change::reading).sorted_by_key(|reading| *reading as u8);
    readings.dedup_with_count().map(|(count, it)| format!("{count} {}", word(it))).join(", ")
}
