use maud::{Markup, html};
use records::gate::{GateFinding, GateVerdict};
use records::verdict::Outcome;

use super::{Section, table};

/// More passes or notes than this are folded away, to keep the plots near the top.
const MOST_UNFOLDED: usize = 6;

pub fn section(verdict: &GateVerdict) -> Section {
    let passed = verdict.passed();
    let groups =
        verdict.findings().chunk_by(|a, b| a.outcome == b.outcome || a.fails() && b.fails());
    let names_runs = verdict.has_several_runs();
    let body = html! {
        p.banner.failed[!passed].passed[passed && verdict.has_rules()] { (verdict.headline()) }
        @if verdict.findings().len() <= MOST_UNFOLDED {
            (findings(verdict.findings(), names_runs))
        } @else {
            @for group in groups {
                @if group[0].fails() {
                    (findings(group, names_runs))
                } @else {
                    details {
                        summary {
                            @if group[0].outcome == Outcome::Noted { "Notes" } @else { "Passed" }
                            " (" (group.len()) ")"
                        }
                        (findings(group, names_runs))
                    }
                }
            }
        }
    };
    Section { id: "verdict", title: "Verdict", body }
}

fn findings(findings: &[GateFinding], names_runs: bool) -> Markup {
    let rows = html! {
        @for finding in findings {
            tr {
                td.bad[finding.fails()].good[finding.outcome == Outcome::Passed] { (finding.outcome.word()) }
                @if names_runs { td.name { (finding.run) } }
                td { (finding.rule) }
                td {
                    @if finding.others.is_empty() {
                        (finding.found)
                    } @else {
                        details {
                            summary { (finding.summary()) }
                            ul { @for other in &finding.others { li { (other) } } }
                        }
                    }
                }
            }
        }
    };
    table(
        html! { tr { th { "Result" } @if names_runs { th { "Run" } } th { "Rule" } th { "Found" } } },
        rows,
    )
}
