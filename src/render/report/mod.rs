//! One HTML page that needs no network and no script. Each section is a file of its own.

mod landmarks;
mod plots;
mod scan;
mod setup;
mod tables;
mod verdict;

use anyhow::Result;
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use records::gate::GateVerdict;
use records::record::Run;
use records::scan::evidence::Evidence;
use records::scan::verdict::ScanVerdict;

use crate::render::plot::PlotSpec;
use crate::render::plot::series::{Names, Series};

pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub body: Markup,
}

pub fn render(
    runs: &[Run],
    verdict: &GateVerdict,
    spec: PlotSpec,
    scanned: Option<(&Evidence, &ScanVerdict)>,
) -> Result<String> {
    let series = Series::gather(runs, spec.merge);
    let names = Names::of(&series.iter().collect_vec());
    let mut sections = [
        Some(verdict::section(verdict)),
        scanned.map(|(evidence, verdict)| scan::section(evidence, verdict)).transpose()?,
        landmarks::section(&series, &names, spec.placement),
        plots::section(&series, spec)?,
        Some(setup::section(runs)),
        tables::section(&series, &names),
    ];
    // A scan that failed must not stand under a pass.
    let mut headline = verdict.headline();
    if let Some((_, scan)) = scanned
        && scan.failure().is_some()
    {
        sections.swap(0, 1);
        headline = scan.headline.clone();
    }
    let subject = names.collective.iter().chain([&names.shared]).filter(|it| !it.is_empty());
    let sections = sections.into_iter().flatten().collect_vec();
    Ok(page(&headline, &subject.format(", ").to_string(), &sections))
}

pub fn render_scan(evidence: &Evidence, verdict: &ScanVerdict) -> Result<String> {
    Ok(page(&verdict.headline, &evidence.results.subject(), &[scan::section(evidence, verdict)?]))
}

/// A page that says why there is no report.
pub fn render_failure(why: &str) -> String {
    let body = html! { p.banner.failed { "Nothing was judged" } pre { (why) } };
    page("Nothing was judged", "", &[Section { id: "verdict", title: "Verdict", body }])
}

fn page(headline: &str, subject: &str, sections: &[Section]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { "busbw report: " (headline) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "busbw report" }
                    p { (subject) }
                    nav { @for section in sections { a href={ "#" (section.id) } { (section.title) } " " } }
                }
                main {
                    @for section in sections {
                        section id=(section.id) { h2 { (section.title) } (section.body) }
                    }
                }
                footer {
                    "Written by busbw " (env!("CARGO_PKG_VERSION")) ". "
                    "GB is 10⁹ bytes; K, M and G in sizes are powers of 1,024."
                }
            }
        }
    };
    page.into_string()
}

/// Scrolls by itself where the window is narrow.
fn table(header: Markup, rows: Markup) -> Markup {
    html! { div.scrolls tabindex="0" { table { thead { (header) } tbody { (rows) } } } }
}

fn two_decimals(value: Option<f64>) -> String {
    value.map_or("–".into(), |value| format!("{value:.2}"))
}
