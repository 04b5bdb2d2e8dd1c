use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};

use super::Section;
use crate::render::plot::curves::Curves;
use crate::render::plot::series::Series;
use crate::render::plot::style::COLOURS;
use crate::render::plot::{Figure, PlotSpec, output};

/// One plot while each line can have its own colour; beyond that, plots for each collective.
pub fn section(all: &[Series], spec: PlotSpec) -> Result<Option<Section>> {
    let group =
        |series: &&Series| (all.len() > COLOURS.len()).then(|| series.collective().to_owned());
    let groups = all.iter().into_group_map_by(group).into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    let mut pictures = Vec::new();
    for (_, group) in groups {
        let plots = group.chunks(COLOURS.len()).filter_map(|it| Curves::new(it.to_vec(), spec));
        for curves in plots {
            let description = format!("Bus bandwidth and latency against size: {}", curves.title());
            pictures.push(picture(&curves, &description)?);
        }
    }
    let body = html! { @for picture in &pictures { (picture) } };
    Ok((!pictures.is_empty()).then_some(Section { id: "plots", title: "Plots", body }))
}

pub fn picture(figure: &impl Figure, description: &str) -> Result<Markup> {
    // The SVG backend has escaped its text.
    let svg = PreEscaped(output::svg(figure)?);
    Ok(html! { figure.scrolls role="img" aria-label=(description) tabindex="0" { (svg) } })
}
