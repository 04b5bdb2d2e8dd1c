//! `-J`: version 3 of nccl-tests' JSON, quirks included. One consumer rejects unknown keys.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::Timestamp;
use records::formats::destination::{cannot_write, create_keeping_old};
use records::gate::live::LiveVerdict;
use records::tuning::tuning_variables;
use serde_json::{Value, json};

use super::iterations::Iterations;
use super::numbers::timestamp;
use super::{Heading, Sink, TableRow};
use crate::job::Selection;
use crate::measure::Blocking;

/// Written as the run goes, so that memory stays flat however long it is.
pub struct Json {
    heading: Arc<Heading>,
    path: PathBuf,
    file: File,
    has_results: bool,
}

/// An object's members without its braces.
fn members(object: &Value) -> String {
    let text = format!("{object:#}");
    text[1..text.len() - 2].into()
}

impl Json {
    pub fn create(path: &Path, heading: Arc<Heading>) -> Result<Self> {
        let mut json = Self {
            path: path.into(),
            file: create_keeping_old(path)?,
            heading,
            has_results: false,
        };
        json.write(&format!("{{{},\n  \"results\": [", members(&json.opening())))?;
        Ok(json)
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.file.write_all(text.as_bytes()).with_context(|| cannot_write(&self.path))
    }

    fn opening(&self) -> Value {
        let Heading { config, setup, library, rank_map } = &*self.heading;
        let (sweep, ranks, method) = (&config.sweep, &config.layout, &config.method);
        // The format has no keys for these, and the environment is free text.
        let own = [
            ("BUSBW_BACKEND", setup.backend.clone().unwrap_or_default()),
            ("BUSBW_LIBRARY", library.to_string()),
            ("BUSBW_RUN_ID", setup.run_id.clone()),
            ("BUSBW_INJECTED", setup.injected.clone()),
            ("BUSBW_METHOD", setup.method.clone().unwrap_or_default()),
            ("BUSBW_SETTINGS", setup.settings.clone().unwrap_or_default()),
            ("BUSBW_LABEL", setup.label.clone().unwrap_or_default()),
            ("BUSBW_DROPPED_FROM", setup.dropped_from.iter().map(|size| size.0).join("")),
        ];
        let own = own
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.into(), value));
        let devices = rank_map.ranks.iter().map(|rank| {
            json!({
                "rank": rank.rank,
                "group": rank.group,
                "pid": rank.pid,
                "hostname": rank.host,
                "device": rank.device.index,
                "device_hex": rank.device.bus,
                "device_info": rank.device.model,
            })
        });
        let (step_key, step) = if sweep.factor > 1 {
            ("step_factor", sweep.factor.into())
        } else {
            ("step_bytes", sweep.increment.0)
        };
        json!({
            "version": 3,
            "start_time": timestamp(Timestamp::now()),
            "args": std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect_vec(),
            "env": tuning_variables(system::environment()).into_iter().chain(own).map(|(name, value)| format!("{name}={value}")).collect_vec(),
            "nccl_version": library.nccl_code.unwrap_or(0),
            "config": {
                "nthreads": ranks.threads,
                "ngpus": ranks.per_thread,
                "minimum_bytes": sweep.min.0,
                "maximum_bytes": sweep.max.0,
                step_key: step,
                "warmup_iters": method.warmup,
                "iterations": method.iterations,
                "aggregated_iterations": method.aggregated,
                "validation": method.checks,
                "graph": method.graph_launches,
                "blocking_collectives": (method.blocking != Blocking::Never).to_string(),
                "per_iter_timing": method.per_iteration.to_string(),
                "per_iter_skip": method.skipped_iterations,
                "parallel_init": ranks.parallel_init.to_string(),
                "devices": devices.collect_vec(),
            },
        })
    }
}

impl Sink for Json {
    fn row(&mut self, row: &TableRow) -> Result<()> {
        let (config, case) = (&self.heading.config, &row.placements[0].record.case);
        let mut result = json!({
            "size": case.size.0,
            "count": case.count,
            "type": case.datatype.name(),
            "redop": case.op_name(),
            "root": format!("{:6}", case.root_or_minus_one()),
        });
        for half in &row.placements {
            let (record, key) = (&half.record, half.record.placement.name());
            let time_key = if record.cpu_time_us.is_some() { "cpu_time" } else { "time" };
            result[key] = json!({
                time_key: record.cpu_time_us.or(record.time_us),
                "alg_bw": record.algbw_gb_s,
                "bus_bw": record.busbw_gb_s,
                "nwrong": record.wrong.map(|wrong| wrong as f64),
            });
            if let Some(iterations) =
                Iterations::new(&half.iterations_of_processes, config.method.skipped_iterations)
            {
                result[format!("{key}_per_iter")] = json!(iterations);
            }
        }
        result["actual_iterations"] = json!(config.method.iterations);
        result["experiment_name"] = json!(if matches!(config.selection, Selection::Binary(_)) {
            ""
        } else {
            &case.collective
        });
        let comma = if std::mem::replace(&mut self.has_results, true) { "," } else { "" };
        self.write(&format!("{comma}\n    {result}"))
    }

    fn end(&mut self, verdict: &LiveVerdict) -> Result<()> {
        let LiveVerdict { totals, failure, .. } = verdict;
        let closing = json!({
            "out_of_bounds": { "count": totals.failed_checks, "okay": totals.is_data_right().to_string() },
            "average_bus_bandwidth": {
                "bandwidth": totals.average_busbw(),
                "okay": totals.is_fast_enough.map_or("unchecked".into(), |okay| okay.to_string()),
            },
            "errors": [failure.as_ref().map_or(String::new(), |failure| format!("{}: {}", failure.kind(), failure.headline()))],
            "end_time": timestamp(Timestamp::now()),
        });
        self.write(&format!("\n  ],{}\n}}\n", members(&closing)))
    }
}
