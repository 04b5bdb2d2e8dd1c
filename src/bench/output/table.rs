//! The table on standard output. Health checks scrape it, so its words and spaces are nccl-tests'.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use collectives::Collective;
use records::units::Bytes;

use super::numbers::{self, fitted};
use super::{Heading, PlacementResult, Sink, TableRow, Totals, print};
use crate::bench::memory::MemoryUse;
use crate::job::RankInfo;
use crate::measure::Blocking;

pub struct Table {
    heading: Arc<Heading>,
    program: String,
}

impl Table {
    pub fn new(heading: Arc<Heading>) -> Self {
        Self { heading, program: String::new() }
    }

    fn preamble(&self, max: Bytes) -> Result<String> {
        let Heading { config, setup, library, rank_map } = &*self.heading;
        let (sweep, ranks, method) = (&config.sweep, &config.layout, &config.method);
        let mut text = String::new();
        let code = library.nccl_code.map_or(String::new(), |code| format!(" nccl-library={code}"));
        let (version, backend) =
            (env!("CARGO_PKG_VERSION"), setup.backend.as_deref().unwrap_or_default());
        writeln!(
            text,
            "# nccl-tests version 2.19.6-compatible busbw={version} backend={backend}{code} library={}-{}",
            library.name, library.version
        )?;
        writeln!(text, "# Collective test starting: {}", self.program)?;
        let step = if sweep.factor > 1 {
            format!("{}(factor)", sweep.factor)
        } else {
            format!("{}(bytes)", sweep.increment.0)
        };
        writeln!(
            text,
            "# nThread {} nGpus {} minBytes {} maxBytes {} step: {step} warmup iters: {} iters: {} agg iters: {} validation: {} graph: {} unalign: {}",
            ranks.threads,
            ranks.per_thread,
            sweep.min.0,
            sweep.max.0,
            method.warmup,
            method.iterations,
            method.aggregated,
            method.checks,
            method.graph_launches,
            method.unalign
        )?;
        text += match method.blocking {
            Blocking::Never => "",
            Blocking::WaitAndBarrier => {
                "# Blocking Enabled: wait and barrier after each inner iteration (-m) \n"
            }
            Blocking::Wait => {
                "# Blocking Enabled: wait after each inner iteration (-m), no barrier \n"
            }
            Blocking::UntimedBarrier => {
                "# Blocking Enabled: wait and barrier after each outer iteration (-n); time excludes barrier \n"
            }
        };
        if method.per_iteration {
            let skipped = method.skipped_iterations;
            let skips = if skipped > 0 {
                format!("; summary skips first {skipped} iterations")
            } else {
                String::new()
            };
            writeln!(
                text,
                "# Per-Iteration Report: CUDA event timing; i_* uses max over process rows{skips} "
            )?;
        }
        if ranks.parallel_init {
            writeln!(
                text,
                "# Parallel Init Enabled: threads call into NcclInitRank concurrently "
            )?;
        }
        writeln!(text, "# Run id: {}", setup.run_id)?;
        let evidence =
            [("method", &setup.method), ("settings", &setup.settings), ("label", &setup.label)];
        for (name, words) in
            evidence.into_iter().filter_map(|(name, it)| Some((name, it.as_ref()?)))
        {
            // Parsers take a line with ` on ` for a rank's. Ours reads a no-break space as a space.
            text += &format!("# Run {name}: {words}\n").replace(" on ", " on\u{a0}");
        }
        if setup.ranks == Some(1) {
            writeln!(
                text,
                "# One rank: no data crosses a link, so busbw is 0, or measures only a local copy"
            )?;
        }
        if let Some(file) = &library.preloaded {
            writeln!(text, "# Library file: {} (preloaded)", file.display())?;
        }
        if let Some(file) = library.file.as_ref().filter(|_| library.file != library.preloaded) {
            writeln!(text, "# Library file: {}", file.display())?;
        }
        if let Some(file) = &config.output.json {
            writeln!(text, "# Writing JSON output to {}", file.display())?;
        }
        if !setup.injected.is_empty() {
            writeln!(text, "# Injected faults: {}", setup.injected)?;
        }
        if setup.shared_device == Some(true) {
            writeln!(
                text,
                "# Shared device: several ranks use one GPU, so these results do not measure the interconnect"
            )?;
        }
        writeln!(text, "#\n# Using devices")?;
        for RankInfo { rank, group, host, pid, device, .. } in &rank_map.ranks {
            writeln!(
                text,
                "#  Rank {rank:2} Group {group:2} Pid {pid:6} on {host:>10} device {:2} [{}] {}",
                device.index, device.bus, device.model
            )?;
        }
        if max < sweep.max {
            writeln!(text, "#\n# Reducing maxBytes to {} due to memory limitation", max.0)?;
        }
        Ok(text)
    }

