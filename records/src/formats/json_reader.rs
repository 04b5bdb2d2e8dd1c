//! The `-J` files of nccl-tests and of busbw. Keys that no record needs are skipped unstored.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use itertools::{Itertools, izip};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::devices::{self, Device};
use super::ending::Ending;
use super::{ReadContext, field};
use crate::plan::PlannedSizes;
use crate::record::{Case, IterationStats, Placement, Record, Run, Setup};
use crate::setup::assignments;
use crate::tuning;
use crate::units::Bytes;

const NEWEST_VERSION: u32 = 4;

pub fn is_json(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix('{').map(str::trim_start);
    inside.is_some_and(|inside| inside.is_empty() || inside.starts_with(['"', '}']))
}

/// Files may be joined.
pub fn read(text: &str, context: &mut ReadContext) -> Result<Vec<Run>> {
    let runs = serde_json::Deserializer::from_str(text).into_iter::<JsonRun>();
    runs.map(|run| Ok(run.map_err(with_remedy)?.into_run(context))).collect()
}

fn with_remedy(error: serde_json::Error) -> anyhow::Error {
    if error.is_eof() {
        anyhow!("the JSON is cut off at line {}; the run's log or CSV has its rows", error.line())
    } else {
        anyhow!("cannot read it as a -J file: {error}")
    }
}

/// nccl-tests closes the file wherever it fails, so all but the start may be missing.
#[derive(Deserialize)]
struct JsonRun {
    #[serde(rename = "version")]
    _version: Version,
    start_time: Option<String>,
    end_time: Option<String>,
    args: Vec<String>,
    #[serde(default)]
    env: Vec<String>,
    nccl_version: Option<u32>,
    config: Option<Config>,
    #[serde(default)]
    results: Vec<JsonRow>,
    out_of_bounds: Option<OutOfBounds>,
    average_bus_bandwidth: Option<Average>,
    errors: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(try_from = "u32")]
struct Version;

impl TryFrom<u32> for Version {
    type Error = anyhow::Error;

    fn try_from(version: u32) -> Result<Self> {
        ensure!(version <= NEWEST_VERSION, "this busbw is too old for the version {version}");
        Ok(Self)
    }
}

#[derive(Deserialize)]
struct Config {
    nthreads: u32,
    ngpus: u32,
    minimum_bytes: Option<u64>,
    maximum_bytes: Option<u64>,
    step_factor: Option<u32>,
    step_bytes: Option<u64>,
    iterations: Option<u32>,
    aggregated_iterations: Option<u32>,
    graph: Option<u32>,
    #[serde(default)]
    blocking_collectives: Value,
    #[serde(default)]
    per_iter_timing: Value,
    #[serde(default)]
    devices: Vec<ListedDevice>,
}

#[derive(Deserialize)]
struct ListedDevice {
    rank: u32,
    #[serde(default)]
    group: u32,
    hostname: String,
    device_hex: String,
    device_info: String,
}

#[derive(Deserialize)]
struct OutOfBounds {
    count: u64,
    #[serde(default)]
    okay: Value,
}

#[derive(Deserialize)]
struct Average {
    #[serde(default)]
    okay: Value,
}

/// nccl-tests writes its truth values as strings.
fn is_false(okay: &Value) -> bool {
    okay == "false" || okay == false
}

impl JsonRun {
    fn into_run(self, context: &mut ReadContext) -> Run {
        let mut setup = self.setup();
        let plan = self.config.as_ref().and_then(Config::planned_sizes);
        let mut ending = self.ending();
        // Under --out_of_place, busbw measures one placement in every row.
        ending.is_whole &= self.is_ours() || self.results.iter().all(|row| row.has_in_place);
        let mut records = Vec::new();
        for (name, rows) in &self.results.into_iter().chunk_by(|row| row.experiment.clone()) {
            let start = records.len();
            records.extend(rows.flat_map(|row| row.records));
            let program = name.as_deref().or(self.args.first().map(String::as_str));
            context.name_collective(program, &mut records[start..]);
        }
        // The file has no time for each row, so its two times go to the rows nearest to them.
        if let Some(last) = records.last_mut() {
            last.measured_at = timestamp(self.end_time.as_deref(), context);
        }
        if let Some(first) = records.first_mut() {
            first.measured_at = timestamp(self.start_time.as_deref(), context);
        }
        let end = ending.end(&records);
        if let Some(plan) = plan {
            // The file does not say that sizes were dropped, but a whole run that lacks them shows it.
            let largest =
                records.iter().filter_map(|it| it.case.largest_request(setup.ranks)).max();
            let reached = largest.filter(|_| ending.is_whole && ending.stopped.is_none());
            setup.dropped_from = setup.dropped_from.or(reached.and_then(|it| plan.first_above(it)));
            let max = setup.dropped_from.map_or(plan.max, |size| Bytes(size.0.saturating_sub(1)));
            for sweep in records.chunk_by_mut(|a, b| a.case.sweep() == b.case.sweep()) {
                PlannedSizes { max, ..plan }.assign(sweep, setup.ranks);
            }
        }
        context.run(setup, records, end)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = self.env.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
        value.map(String::from)
    }

