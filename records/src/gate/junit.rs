//! A verdict as JUnit XML: a test case for each finding.

use maud::html;

use super::verdict::GateVerdict;
use crate::verdict::Outcome;

pub fn render(verdict: &GateVerdict) -> String {
    let findings = verdict.findings();
    let failures = findings.iter().filter(|finding| finding.fails()).count();
    let skipped = findings.iter().filter(|finding| finding.outcome == Outcome::Noted).count();
    // CI pages merge cases of one name, and a pass could then hide a miss.
    let mut seen = std::collections::HashMap::new();
    let names = findings.iter().map(|finding| {
        match *seen.entry((&finding.run, &finding.rule)).and_modify(|n| *n += 1).or_insert(1) {
            1 => finding.rule.clone(),
            repeat => format!("{} ({repeat})", finding.rule),
        }
    });
    let suites = html! {
        testsuites tests=(findings.len()) failures=(failures) {
            testsuite name="busbw" tests=(findings.len()) failures=(failures) errors="0" skipped=(skipped) {
                @for (finding, name) in findings.iter().zip(names) {
                    "\n"
                    @let class = if finding.run.is_empty() { "busbw" } else { &finding.run };
                    testcase classname=(class) name=(name) {
                        @match finding.outcome {
                            Outcome::Passed => system-out { (finding.found) },
                            Outcome::Noted => skipped message=(finding.summary()) {},
                            _ => failure type=(finding.outcome.word()) message=(finding.summary()) {
                                (finding.found)
                                @for other in &finding.others { "\n" (other) }
                            },
                        }
                    }
                }
                "\n"
            }
        }
    };
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", suites.into_string())
}
