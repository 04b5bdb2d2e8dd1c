//! What a run was measured on and how, and so which runs may be compared or taken as repeats.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use itertools::Itertools;

use crate::text::counted;
use crate::tuning::HIDDEN;
use crate::units::Bytes;

/// An old file may leave any of it unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Setup {
    /// Tells this run from others in the same file.
    pub run_id: String,
    pub backend: Option<String>,
    /// The ranks of one communicator; of the smallest, if they differ.
    pub ranks: Option<u32>,
    /// How many communicators ran side by side.
    pub groups: Option<u32>,
    pub nodes: Option<u32>,
    /// The GPU model, or several joined by ` + `.
    pub device: Option<String>,
    /// Such as `NCCL 2.28.3`.
    pub library_version: Option<String>,
    /// Whether several ranks took turns on one GPU, and so measured no interconnect.
    pub shared_device: Option<bool>,
    /// The `--inject` values, joined by spaces; empty if no fault was injected.
    pub injected: String,
    /// The host of rank 0.
    pub first_host: Option<String>,
    /// In order of rank, joined by spaces.
    pub hosts: Option<String>,
    /// The [`assignments`] of the flags that change what a time means. One that is absent is unknown.
    pub method: Option<String>,
    /// The [`assignments`] of the tuning variables. One that is absent was not set.
    pub settings: Option<String>,
    pub label: Option<String>,
    /// The smallest planned size that was left out for lack of memory.
    pub dropped_from: Option<Bytes>,
}

/// `NAME=value` words, or `none`. A space in a value is written `%20`.
pub fn assignments(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let word = |(name, value)| format!("{name}={value}").replace(char::is_whitespace, "%20");
    let words = pairs.into_iter().map(word).join(" ");
    if words.is_empty() { "none".into() } else { words }
}

fn parse_assignments(words: &Option<String>) -> BTreeMap<&str, &str> {
    words.iter().flat_map(|it| it.split(' ')).filter_map(|word| word.split_once('=')).collect()
}

/// How much it matters when two runs differ in a fact. The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Their times do not mean the same.
    Incomparable,
    /// It is what people compare, so the runs are no repeats of each other.
    Variant,
    /// They may still be repeats.
    Incidental,
}

struct Fact {
    weight: Weight,
    name: String,
    value: String,
    /// The fact by itself, such as `8 ranks`.
    words: String,
}

impl Fact {
    /// A JSON file says of `-z` only that it was `on`.
    fn agrees_with(&self, other: &Self) -> bool {
        let values = [&*self.value, &*other.value];
        let may_be_same = self.name == "-z" && values.contains(&"on") && !values.contains(&"0");
        self.value == other.value || may_be_same
    }
}

pub struct Difference {
    pub weight: Weight,
    /// Such as `-m was 1 and is 16`.
    pub sentence: String,
}

impl Setup {
    /// Those that it states. `variables` are the settings of interest, set or not.
    fn facts(&self, variables: &BTreeSet<&str>) -> Vec<Fact> {
        use Weight::*;
        let mut facts = Vec::new();
        let mut add = |weight, name: &str, value: &dyn Display, words: String| {
            facts.push(Fact { weight, name: name.into(), value: value.to_string(), words });
        };
        for (count, noun) in [(self.ranks, "rank"), (self.nodes, "node"), (self.groups, "group")] {
            if let Some(count) = count {
                let name = format!("the {noun} count");
                add(Incomparable, &name, &count, counted(count as usize, noun));
            }
        }
        if let Some(backend) = &self.backend {
            add(Incomparable, "the backend", backend, format!("{backend} backend"));
        }
        if let Some(is_shared) = self.shared_device {
            let use_of_gpus = if is_shared { "shared" } else { "exclusive" };
            add(Incomparable, "the use of GPUs", &use_of_gpus, format!("{use_of_gpus} GPUs"));
        }
        for (key, value) in parse_assignments(&self.method) {
            let flag = if key.len() == 1 { format!("-{key}") } else { key.into() };
            add(Incomparable, &flag, &value, format!("{flag} {value}"));
        }
        for (name, text) in [("the device", &self.device), ("the library", &self.library_version)] {
            if let Some(text) = text {
                add(Variant, name, text, text.clone());
            }
        }
        if self.settings.is_some() {
            let settings = parse_assignments(&self.settings);
            for name in variables {
                match settings.get(name) {
                    Some(value) => add(Variant, name, value, format!("{name}={value}")),
                    None => add(Variant, name, &"unset", format!("no {name}")),
                }
            }
        }
        let label = self.label.as_deref().unwrap_or("unlabelled");
        add(Variant, "the label", &label, label.into());
        if let Some(hosts) = &self.hosts {
            add(Incidental, "the set of hosts", &abridged(hosts), String::new());
        }
        facts
    }