    fn header(&self) -> String {
        let config = &self.heading.config;
        let (per_iteration, timestamps) = (config.method.per_iteration, config.output.timestamps);
        let line = |[size, count, datatype, op, root]: [&str; 5],
                    [time, algbw, busbw, wrong]: [&str; 4],
                    iterations: [&str; 4],
                    stamp: &str| {
            let iterations = iterations
                .map(|word| if per_iteration { format!("  {word:>7}") } else { String::new() })
                .concat();
            let half = format!("  {time:>7}  {algbw:>6}  {busbw:>6}  {wrong:>6}{iterations}");
            let stamp = if timestamps { format!("{stamp:>19}") } else { String::new() };
            format!(
                "# {size:>10}  {count:>12}  {datatype:>8}  {op:>6}  {root:>6}{} {stamp}\n",
                half.repeat(config.sweep.placements.len())
            )
        };
        let placements = match (&config.sweep.placements[..], per_iteration) {
            ([only], _) => format!("#{:62}{}", "", only.name().replace('_', "-")),
            (_, true) => format!(
                "#{:65}out-of-place (+ per-iteration){:32}in-place (+ per-iteration)",
                "", ""
            ),
            (_, false) => format!("#{:62}out-of-place{:23}in-place{:10}", "", "", ""),
        };
        let time = if config.output.cpu_time { "cputime" } else { "time" };
        let names = line(
            ["size", "count", "type", "redop", "root"],
            [time, "algbw", "busbw", "#wrong"],
            ["i_min", "i_max", "i_p99", "i_cv%"],
            "timestamp",
        );
        let units = line(
            ["(B)", "(elements)", "", "", ""],
            ["(us)", "(GB/s)", "(GB/s)", ""],
            ["(us)", "(us)", "(us)", "(%)"],
            "%Y-%m-%d %H:%M:%S",
        );
        format!("#\n{placements}\n{names}{units}")
    }

    fn half_row(&self, half: &PlacementResult) -> String {
        let record = &half.record;
        let time = record.cpu_time_us.or(record.time_us).unwrap_or_default();
        let wrong = record.wrong.map_or("  N/A".into(), |wrong| format!("{wrong:6}"));
        let iterations = record
            .iterations
            .iter()
            .flat_map(|all| [all.min_us, all.max_us, all.p99_us, all.cv_pct]);
        let cells =
            [fitted(time, 7), fitted(record.algbw_gb_s, 6), fitted(record.busbw_gb_s, 6), wrong];
        cells
            .into_iter()
            .chain(iterations.map(|value| fitted(value, 7)))
            .map(|cell| format!("  {cell}"))
            .collect()
    }
}

impl Sink for Table {
    fn begin(&mut self, collective: &'static dyn Collective, max: Bytes) -> Result<()> {
        self.program = format!("{}_perf", collective.name());
        print(&(self.preamble(max)? + &self.header()))
    }

    fn row(&mut self, row: &TableRow) -> Result<()> {
        let last = &row.placements.last().expect("a row has a placement").record;
        let (case, halves) = (&last.case, row.placements.iter().map(|half| self.half_row(half)));
        let stamp = last.measured_at.filter(|_| self.heading.config.output.timestamps);
        print(&format!(
            "{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}\n",
            case.size.0,
            case.count,
            case.datatype.name(),
            case.op_name(),
            case.root_or_minus_one(),
            halves.collect::<String>(),
            stamp.map_or(String::new(), |time| format!("  {}", numbers::timestamp(time)))
        ))
    }

    fn conclude(&mut self, totals: &Totals, memory: Option<MemoryUse>) -> Result<()> {
        let word = |is_good| if is_good { "OK" } else { "FAILED" };
        let mut text = String::new();
        writeln!(
            text,
            "# Out of bounds values : {} {}",
            totals.failed_checks,
            word(totals.is_data_right())
        )?;
        let speed = totals
            .is_fast_enough
            .or(self.heading.config.variables.min_busbw.map(|_| true))
            .map_or("", word);
        writeln!(
            text,
            "# Avg bus bandwidth    : {} {speed}",
            numbers::six_digits(totals.average_busbw())
        )?;
        writeln!(text, "#\n# Collective test concluded: {}", self.program)?;
        if let Some([buffers, communicator, operations]) = memory {
            let [total, communicator, buffers, operations] =
                [communicator + buffers + operations, communicator, buffers, operations]
                    .map(numbers::memory);
            writeln!(
                text,
                "# GPU memory usage     : Initialization {communicator} | User-Allocated {buffers} | Collective {operations} | Total  {total}"
            )?;
        }
        print(&text)
    }
}