    /// nccl-tests saves a stray `BUSBW_BACKEND` of the user's too, but nobody sets the id.
    fn is_ours(&self) -> bool {
        self.variable("BUSBW_RUN_ID").is_some()
    }

    fn setup(&self) -> Setup {
        let own = |name| if self.is_ours() { self.variable(name) } else { None };
        let listed = self.config.as_ref().map(Config::setup).unwrap_or_default();
        let uses_gpus =
            own("BUSBW_BACKEND").is_none_or(|backend| backend == "nccl" || backend == "rccl");
        let backend = devices::backend_of(&listed);
        let variables = self.env.iter().filter_map(|entry| entry.split_once('='));
        let variables = variables.map(|(name, value)| (name.into(), value.into()));
        let from_variables =
            || tuning::settings(own("BUSBW_BACKEND").as_deref().unwrap_or(backend), variables);
        Setup {
            shared_device: if uses_gpus { listed.shared_device } else { Some(false) },
            run_id: own("BUSBW_RUN_ID").unwrap_or_default(),
            backend: own("BUSBW_BACKEND").or(Some(backend.into())),
            library_version: own("BUSBW_LIBRARY")
                .or(self.nccl_version.and_then(|code| field::library_version(backend, code))),
            injected: own("BUSBW_INJECTED").unwrap_or_default(),
            method: own("BUSBW_METHOD").or(self.config.as_ref().map(Config::method)),
            settings: own("BUSBW_SETTINGS").or_else(|| (!self.env.is_empty()).then(from_variables)),
            label: own("BUSBW_LABEL"),
            dropped_from: own("BUSBW_DROPPED_FROM").and_then(|size| size.parse().ok()),
            ..listed
        }
    }

    fn ending(&self) -> Ending {
        let mut ending = Ending {
            is_whole: self.out_of_bounds.is_some() && self.errors.is_some(),
            reports_wrong_data: self
                .out_of_bounds
                .as_ref()
                .is_some_and(|wrong| wrong.count > 0 || is_false(&wrong.okay)),
            is_below_min_bw: self
                .average_bus_bandwidth
                .as_ref()
                .is_some_and(|it| is_false(&it.okay)),
            ..Ending::default()
        };
        for error in self.errors.iter().flatten().filter(|error| !error.is_empty()) {
            // nccl-tests puts NCCL's last warning here, even after a good run.
            ending.reports_failure |= !ending.note_reason(error) && self.is_ours();
        }
        ending
    }
}

/// No verdict rests on a date, so one in another form is left out.
fn timestamp(text: Option<&str>, context: &mut ReadContext) -> Option<Timestamp> {
    let text = text?;
    let local = || text.split_once([' ', 'T']).and_then(|(day, time)| field::local_time(day, time));
    let time = text.parse().ok().or_else(local);
    if time.is_none() {
        let text = field::quoted(text);
        context.warn(format!("left out the time {text}, which is not like 2027-01-31 09:00:00"));
    }
    time
}

impl Config {
    fn planned_sizes(&self) -> Option<PlannedSizes> {
        Some(PlannedSizes {
            min: Bytes(self.minimum_bytes?),
            max: Bytes(self.maximum_bytes?),
            increment: Bytes(self.step_bytes.unwrap_or(0)),
            factor: self.step_factor.unwrap_or(1),
        })
    }

    /// The file says whether operations blocked, but not how.
    fn method(&self) -> String {
        let is_true = |value: &Value| value == "true" || value == true;
        let counts = [
            ("t", Some(self.nthreads)),
            ("g", Some(self.ngpus)),
            ("n", self.iterations),
            ("m", self.aggregated_iterations),
            ("z", is_false(&self.blocking_collectives).then_some(0)),
            ("G", self.graph),
            ("I", Some(is_true(&self.per_iter_timing).into())),
        ];
        let counts =
            counts.into_iter().filter_map(|(flag, count)| Some((flag, count?.to_string())));
        let blocking = is_true(&self.blocking_collectives).then(|| ("z", "on".into()));
        assignments(counts.chain(blocking))
    }

