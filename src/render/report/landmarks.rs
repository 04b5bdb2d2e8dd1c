//! The three numbers that sum up a curve.

use maud::html;
use records::record::{Placement, placement_words};
use records::units::Bytes;

use super::{Section, table, two_decimals};
use crate::render::plot::series::{Names, Series};

struct Landmarks {
    floor_us: Option<(Bytes, f64)>,
    peak_gb_s: Option<(Bytes, f64)>,
    half_peak: Option<String>,
}

impl Landmarks {
    fn of(series: &Series, placement: Placement) -> Self {
        let points = series.points(placement);
        let times = points.clone().filter_map(|(size, it)| Some((size, it.time_us.mean()?)));
        let rates = points.filter_map(|(size, it)| Some((size, it.busbw_gb_s.mean()?)));
        let peak_gb_s = rates.clone().filter(|it| it.1 > 0.0).min_by(|a, b| b.1.total_cmp(&a.1));
        let half_peak = peak_gb_s.and_then(|(_, peak)| {
            let (place, (size, _)) = rates.enumerate().find(|(_, it)| it.1 >= peak / 2.0)?;
            Some(if place == 0 { format!("{size} or less") } else { size.to_string() })
        });
        Self { floor_us: times.min_by(|a, b| a.1.total_cmp(&b.1)), peak_gb_s, half_peak }
    }
}

pub fn section(all: &[Series], names: &Names, placement: Placement) -> Option<Section> {
    all.first()?;
    let header = html! {
        tr {
            th { "Series" }
            th.number { "Latency floor (µs)" } th { "at" }
            th.number { "Peak busbw (GB/s)" } th { "at" }
            th.number { "Size at half peak" }
        }
    };
    let rows = html! {
        @for (series, label) in all.iter().zip(&names.labels) {
            @let landmarks = Landmarks::of(series, placement);
            tr {
                td.name { (label) }
                @for landmark in [landmarks.floor_us, landmarks.peak_gb_s] {
                    td.number { (two_decimals(landmark.map(|it| it.1))) }
                    td.faint { @if let Some((size, _)) = landmark { (size) } }
                }
                td.number { (landmarks.half_peak.as_deref().unwrap_or("–")) }
            }
        }
    };
    let body = html! {
        (table(header, rows))
        p.faint {
            "Means over repeats, " (placement_words(placement)) ". "
            "The floor and the peak are those of the sizes that ran. "
            "The size at half peak is the smallest of them to reach half the peak."
        }
    };
    Some(Section { id: "summary", title: "Summary", body })
}
