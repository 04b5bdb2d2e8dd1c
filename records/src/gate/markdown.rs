//! A verdict as a Markdown table.

use itertools::Itertools;

use super::verdict::GateVerdict;

pub fn render(verdict: &GateVerdict) -> String {
    let names_runs = verdict.has_several_runs();
    let line = |[result, run, rule, found]: [&str; 4]| {
        let cells = [Some(result), names_runs.then_some(run), Some(rule), Some(found)];
        format!("| {} |\n", cells.into_iter().flatten().map(text).join(" | "))
    };
    let mut page = format!("### {}\n\n", verdict.headline());
    page += &line(["Result", "Run", "Rule", "Found"]);
    page += &line(["---"; 4]);
    for finding in verdict.findings() {
        page += &line([finding.outcome.word(), &finding.run, &finding.rule, &finding.summary()]);
    }
    page + "\n"
}

/// Markdown takes any punctuation after a backslash as itself.
fn text(cell: &str) -> String {
    let mut escaped = String::new();
    for c in cell.chars() {
        let is_decimal_point = c == '.' && escaped.ends_with(|c: char| c.is_ascii_digit());
        if c.is_ascii_punctuation() && !",;-+%()/'".contains(c) && !is_decimal_point {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
