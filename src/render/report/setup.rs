use itertools::Itertools;
use maud::html;
use records::record::{Run, run_names};

use super::{Section, table};

type Fact = (&'static str, fn(&Run) -> Option<String>);

const FACTS: [Fact; 16] = [
    ("Collective", |run| {
        Some(run.records.iter().map(|it| &it.case.collective).unique().join(", "))
    }),
    ("Ranks", |run| Some(run.setup.ranks?.to_string())),
    ("Nodes", |run| Some(run.setup.nodes?.to_string())),
    ("Groups", |run| Some(run.setup.groups.filter(|&groups| groups > 1)?.to_string())),
    ("Device", |run| run.setup.device.clone()),
    ("Ranks share a GPU", |run| run.setup.shared_device?.then(|| "yes".into())),
    ("Backend", |run| run.setup.backend.clone()),
    ("Library", |run| run.setup.library_version.clone()),
    ("Label", |run| run.setup.label.clone()),
    ("Method", |run| run.setup.method.clone()),
    ("Settings", |run| run.setup.settings.clone()),
    ("Dropped for lack of memory", |run| Some(format!("from {} up", run.setup.dropped_from?))),
    ("First host", |run| run.setup.first_host.clone()),
    ("Started", |run| Some(run.records.first()?.measured_at?.strftime("%F %R UTC").to_string())),
    ("Injected", |run| Some(run.setup.injected.clone()).filter(|it| !it.is_empty())),
    ("End", |run| Some(run.end.words())),
];

/// What all runs share is listed once, and the rest run by run.
pub fn section(runs: &[Run]) -> Section {
    let stated = FACTS.iter().filter(|(_, fact)| runs.iter().any(|run| fact(run).is_some()));
    let (shared, varying): (Vec<&Fact>, Vec<&Fact>) =
        stated.partition(|(_, fact)| runs.iter().map(fact).all_equal());
    let header = html! { tr { th { "Run" } @for (name, _) in &varying { th { (name) } } } };
    let rows = html! {
        @for (run, name) in runs.iter().zip(run_names(runs)) {
            tr {
                td.name { (name) }
                @for (_, fact) in &varying { td { (fact(run).as_deref().unwrap_or("–")) } }
            }
        }
    };
    let body = html! {
        dl {
            @if let [run] = runs { dt { "File" } dd { (run.source) } }
            @for (name, fact) in &shared {
                dt { (name) } dd { (runs.first().and_then(fact).unwrap_or_default()) }
            }
        }
        @if runs.len() > 1 { (table(header, rows)) }
    };
    Section { id: "setup", title: "Set-up", body }
}
