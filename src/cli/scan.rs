//! `busbw scan`: the benchmark's flags, less those that a scan cannot honour.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, Resettable};
use clap::{Arg, Args};
use records::failure::{Status, usage};
use records::gate::quantity::Limit;
use records::scan::results::UnitKind;
use records::units::Bytes;

use super::options::{Given, Options};
use crate::job::{Config, Selection, Session, refuse_if};
use crate::measure::Blocking;
use crate::scan::{self, Request};

/// Those that load a link evenly in both directions, with any number of ranks.
const COLLECTIVES: [&str; 5] =
    ["all_reduce", "all_gather", "reduce_scatter", "alltoall", "sendrecv"];
/// Long enough that bandwidth decides the time, and not the launch.
const GPU_SIZE: Bytes = Bytes(256 << 20);
const CPU_SIZE: Bytes = Bytes(1 << 20);
const MOST_ITERATIONS: u32 = 10_000;

/// The benchmark's flags that a scan takes, each with its help if that differs.
const HONOURED: [(&str, Option<&str>); 23] = [
    ("minbytes", Some("The size of every test [default: 256M with GPUs, else 1M]")),
    ("maxbytes", Some("The same as -b")),
    (
        "datatype",
        Some(
            "int8, uint8, int32, uint32, int64, uint64, half, float, double, bfloat16, f8e4m3 or f8e5m2",
        ),
    ),
    ("op", Some("sum, prod, max, min, avg or mulsum")),
    ("nthreads", Some("Multiplies -g; in a scan every rank has its own thread")),
    ("ngpus", Some("Ranks, one GPU each, in each process")),
    ("backend", None),
    ("nccl-lib", None),
    ("share-device", None),
    ("local", None),
    ("iters", Some("Timed operations in each test; it reports the third fastest of 20")),
    ("warmup_iters", Some("Untimed operations before them")),
    ("check", Some("Checked operations in each test")),
    ("unalign", None),
    ("stream_null", None),
    ("local_register", None),
    ("cta_policy", None),
    ("timeout", Some("Give up a test after this many seconds without progress; 0 never does")),
    (
        "setup-timeout",
        Some("The same for the scan's own start-up [default: 600, or -T if that is longer]"),
    ),
    ("seed", None),
    ("inject", None),
    ("csv", Some("Write each test to a CSV file, which `busbw plot` and `busbw report` draw")),
    (
        "min-busbw",
        Some("Least busbw of a pair, in GB/s, in place of the fleet's median and spread"),
    ),
];

#[derive(Args)]
#[command(args_override_self = true, infer_long_args = true, mut_args = adapt)]
#[command(
    after_help = "Exit status: 0 passed, 1 could not run, 2 usage, 3 wrong data, 4 slow or can't tell, 5 hung."
)]
pub struct Scan {
    /// What each test runs
    #[arg(default_value = COLLECTIVES[0], value_parser = PossibleValuesParser::new(COLLECTIVES))]
    collective: String,

    /// What is compared [default: node if there are several, else rank]
    #[arg(long, value_enum)]
    unit: Option<Unit>,

    /// Test every pair, in about as many rounds as there are units, instead of a sample
    #[arg(long)]
    all_pairs: bool,

    /// Write the hosts to avoid, one to a line, for `srun --exclude=./FILE`
    #[arg(long, value_name = "FILE")]
    exclude_file: Option<PathBuf>,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Unit {
    /// All the ranks of a host
    Node,
    /// One rank, with its device
    Rank,
}

impl From<Unit> for UnitKind {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::Node => Self::Node,
            Unit::Rank => Self::Rank,
        }
    }
}

fn is_refused(flag: &Arg) -> bool {
    Given::flags().get_arguments().any(|known| known.get_id() == flag.get_id())
        && !HONOURED.iter().any(|(long, _)| flag.get_long() == Some(long))
}

fn adapt(flag: Arg) -> Arg {
    match HONOURED.iter().find(|(long, _)| flag.get_long() == Some(long)) {
        Some(("minbytes" | "maxbytes", help)) => {
            flag.help(Resettable::from(help.map(Into::into))).hide_default_value(true)
        }
        Some(("min-busbw", Some(help))) => flag.help(help).value_name("GB/S"),
        Some(("timeout", Some(help))) => flag.help(help).default_value("60"),
        Some((_, Some(help))) => flag.help(help),
        _ if is_refused(&flag) => flag.hide(true),
        _ => flag,
    }
}

impl Scan {
    pub fn run(self, given: &Given) -> Result<Status> {
        let min_busbw = min_busbw(given);
        let request = Request {
            unit: self.unit.map(UnitKind::from),
            all_pairs: self.all_pairs,
            min_busbw: min_busbw.as_ref().ok().copied().flatten(),
        };
        Session::run(min_busbw.and_then(|_| self.config(given)), |session, world| {
            scan::run(&request, session, world)
        })
    }

    fn config(mut self, given: &Given) -> Result<Config> {
        let mut refused =
            Given::flags().get_arguments().filter(|flag| is_refused(flag)).map(Given::name);
        if let Some(name) = refused.find(|name| given.has(name)) {
            return Err(usage(format!("a scan cannot honour {name}; drop it, or use `busbw run`")));
        }
        let Options { sweep, ranks, .. } = &mut self.options;
        let size = match (given.has("-b"), given.has("-e")) {
            (true, true) if sweep.min != sweep.max => {
                return Err(usage("a scan runs one size; give only -b, or the same to -e"));
            }
            (true, _) => sweep.min,
            (_, true) => sweep.max,
            _ if ranks.backend.uses_gpus() => GPU_SIZE,
            _ => CPU_SIZE,
        };
        (sweep.min, sweep.max) = (size, size);
        (ranks.threads, ranks.per_thread) = (ranks.threads * ranks.per_thread, 1);

        let collective =
            collectives::by_name(&self.collective).expect("the flag's values are collectives");
        let mut config = self.options.into_config(Selection::Named(vec![collective]), given)?;
        let Config { sweep, method, variables, .. } = &config;
        refuse_if!(
            sweep.datatype.is_all() || sweep.op.is_all(),
            "a scan runs one type and one op; name them, instead of `all`"
        );
        refuse_if!(
            given.has("-o") && !collective.reduces(),
            "{} reduces nothing; drop -o",
            collective.name()
        );
        refuse_if!(method.checks == 0, "a scan must check its data; drop -c 0");
        refuse_if!(
            method.iterations > MOST_ITERATIONS,
            "a scan takes at most -n {MOST_ITERATIONS}"
        );
        refuse_if!(
            variables.is_split(),
            "a scan makes its own groups; unset NCCL_TESTS_SPLIT and NCCL_TESTS_SPLIT_MASK"
        );
        refuse_if!(
            variables.min_busbw.is_some(),
            "a scan has no average; unset NCCL_TESTS_MIN_BW, and give --min-busbw"
        );
        // Each iteration is timed by itself, with no moment between two in which data could travel unseen.
        config.method.blocking = Blocking::Wait;
        config.method.per_iteration = true;
        config.layout.has_one_communicator = false;
        config.output.exclude_file = self.exclude_file;
        Ok(config)
    }
}

fn min_busbw(given: &Given) -> Result<Option<f64>> {
    let limits: Vec<_> =
        given.values("--min-busbw").iter().map(|text| Limit::min_busbw(text)).collect();
    match limits[..] {
        [] => Ok(None),
        [Ok(Limit::MinBusbw { gb_s })] => Ok(Some(gb_s)),
        _ => {
            Err(usage("a scan runs one size, so give --min-busbw once, as a plain number of GB/s"))
        }
    }
}