    /// All that runs must agree in to be repeats, whether they state it or not.
    pub(crate) fn kind(&self) -> impl Eq + std::hash::Hash {
        let Self { ranks, nodes, groups, backend, shared_device, method, .. } = self;
        let comparable = (ranks, nodes, groups, backend, shared_device, method);
        (comparable, &self.device, &self.library_version, &self.settings, &self.label)
    }

    pub(crate) fn has_in_method(&self, key: &str, test: impl FnOnce(&str) -> bool) -> bool {
        parse_assignments(&self.method).get(key).is_some_and(|value| test(value))
    }

    /// In the facts that both state. The gravest first.
    pub fn differences_from(&self, old: &Self) -> Vec<Difference> {
        let variables = variables_of(&[old, self]);
        let old_facts = old.facts(&variables);
        let differences = self.facts(&variables).into_iter().filter_map(|new| {
            let old = old_facts.iter().find(|old| old.name == new.name)?;
            if [&old.value, &new.value] == [HIDDEN; 2] {
                let sentence = format!("{} may differ, since its value is not recorded", new.name);
                return Some(Difference { weight: Weight::Incidental, sentence });
            }
            let sentence = format!("{} was {} and is {}", new.name, old.value, new.value);
            (!old.agrees_with(&new)).then_some(Difference { weight: new.weight, sentence })
        });
        differences.sorted_by_key(|difference| difference.weight).collect()
    }
}

fn variables_of<'a>(setups: &[&'a Setup]) -> BTreeSet<&'a str> {
    setups.iter().flat_map(|setup| parse_assignments(&setup.settings).into_keys()).collect()
}

/// A long list keeps its start, and a digest that still tells it from another.
fn abridged(hosts: &str) -> String {
    const MOST_NAMED: usize = 4;
    let hosts = hosts.split(' ').sorted().collect_vec();
    if hosts.len() <= MOST_NAMED {
        return hosts.join(" ");
    }
    let digest = std::hash::BuildHasher::hash_one(&fnv::FnvBuildHasher::default(), &hosts) as u16;
    let (named, rest) = hosts.split_at(MOST_NAMED);
    format!("{} and {} more (set {digest:04x})", named.join(" "), rest.len())
}

/// For each set-up, the words that set it apart from the others.
pub fn variant_names(setups: &[&Setup]) -> Vec<String> {
    let variables = variables_of(setups);
    let all = setups.iter().map(|setup| setup.facts(&variables)).collect_vec();
    let values = all.iter().flatten().map(|fact| (&fact.name, &fact.value)).into_group_map();
    let varying: BTreeSet<_> = values
        .into_iter()
        .filter(|(_, values)| !values.iter().all_equal())
        .map(|it| it.0)
        .collect();
    let is_telling =
        |fact: &&Fact| fact.weight < Weight::Incidental && varying.contains(&fact.name);
    let some_have_method = setups.iter().any(|setup| setup.method.is_some());
    let name = |(setup, facts): (&&Setup, &Vec<Fact>)| {
        let unknown = (some_have_method && setup.method.is_none()).then_some("method not recorded");
        facts.iter().filter(is_telling).map(|fact| &*fact.words).chain(unknown).join(", ")
    };
    setups.iter().zip(&all).map(name).collect()
}
