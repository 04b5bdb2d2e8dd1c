//! From flags and variables to a job's configuration.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use backend::{CommOptions, GpuSpec, Implementation};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command};
use collectives::Placement;
use control::watchdog::Timeouts;
use itertools::Itertools;
use records::gate::Rule;
use verifiable::DataType;

use super::{Options, values};
use crate::job::evidence::traffic_in_words;
use crate::job::{
    Config, ConfigFingerprint, OutputConfig, RankLayout, Selection, Sweep, Variables,
};
use crate::measure::Method;

/// The flags that change how one case runs.
const FOR_A_CASE: &str = "--backend -t -g -p -n -m -w -c -z -G -I -u -y -R -x -D -V -H --memory_type \
    --cumask --delay_inout_place --out_of_place";
/// With those, the flags that must be the same in every process.
const FOR_THE_JOB: &str = "-b -e -i -f -d -o -r -N --duration -a -M --per-rank --share-device -T \
    --setup-timeout --seed --inject";

/// Only rank 0 judges, so a gate that only another process has would be lost.
const GATES: &str = "--min-busbw --max-latency --baseline --tolerance --gate";

/// A benchmark's flags as the user wrote them, each known by its letter if it has one.
pub struct Given<'a>(pub &'a ArgMatches);

impl Given<'_> {
    pub fn flags() -> &'static Command {
        static FLAGS: LazyLock<Command> = LazyLock::new(|| Options::augment_args(Command::new("")));
        &FLAGS
    }

    pub fn name(flag: &Arg) -> String {
        let long = || format!("--{}", flag.get_long().unwrap_or_default());
        flag.get_short().map_or_else(long, |letter| format!("-{letter}"))
    }

    fn flag(name: &str) -> &'static Arg {
        Self::flags().get_arguments().find(|flag| Self::name(flag) == name).expect("it is a flag")
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.value_source(Self::flag(name).get_id().as_str()) == Some(ValueSource::CommandLine)
    }

    /// Its default, if it was not given.
    pub fn values(&self, name: &str) -> Vec<String> {
        let raw = self.0.get_raw(Self::flag(name).get_id().as_str()).into_iter().flatten();
        raw.map(|value| value.to_string_lossy().into()).collect()
    }

    /// Its value, unless that is the default.
    pub fn changed(&self, name: &str) -> Option<String> {
        let value = self.values(name).join(",");
        let default = Self::flag(name).get_default_values().first();
        (self.has(name) && default.is_none_or(|default| *default != *value)).then_some(value)
    }

    fn flags_for_a_case(&self) -> Vec<String> {
        let names = FOR_A_CASE.split_whitespace().chain(["--nccl-lib"]);
        let changed = names.filter_map(|name| Some([name.into(), self.changed(name)?]));
        let switches = ["--share-device", "--local"].into_iter().filter(|name| self.has(name));
        changed.flatten().chain(switches.map(String::from)).collect()
    }

    fn fingerprint(&self, selection: &Selection, variables: &Variables) -> ConfigFingerprint {
        let mut fingerprint = ConfigFingerprint::default();
        fingerprint
            .add("the collective", selection.collectives().iter().map(|it| it.name()).join(" "));
        for name in FOR_A_CASE.split_whitespace().chain(FOR_THE_JOB.split_whitespace()) {
            let values = self.values(name);
            fingerprint
                .add(name, if values.is_empty() { "unset".into() } else { values.join(",") });
        }
        fingerprint.add("NCCL_TESTS_SPLIT", format!("{:?}", variables.split));
        fingerprint.add("alltoallv's traffic", traffic_in_words(&variables.traffic));
        for name in GATES.split_whitespace() {
            fingerprint.add_for_root(name, self.has(name).then(|| self.values(name).join(" ")));
        }
        fingerprint.add_for_root("NCCL_TESTS_MIN_BW", variables.min_busbw.map(|it| it.to_string()));
        fingerprint
    }
}

impl Options {
    pub fn into_config(self, selection: Selection, given: &Given) -> Result<Config> {
        let variables = Variables::read(selection.collectives().iter().any(|it| it.has_traffic()))?;
        self.refuse_conflicts(&selection, &variables, given)?;
        let (comm, timeouts) = (self.comm_options(&selection), self.timeouts());
        let Self { sweep, ranks, method, gpu, health, output, gate, rccl } = self;
        let mut gate = gate.spec();
        gate.rules.extend(variables.min_busbw.filter(|&it| it > 0.0).map(Rule::of_min_bw_variable));
        let config = Config {
            fingerprint: given.fingerprint(&selection, &variables),
            flags_for_a_case: given.flags_for_a_case(),
            sweep: Sweep {
                min: sweep.min,
                max: sweep.max,
                increment: sweep.increment,
                factor: sweep.factor,
                datatype: sweep.datatype,
                op: sweep.op,
                root: sweep.root,
                placements: match rccl.out_of_place {
                    None => Placement::BOTH.into(),
                    Some(true) => vec![Placement::OutOfPlace],
                    Some(false) => vec![Placement::InPlace],
                },
                rest: Duration::from_micros(rccl.rest_micros.into()),
                cycles: sweep.cycles,
                duration: sweep.duration,
            },
            layout: RankLayout {
                threads: ranks.threads,
                per_thread: ranks.per_thread,
                parallel_init: ranks.parallel_init,
                share_device: ranks.share_device,
                is_local: ranks.local,
                has_one_communicator: !variables.is_split(),
            },
            backend: ranks.backend,
            gpu: ranks.backend.vendor().map(|vendor| GpuSpec {
                vendor,
                library: ranks.nccl_lib,
                memory_type: rccl.memory_type,
                null_stream: gpu.null_stream,
                compute_units: rccl.compute_units,
            }),
            method: Method {
                iterations: method.iterations,
                aggregated: method.aggregated,
                warmup: method.warmup,
                checks: method.checks,
                average: method.average,
                blocking: method.blocking,
                graph_launches: method.graph_launches,
                per_iteration: method.per_iteration,
                skipped_iterations: method.skipped_iterations,
                unalign: method.unalign,
                per_rank: method.per_rank,
            },
            output: OutputConfig {
                csv: output.csv,
                json: output.json,
                exclude_file: None,
                label: output.label,
                cpu_time: output.cpu_time,
                timestamps: output.timestamps,
                memory: gpu.memory_report,
            },
            seed: health.seed,
            injections: health.inject,
            gate,
            comm,
            timeouts,
            selection,
            variables,
        };
        config.check_rank_total(1).map(|_| config)
    }

    fn timeouts(&self) -> Timeouts {
        let usual = values::timeout(values::DEFAULT_TIMEOUT).expect("it is a time");
        let operation = self.health.timeout;
        Timeouts { operation, setup: self.health.setup_timeout.unwrap_or(operation.max(usual)) }
    }

    fn comm_options(&self, selection: &Selection) -> CommOptions {
        let gpu = &self.gpu;
        let implementation = match (gpu.device_kernel, gpu.rma_contexts) {
            (0, 0) => Implementation::Library,
            (0, contexts) => Implementation::HostRma { contexts },
            (kernel, _) => Implementation::PeerKernels {
                is_vectorised: kernel == 2,
                blocks: gpu.kernel_blocks,
                datatypes: self.sweep.datatype.among(DataType::ALL),
            },
        };
        let mut peer_limits =
            selection.collectives().iter().map(|collective| collective.peer_limit());
        CommOptions {
            registration: gpu.registration,
            implementation,
            cta_policy: gpu.cta_policy,
            peer_limit: peer_limits.all_equal_value().unwrap_or_default(),
            shares_resources: false,
        }
    }
}
