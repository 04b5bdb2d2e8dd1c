//! What a table's preamble says of its plan and its method.

use crate::plan::PlannedSizes;
use crate::setup::assignments;
use crate::units::Bytes;

#[derive(Default)]
pub struct Parameters<'a> {
    /// The `nThread` line.
    pub line: &'a str,
    /// The `Blocking Enabled` line.
    pub blocking: Option<&'a str>,
    pub times_iterations: bool,
    /// From the `Reducing maxBytes` line.
    pub reduced_to: Option<Bytes>,
    /// Only busbw prints these three.
    pub method: Option<&'a str>,
    pub settings: Option<&'a str>,
    pub label: Option<&'a str>,
}

impl Parameters<'_> {
    /// The word after `key`.
    fn value(&self, key: &str) -> Option<&str> {
        self.line.split_once(key)?.1.split_whitespace().next()
    }

    pub fn method(&self) -> Option<String> {
        if self.method.is_some() || self.line.is_empty() {
            return self.method.map(String::from);
        }
        let without_others = self.line.replace("warmup iters:", "").replace("agg iters:", "");
        let iterations =
            without_others.split_once("iters:").and_then(|it| it.1.split_whitespace().next());
        let blocking = match self.blocking {
            None => "0",
            Some(line) if line.contains("no barrier") => "2",
            Some(line) if line.contains("excludes barrier") => "3",
            Some(_) => "1",
        };
        let flags = [
            ("t", self.value("nThread ")),
            ("g", self.value("nGpus ")),
            ("n", iterations),
            ("m", self.value("agg iters:")),
            ("z", Some(blocking)),
            ("G", self.value("graph:")),
            ("I", Some(if self.times_iterations { "1" } else { "0" })),
            ("u", self.value("unalign:")),
        ];
        Some(assignments(flags.into_iter().filter_map(|(flag, value)| Some((flag, value?)))))
    }

    fn planned_sizes(&self) -> Option<PlannedSizes> {
        let size = |key| self.value(key)?.parse().ok().map(Bytes);
        let (step, unit) = self.value("step:")?.split_once('(')?;
        let is_factor = unit.starts_with("factor");
        Some(PlannedSizes {
            min: size("minBytes ")?,
            max: size("maxBytes ")?,
            increment: Bytes(step.parse().ok()?),
            factor: if is_factor { step.parse().ok()? } else { 1 },
        })
    }

    /// Those that memory could hold.
    pub fn sizes(&self) -> Option<PlannedSizes> {
        let plan = self.planned_sizes()?;
        Some(PlannedSizes { max: self.reduced_to.unwrap_or(plan.max), ..plan })
    }

    pub fn dropped_from(&self) -> Option<Bytes> {
        let limit = self.reduced_to?;
        match self.planned_sizes() {
            Some(plan) => plan.first_above(limit),
            None => Some(Bytes(limit.0.saturating_add(1))),
        }
    }
}
