//! A plan written out again: to compare it between processes, and to repeat one case.

use collectives::Traffic;
use itertools::Itertools;
use records::record::Case;
use records::units::Bytes;
use serde::{Deserialize, Serialize};

use super::{Choice, Implementation, Plan, Selection, spelling};
use crate::world::digest;

/// Whatever all processes of a job must agree about, each with its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms(Vec<(String, String)>);

impl Terms {
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.push((name.into(), value.to_string()));
        self
    }

    /// The name of the first term that differs, and its value on each side.
    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<(&'a str, &'a str, &'a str)> {
        let differing = self.0.iter().zip(&other.0).find(|(own, other)| own != other);
        differing.map(|((name, own), (_, other))| (name.as_str(), own.as_str(), other.as_str()))
    }
}

impl Plan {
    /// The flags that change how one case runs, each with its value and its default.
    fn method_flags(&self) -> Vec<(&'static str, String, &'static str)> {
        let super::Options { ranks, method, gpu, amd, .. } = &self.options;
        let switch = |on| u8::from(on).to_string();
        let kernel = match gpu.implementation {
            Implementation::Library => "0",
            Implementation::ScalarKernel => "1",
            Implementation::VectorKernel => "2",
        };
        vec![
            ("--backend", spelling(&ranks.backend), "nccl"),
            ("-t", ranks.threads.to_string(), "1"),
            ("-g", ranks.per_thread.to_string(), "1"),
            ("-p", switch(ranks.parallel_init), "0"),
            ("-n", method.iterations.to_string(), "20"),
            ("-m", method.aggregated.to_string(), "1"),
            ("-w", method.warmup.to_string(), "1"),
            ("-c", method.checks.to_string(), "1"),
            ("-z", spelling(&method.blocking), "0"),
            ("-G", method.graph_launches.to_string(), "0"),
            ("-I", switch(method.per_iteration), "0"),
            ("-u", method.unalign.to_string(), "0"),
            ("-y", switch(gpu.null_stream), "0"),
            ("-R", spelling(&gpu.registration), "0"),
            ("-x", gpu.cta_policy.as_ref().map_or("unset".into(), spelling), "unset"),
            ("-D", kernel.into(), "0"),
            ("-V", gpu.kernel_blocks.to_string(), "16"),
            ("--memory_type", spelling(&amd.memory_type), "coarse"),
            ("--cumask", format!("{:x}", amd.compute_units.iter().format(",")), ""),
            ("--delay_inout_place", amd.rest_micros.to_string(), "0"),
        ]
    }

    pub fn terms(&self) -> Terms {
        let super::Options { sweep, method, health, .. } = &self.options;
        fn chosen<T: Copy>(choice: Choice<T>, name: impl Fn(T) -> String) -> String {
            if let Choice::One(value) = choice { name(value) } else { "all".into() }
        }
        let traffic = match &self.variables.traffic {
            Traffic::Spread(spread) => format!("spread {spread}"),
            Traffic::Matrix(matrix) => {
                format!("a matrix with digest {:x}", digest(matrix))
            }
        };
        let flags = self.method_flags().into_iter().map(|(flag, value, _)| (flag.into(), value));
        Terms(flags.collect())
            .with(
                "the collective",
                self.selection.collectives().iter().map(|each| each.name()).join(" "),
            )
            .with("-b", sweep.min)
            .with("-e", sweep.max)
            .with("-i", sweep.increment)
            .with("-f", sweep.factor)
            .with("-d", chosen(sweep.datatype, |datatype| datatype.name().into()))
            .with("-o", chosen(sweep.op, |op| op.name().into()))
            .with("-r", chosen(sweep.root, |root| root.to_string()))
            .with("-N", sweep.cycles)
            .with(
                "--duration",
                sweep
                    .duration
                    .map_or("unset".into(), |time| humantime::format_duration(time).to_string()),
            )
            .with("-a", spelling(&method.average))
            .with("-M", u8::from(self.options.gpu.memory_report))
            .with("--per-rank", method.per_rank)
            .with("--share-device", self.options.ranks.share_device)
            .with("-T", health.timeout.map_or("unset".into(), |seconds| seconds.to_string()))
            .with("--seed", health.seed.map_or("unset".into(), |seed| seed.to_string()))
            .with("--inject", format!("`{}`", self.injected()))
            .with("NCCL_TESTS_SPLIT", format!("{:?}", self.variables.split))
            .with("alltoallv's traffic", traffic)
    }

    pub fn injected(&self) -> String {
        self.options.health.inject.iter().join(" ")
    }

    /// The command that runs `case`, which the sweep asked for as `size`, again with the same data.
    pub fn command_to_repeat(&self, case: &Case, size: Bytes, seed: u64) -> String {
        let program = std::env::args_os().next().unwrap_or_default();
        let mut words = vec![program.to_string_lossy().into_owned()];
        if !matches!(self.selection, Selection::Binary(_)) {
            words.extend(["run".into(), case.collective.to_string()]);
        }
        let ranks = &self.options.ranks;
        let changed =
            self.method_flags().into_iter().filter(|(_, value, default)| value != default);
        let flags = (changed.map(|(flag, value, _)| (flag, value)))
            .chain([
                ("-b", size.to_string()),
                ("-e", size.to_string()),
                ("-d", case.datatype.name().into()),
            ])
            .chain(case.op.map(|op| ("-o", op.name().into())))
            .chain(case.root.map(|root| ("-r", root.to_string())))
            .chain(ranks.nccl_lib.iter().map(|path| ("--nccl-lib", path.display().to_string())))
            .chain(self.options.health.inject.iter().map(|fault| ("--inject", fault.to_string())))
            .chain([("--seed", seed.to_string())]);
        words.extend(flags.flat_map(|(flag, value)| [flag.into(), value]));
        words.extend(ranks.share_device.then(|| "--share-device".into()));
        shlex::try_join(words.iter().map(String::as_str)).expect("arguments hold no NUL")
    }
}