    fn setup(&self) -> Setup {
        let devices = self.devices.iter().map(|listed| Device {
            rank: listed.rank,
            group: listed.group,
            host: &listed.hostname,
            index: "",
            bus: &listed.device_hex,
            model: &listed.device_info,
        });
        // nccl-tests lists only the first device of each process.
        let lists_all = self.devices.get(1).is_some_and(|second| second.rank == 1);
        let stride = if lists_all { 1 } else { self.nthreads.saturating_mul(self.ngpus) };
        devices::setup_of(&devices.collect_vec(), stride)
    }
}

/// Checked while it is parsed, so that an error has its line.
#[derive(Deserialize)]
#[serde(try_from = "RawRow")]
struct JsonRow {
    records: Vec<Record>,
    has_in_place: bool,
    experiment: Option<String>,
}

#[derive(Deserialize)]
struct RawRow {
    size: u64,
    count: u64,
    r#type: String,
    redop: String,
    root: String,
    out_of_place: Option<JsonPlacement>,
    in_place: Option<JsonPlacement>,
    /// No verdict rests on these, so ones that are not plain numbers are left out.
    #[serde(default)]
    out_of_place_per_iter: Value,
    #[serde(default)]
    in_place_per_iter: Value,
    experiment_name: Option<String>,
}

#[derive(Deserialize)]
struct JsonPlacement {
    time: Option<Number>,
    cpu_time: Option<Number>,
    alg_bw: Number,
    bus_bw: Number,
    /// `null` means unchecked, but a missing key is a mistake.
    #[serde(deserialize_with = "Option::deserialize")]
    nwrong: Option<Number>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or \"nan\"")]
enum Number {
    Plain(f64),
    Text(String),
}

impl Number {
    fn read<T>(&self, key: &str, check: impl Fn(f64) -> Option<T>) -> Result<T> {
        let value = match self {
            Self::Plain(value) => *value,
            Self::Text(text) => {
                text.parse().map_err(|_| anyhow!("{key} is {}", field::quoted(text)))?
            }
        };
        check(value).ok_or_else(|| anyhow!("{key} is {value} in the result that ends"))
    }
}

impl TryFrom<RawRow> for JsonRow {
    type Error = anyhow::Error;

    fn try_from(raw: RawRow) -> Result<Self> {
        let case = Case {
            collective: Arc::default(),
            datatype: field::datatype(&raw.r#type)?,
            op: field::op(&raw.redop)?,
            root: field::root(raw.root.trim())?,
            size: Bytes(raw.size),
            count: raw.count,
        };
        let halves = [&raw.out_of_place, &raw.in_place];
        let iterations = [&raw.out_of_place_per_iter, &raw.in_place_per_iter];
        let records =
            izip!(Placement::BOTH, halves, iterations).filter_map(|(placement, half, stats)| {
                let iterations =
                    if stats.is_null() { None } else { IterationStats::deserialize(stats).ok() };
                Some(half.as_ref()?.record(&case, placement).map(|it| Record { iterations, ..it }))
            });
        Ok(Self {
            records: records.try_collect()?,
            has_in_place: raw.in_place.is_some(),
            experiment: raw.experiment_name.filter(|name| collectives::by_name(name).is_some()),
        })
    }
}

impl JsonPlacement {
    fn record(&self, case: &Case, placement: Placement) -> Result<Record> {
        ensure!(self.time.is_some() || self.cpu_time.is_some(), "a result has no time");
        let time = |key, time: &Option<Number>| {
            let check = |value| field::is_time_or_rate(value).then_some(value);
            time.as_ref().map(|time| time.read(key, check)).transpose()
        };
        let wrong = |count: &Number| count.read("nwrong", field::wrong_count);
        let rate = |value| field::rate(value, case.size);
        Ok(Record {
            time_us: time("time", &self.time)?,
            cpu_time_us: time("cpu_time", &self.cpu_time)?,
            algbw_gb_s: self.alg_bw.read("alg_bw", rate)?,
            busbw_gb_s: self.bus_bw.read("bus_bw", rate)?,
            wrong: self.nwrong.as_ref().map(wrong).transpose()?,
            ..Record::new(case.clone(), placement)
        })
    }
}
