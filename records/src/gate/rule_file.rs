//! The TOML file of `--gate`.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use toml::{Spanned, Value};
use verifiable::{DataType, Op};

use super::quantity::Limit;
use super::rule::{Origin, Rule, Scope};
use crate::formats;
use crate::record::Placement;

pub struct RuleFile {
    pub rules: Vec<Rule>,
    pub require_checked_data: bool,
}

/// A misspelt key would widen a rule or drop its limit, so none is passed over.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    require_checked_data: bool,
    #[serde(default)]
    rule: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    min_busbw: Option<Value>,
    max_latency: Option<Value>,
    size: Option<Value>,
    collective: Option<String>,
    r#type: Option<String>,
    op: Option<String>,
    placement: Option<String>,
    ranks: Option<NonZeroU32>,
    nodes: Option<NonZeroU32>,
    device: Option<String>,
    #[serde(default)]
    optional: bool,
}

impl RuleFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = formats::read_text(path)?;
        Self::parse(&text).with_context(|| format!("--gate {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let document: Document = toml::from_str(text)?;
        ensure!(!document.rule.is_empty(), "it has no rules; start each with a line `[[rule]]`");
        let rules = document.rule.iter().map(|entry| {
            entry.get_ref().rules().with_context(|| {
                let line = text[..entry.span().start].matches('\n').count() + 1;
                format!("the rule at line {line}")
            })
        });
        let rules = rules.flatten_ok().try_collect()?;
        Ok(Self { rules, require_checked_data: document.require_checked_data })
    }
}

impl Entry {
    fn rules(&self) -> Result<Vec<Rule>> {
        let limits = [
            quantity("min_busbw", &self.min_busbw, Limit::min_busbw)?,
            quantity("max_latency", &self.max_latency, Limit::max_latency)?,
        ];
        ensure!(limits != [None, None], "it has no limit; add min_busbw or max_latency");
        let sizes = quantity("size", &self.size, str::parse)?;
        let scope = self.scope()?;
        let rule = |limit| Rule {
            limit,
            sizes,
            scope: scope.clone(),
            optional: self.optional,
            origin: Origin::File,
        };
        Ok(limits.into_iter().flatten().map(rule).collect())
    }

    fn scope(&self) -> Result<Scope> {
        let is_named = |device: &String| device.contains(char::is_alphanumeric);
        ensure!(self.device.iter().all(is_named), "device is empty; name a model, such as H100");
        let collectives = collectives::ALL.iter().map(|collective| collective.name());
        let collective = |name: &str| Some(collectives::by_name(name)?.name());
        let placement = |name: &str| {
            Placement::BOTH.into_iter().find(|known| known.name() == name.replace(['-', ' '], "_"))
        };
        let types = DataType::ALL.map(DataType::name);
        let placements = Placement::BOTH.map(Placement::name);
        Ok(Scope {
            collective: named("collective", &self.collective, collective, collectives)?,
            datatype: named("type", &self.r#type, DataType::from_name, types)?,
            op: named("op", &self.op, Op::from_name, Op::ALL.map(Op::name))?,
            placement: named("placement", &self.placement, placement, placements)?,
            ranks: self.ranks.map(NonZeroU32::get),
            nodes: self.nodes.map(NonZeroU32::get),
            device: self.device.clone(),
        })
    }
}

/// A bare number, or one in quotes with its unit.
fn quantity<T>(
    key: &str,
    value: &Option<Value>,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let text = match value {
        None => return Ok(None),
        Some(Value::String(text)) => text.clone(),
        Some(Value::Integer(number)) => number.to_string(),
        Some(Value::Float(number)) => number.to_string(),
        Some(other) => bail!("{key} takes one number or string, and no {}", other.type_str()),
    };
    read(&text).map(Some).map_err(|error| anyhow!("{key}: {error}"))
}

fn named<T>(
    key: &str,
    name: &Option<String>,
    find: impl Fn(&str) -> Option<T>,
    known: impl IntoIterator<Item = &'static str>,
) -> Result<Option<T>> {
    let Some(name) = name else { return Ok(None) };
    (find(&name.trim().to_lowercase()).map(Some))
        .with_context(|| format!("{key} `{name}` is none of {}", known.into_iter().join(", ")))
}
