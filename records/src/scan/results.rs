//! All that a scan measured. The verdict, live or from a file, follows from this alone.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Deserialize;

use crate::record::{End, Setup};
use crate::text::printable;
use crate::units::rank_list;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitKind {
    /// All the ranks of a host
    Node,
    /// One rank, with its device
    #[default]
    Rank,
}

impl UnitKind {
    pub fn noun(self) -> &'static str {
        if self == Self::Node { "node" } else { "rank" }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unit {
    pub host: String,
    pub ranks: u32,
    /// Only a rank has one.
    pub device: Option<usize>,
}

/// Two units, the lower first; or one unit twice, when it is tested alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pair(pub u32, pub u32);

impl Pair {
    pub fn of(a: u32, b: u32) -> Self {
        Self(a.min(b), a.max(b))
    }

    pub fn is_alone(self) -> bool {
        self.0 == self.1
    }

    pub fn units(self) -> impl Iterator<Item = u32> + Clone {
        [self.0, self.1].into_iter().take(if self.is_alone() { 1 } else { 2 })
    }

    pub fn other(self, unit: u32) -> u32 {
        self.0 + self.1 - unit
    }
}

/// Which hardware a test goes through. A unit can be healthy on one path and faulty on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Path {
    Alone,
    InsideNode,
    AcrossNodes,
}

impl Path {
    pub const ALL: [Self; 3] = [Self::Alone, Self::InsideNode, Self::AcrossNodes];
}

/// Only tests of one class can be expected to be equally fast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PairClass {
    pub path: Path,
    /// The rank counts of the two units, the lower first.
    pub ranks: (u32, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Screen,
    Retest,
    /// A healthy pair that runs beside retests, to show how fast the fleet is at that time.
    Control,
}

/// The tests that run at the same time.
pub type Round = Vec<(Pair, Purpose)>;

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Screen => "screen",
            Self::Retest => "retest",
            Self::Control => "control",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PairMeasurement {
    /// Of the third-fastest iteration of 20. An iteration lasts as long as its slowest rank.
    pub busbw_gb_s: f64,
    pub time_us: f64,
    pub median_us: f64,
    pub wrong: u64,
}

impl PairMeasurement {
    /// Of the median iteration.
    pub fn median_busbw(&self) -> f64 {
        self.busbw_gb_s * self.time_us / self.median_us
    }
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    WrongData,
    Hung,
    Error,
    Slow,
}

impl Fault {
    /// As in a verdict.
    pub fn word(self) -> &'static str {
        match self {
            Self::WrongData => "WRONG",
            Self::Hung => "HUNG",
            Self::Error => "ERROR",
            Self::Slow => "SLOW",
        }
    }

    /// As in a file.
    pub fn name(self) -> &'static str {
        match self {
            Self::WrongData => "wrong_data",
            Self::Hung => "hung",
            Self::Error => "error",
            Self::Slow => "slow",
        }
    }
}

/// Why a test did not finish. Its units take no further part.
#[derive(Clone, Debug, PartialEq)]
pub struct Halt {
    pub fault: Fault,
    /// The unit that the other was waiting for.
    pub late: Option<u32>,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub round: u32,
    pub pair: Pair,
    pub purpose: Purpose,
    pub measured: Option<PairMeasurement>,
    pub halt: Option<Box<Halt>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScanResults {
    /// A scan's file keeps the backend, library, device, injected faults and run id.
    pub setup: Setup,
    pub kind: UnitKind,
    /// What every test runs, such as `all_reduce 256M float sum`.
    pub case: String,
    /// The least busbw of a pair, if the user gave one.
    pub min_busbw: Option<f64>,
    pub units: Vec<Unit>,
    pub tests: Vec<Test>,
    pub end: End,
}

impl ScanResults {
    /// With no tests yet, and so cut off until it is given its end.
    pub fn new(
        setup: Setup,
        kind: UnitKind,
        case: String,
        min_busbw: Option<f64>,
        units: Vec<Unit>,
    ) -> Self {
        Self { setup, kind, case, min_busbw, units, tests: Vec::new(), end: End::CutOff }
    }

    /// What was scanned, for a title.
    pub fn subject(&self) -> String {
        let Setup { library_version, device, injected, .. } = &self.setup;
        let injected = (!injected.is_empty()).then(|| format!("injected {injected}"));
        let parts = [&self.case].into_iter().chain(library_version).chain(device).chain(&injected);
        printable(&parts.format(", ").to_string())
    }

    pub fn unit(&self, unit: u32) -> &Unit {
        &self.units[unit as usize]
    }

    pub fn count(&self) -> u32 {
        self.units.len() as u32
    }

    pub fn rounds(&self) -> u32 {
        self.tests.last().map_or(0, |test| test.round)
    }

    pub fn class(&self, pair: Pair) -> PairClass {
        let (a, b) = (self.unit(pair.0), self.unit(pair.1));
        let path = match (pair.is_alone(), a.host == b.host) {
            (true, _) => Path::Alone,
            (_, true) => Path::InsideNode,
            _ => Path::AcrossNodes,
        };
        PairClass { path, ranks: (a.ranks.min(b.ranks), a.ranks.max(b.ranks)) }
    }

    pub fn units_by_host(&self) -> HashMap<&str, Vec<u32>> {
        (0..self.count()).into_group_map_by(|&unit| self.unit(unit).host.as_str())
    }

    /// Short enough for an axis.
    pub fn label(&self, unit: u32) -> String {
        match self.kind {
            UnitKind::Node => printable(&self.unit(unit).host),
            UnitKind::Rank => unit.to_string(),
        }
    }

    pub fn name(&self, unit: u32) -> String {
        let Unit { host, device, .. } = self.unit(unit);
        let name = format!("{} {}", self.kind.noun(), self.label(unit));
        device.map_or(name.clone(), |device| {
            format!("{name} (host {}, device {device})", printable(host))
        })
    }

    /// Stays short however many there are, and is nothing if there are none.
    pub fn name_all(&self, units: impl Iterator<Item = u32>) -> Option<String> {
        const MOST_NAMED: usize = 8;
        let units = units.sorted().dedup().collect_vec();
        let named = units.iter().take(MOST_NAMED).map(|&unit| self.label(unit)).join(", ");
        Some(match units.len() {
            0 => return None,
            _ if self.kind == UnitKind::Rank => rank_list(units),
            1 => format!("node {named}"),
            2..=MOST_NAMED => format!("nodes {named}"),
            all => format!("nodes {named} and {} more", all - MOST_NAMED),
        })
    }

    pub fn describe(&self, class: PairClass) -> String {
        match (class.path, self.kind, class.ranks) {
            (Path::Alone, _, (ranks, _)) => format!("nodes of {ranks} ranks alone"),
            (Path::InsideNode, ..) => "pairs inside a node".into(),
            (_, UnitKind::Rank, _) | (_, _, (1, 1)) => "pairs across nodes".into(),
            (_, _, (a, b)) => format!("pairs of nodes with {a} and {b} ranks"),
        }
    }
}
