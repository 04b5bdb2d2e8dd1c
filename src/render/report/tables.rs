use itertools::Itertools;
use maud::{Markup, html};
use records::gate::tally::CaseStats;
use records::record::{Placement, placement_words};

use super::{Section, table, two_decimals};
use crate::render::plot::series::{Names, Series};

pub fn section(all: &[Series], names: &Names) -> Option<Section> {
    all.first()?;
    let body = html! {
        @for (series, label) in all.iter().zip(&names.labels) {
            details open[all.len() == 1] { summary { (label) } (series_table(series)) }
        }
    };
    Some(Section { id: "tables", title: "Tables", body })
}

fn series_table(series: &Series) -> Markup {
    let rows = series.tally.rows.iter().collect_vec();
    // Several small sizes may be rounded down to 0, and those are no repeats.
    let has_repeats = rows.iter().any(|(row, it)| row.moves_data() && it.busbw_gb_s.count() > 1);
    let header = html! {
        tr {
            th.number rowspan="2" { "Size" }
            @if has_repeats { th.number rowspan="2" { "Repeats" } }
            @for placement in Placement::BOTH {
                th.group colspan=(3 + usize::from(has_repeats)) { (placement_words(placement)) }
            }
        }
        tr {
            @for _ in Placement::BOTH {
                th.number { "Time (µs)" }
                th.number { "busbw (GB/s)" }
                @if has_repeats { th.number { "Range" } }
                th.number { "Wrong" }
            }
        }
    };
    let rows = html! {
        @for halves in rows.chunk_by(|a, b| a.0.case == b.0.case) {
            tr {
                td.number { (halves[0].0.case.size) }
                @if has_repeats { td.number { (halves[0].1.busbw_gb_s.count()) } }
                @for placement in Placement::BOTH {
                    @let half = halves.iter().find(|(row, _)| row.placement == placement);
                    (cells(half.map(|(_, stats)| *stats), has_repeats))
                }
            }
        }
    };
    table(header, rows)
}

fn cells(stats: Option<&CaseStats>, has_repeats: bool) -> Markup {
    let busbw = stats.map(|it| it.busbw_gb_s);
    let wrong = stats.and_then(|it| it.wrong);
    html! {
        td.number { (two_decimals(stats.and_then(|it| it.time_us.mean()))) }
        td.number { (two_decimals(busbw.and_then(|it| it.mean()))) }
        @if has_repeats {
            td.number.faint { (two_decimals(busbw.and_then(|it| it.least()))) " to " (two_decimals(busbw.and_then(|it| it.most()))) }
        }
        td.number.bad[wrong > Some(0)] { (wrong.map_or("N/A".into(), |wrong| wrong.to_string())) }
    }
}
