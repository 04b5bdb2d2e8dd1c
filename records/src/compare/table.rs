//! A comparison as text.

use std::fmt;

use itertools::Itertools;

use super::{Change, Comparison, RISK, RowChange, Side, Significance};
use crate::record::placement_words;
use crate::text::{counted, printable};

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.differences.is_empty() {
            let lines = self.differences.iter().map(|it| printable(it));
            writeln!(f, "The sides differ:\n  {}\n", lines.format("\n  "))?;
        } else if !self.sweeps.is_empty() {
            writeln!(f, "The sides state no difference in set-up, method or settings.\n")?;
        }
        for sweep in &self.sweeps {
            writeln!(f, "{}", printable(&sweep.name))?;
            let header = ["size", "placement", "old us", "new us", "old GB/s", "new GB/s", "speed"];
            let has_intervals = sweep.rows.iter().any(|row| row.change.interval.is_some());
            line(f, header.map(String::from), if has_intervals { "      interval" } else { "" })?;
            for RowChange { row, old, new, change } in &sweep.rows {
                let cells = [
                    row.case.size.to_string(),
                    placement_words(row.placement),
                    format!("{:.2}", old.time_us),
                    format!("{:.2}", new.time_us),
                    format!("{:.2}", old.busbw_gb_s()),
                    format!("{:.2}", new.busbw_gb_s()),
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
        let changes = self.rows().map(|row| row.change);
        let results = counted(self.rows().count(), "result");
        writeln!(f, "{results}: {}", count_by_significance(changes))?;
        let overall = self.sweeps.iter().map(|sweep| sweep.overall);
        writeln!(
            f,
            "{}: {}",
            counted(self.sweeps.len(), "whole sweep"),
            count_by_significance(overall)
        )?;
        for (word, RowChange { row, change, .. }) in [("Worst", worst), ("Best", best)] {
            writeln!(f, "{word}: {} ({})", percent(change.estimate), printable(&row.to_string()))?;
        }
        if self.rows().all(|row| row.change.interval.is_none()) {
            return writeln!(f, "Repeat the runs to tell noise from change.");
        }
        let repeats = |side: fn(&RowChange) -> &Side| {
            let counts = self.rows().map(|row| side(row).log_times.len());
            [counts.clone().min(), counts.max()].into_iter().flatten().dedup().join(" to ")
        };
        let (old, new) = (repeats(|row| &row.old), repeats(|row| &row.new));
        let confidence = 100.0 - RISK * 100.0;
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
    let mark =
        if change.significance() == Significance::Noise { "" } else { word(change.significance()) };
    format!("{:>7} to {:7}  {mark}", percent(low), percent(high))
}

fn word(significance: Significance) -> &'static str {
    match significance {
        Significance::Slower => "slower",
        Significance::Faster => "faster",
        Significance::Noise => "within noise",
        Significance::Unknown => "not repeated",
    }
}

fn count_by_significance(changes: impl Iterator<Item = Change>) -> String {
    let count_by_significance =
        changes.map(Change::significance).sorted_by_key(|significance| *significance as u8);
    count_by_significance
        .dedup_with_count()
        .map(|(count, it)| format!("{count} {}", word(it)))
        .join(", ")
}
