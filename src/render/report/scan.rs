use anyhow::Result;
use itertools::Itertools;
use maud::html;
use records::scan::evidence::Evidence;
use records::scan::verdict::ScanVerdict;

use super::plots::picture;
use super::{Section, table};
use crate::render::plot::heat_map::HeatMap;

pub fn section(evidence: &Evidence, verdict: &ScanVerdict) -> Result<Section> {
    let passed = verdict.failure().is_none();
    let rows = html! {
        @for finding in &verdict.findings {
            tr { td.bad { (finding.fault.word()) } td.name { (finding.subject) } td { (finding.found) } }
        }
    };
    let body = html! {
        p.banner.failed[!passed].passed[passed] { (verdict.headline) }
        @if !verdict.findings.is_empty() {
            (table(html! { tr { th { "Fault" } th { "Where" } th { "Found" } } }, rows))
        }
        @for doubt in &verdict.doubts { p.bad { "Can't tell: " (doubt) } }
        @if !verdict.excluded.is_empty() {
            p { "Hosts to exclude: " code { (verdict.excluded.iter().join(",")) } }
        }
        ul.faint { @for note in &verdict.notes { li { (note) } } }
        (picture(&HeatMap::new(evidence, verdict), "Heat map of the pairs that the scan tested")?)
    };
    Ok(Section { id: "scan", title: "Scan", body })
}
