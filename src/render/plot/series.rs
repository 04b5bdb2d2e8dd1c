//! Records sorted into lines, each named by what sets it apart.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use records::gate::tally::{CaseStats, Tally};
use records::record::{Case, End, Placement, Run};
use records::setup::variant_names;
use records::text::counted;
use records::units::Bytes;

/// One sweep over sizes, with its repeats.
pub struct Series {
    facets: Facets,
    pub tally: Tally,
    /// Why its results cannot be trusted.
    warnings: BTreeSet<&'static str>,
}

/// Everything that must be alike for records to be repeats. What is unknown is empty.
type Facets = [String; 14];
const FILE: usize = 0;
const COLLECTIVE: usize = 1;
const INJECTED: usize = 11;
const VARIANT: usize = 12;
const HOST: usize = 13;

fn facets(file: &str, run: &Run, variant: &str, case: &Case, merge: bool) -> Facets {
    let setup = &run.setup;
    let count = |count: Option<u32>, noun| count.map(|count| counted(count as usize, noun));
    [
        (!merge).then(|| file.into()),
        Some(case.collective.to_string()),
        Some(case.datatype.name().into()),
        case.op.map(|op| op.name().into()),
        case.root.map(|root| format!("root {root}")),
        count(setup.ranks, "rank"),
        count(setup.nodes, "node"),
        count(setup.groups.filter(|&groups| groups > 1), "group"),
        setup.device.clone(),
        setup.backend.as_ref().filter(|it| *it != "nccl").map(|it| format!("{it} backend")),
        setup.library_version.clone(),
        (!setup.injected.is_empty()).then(|| format!("injected {}", setup.injected)),
        Some(variant.into()),
        if merge { None } else { setup.first_host.clone() },
    ]
    .map(Option::unwrap_or_default)
}

impl Series {
    /// In the order of the files. Unless `merge` is set, each file and host has its own.
    pub fn gather(runs: &[Run], merge: bool) -> Vec<Self> {
        let folder = shared_folder(runs);
        let mut all = Vec::<Self>::new();
        let mut places = HashMap::new();
        let variants = variant_names(&runs.iter().map(|run| &run.setup).collect_vec());
        for (run, variant) in runs.iter().zip(&variants) {
            let source = Path::new(&run.source);
            let file = source.strip_prefix(&folder).unwrap_or(source).to_string_lossy();
            for records in run.records.chunk_by(|a, b| a.case.sweep() == b.case.sweep()) {
                let facets = facets(&file, run, variant, &records[0].case, merge);
                let place = *places.entry(facets.clone()).or_insert(all.len());
                if place == all.len() {
                    all.push(Self { facets, tally: Tally::default(), warnings: BTreeSet::new() });
                }
                let warnings = [
                    ("wrong data", records.iter().any(|record| record.wrong > Some(0))),
                    ("incomplete", run.end != End::Complete),
                    ("sizes dropped", run.setup.dropped_from.is_some()),
                    ("ranks share a GPU", run.setup.shared_device == Some(true)),
                ];
                all[place].tally.extend(records);
                all[place].warnings.extend(warnings.iter().filter(|it| it.1).map(|it| it.0));
            }
        }
        all
    }

    pub fn collective(&self) -> &str {
        &self.facets[COLLECTIVE]
    }

    /// By rising size, without size 0.
    pub fn points(
        &self,
        placement: Placement,
    ) -> impl Iterator<Item = (Bytes, &CaseStats)> + Clone {
        let rows = self.tally.rows.iter();
        let rows = rows.filter(move |(row, _)| row.placement == placement && row.moves_data());
        rows.map(|(row, stats)| (row.case.size, stats))
    }
}

fn shared_folder(runs: &[Run]) -> PathBuf {
    let mut folders =
        runs.first().into_iter().flat_map(|run| Path::new(&run.source).ancestors().skip(1));
    let holds_all =
        |folder: &&Path| runs.iter().all(|run| Path::new(&run.source).starts_with(folder));
    folders.find(holds_all).map(PathBuf::from).unwrap_or_default()
}

/// The words for a set of series.
pub struct Names {
    /// The collective, if there is only one.
    pub collective: Option<String>,
    /// What else they all have in common.
    pub shared: String,
    /// For each, what sets it apart.
    pub labels: Vec<String>,
}

impl Names {
    pub fn of(all: &[&Series]) -> Self {
        let is_shared = |facet: &usize| all.iter().map(|series| &series.facets[*facet]).all_equal();
        let (mut shared, varying): (Vec<_>, Vec<_>) = (0..=HOST).partition(is_shared);
        let telling = telling_facets(all, varying);
        let is_general =
            |warning: &&str| all.iter().all(|series| series.warnings.contains(warning));
        let labels = all.iter().map(|series| {
            let label = pick(series, &telling).join(", ");
            let label = if label.is_empty() { series.collective().into() } else { label };
            let mut warnings =
                series.warnings.iter().copied().filter(|it| !is_general(it)).collect_vec();
            if !label.contains(&series.facets[INJECTED]) {
                warnings.push("injected");
            }
            if warnings.is_empty() { label } else { format!("{label} ({})", warnings.join(", ")) }
        });
        shared.retain(|facet| ![FILE, COLLECTIVE, VARIANT, HOST].contains(facet));
        let words = all.first().into_iter().flat_map(|first| {
            first.warnings.iter().copied().filter(is_general).chain(pick(first, &shared))
        });
        let collective = all.iter().map(|series| series.collective()).all_equal_value().ok();
        let shared = words.collect_vec().join(", ");
        Self { collective: collective.map(String::from), shared, labels: labels.collect() }
    }
}

/// A facet earns its place in the labels by telling apart lines that those before it do not. The
/// rank count and the like would be noise beside a file name that already says it all.
fn telling_facets(all: &[&Series], varying: Vec<usize>) -> Vec<usize> {
    let distinct = |facets: &[usize]| all.iter().map(|it| pick(it, facets)).unique().count();
    let mut telling = Vec::new();
    for facet in varying {
        let with = [&telling[..], &[facet]].concat();
        if facet == COLLECTIVE || distinct(&with) > distinct(&telling) {
            telling = with;
        }
    }
    if telling.is_empty() {
        let is_merged = all.iter().any(|series| series.facets[FILE].is_empty());
        telling.push(if is_merged { COLLECTIVE } else { FILE });
    }
    telling
}

fn pick<'a>(series: &'a Series, facets: &[usize]) -> Vec<&'a str> {
    facets.iter().map(|&facet| series.facets[facet].as_str()).filter(|it| !it.is_empty()).collect()
}
