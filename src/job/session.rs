//! The start of every job, and the set-up that its ranks share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use backend::{Backend, CommSpec, Device, Implementation, Init, StreamSpec, nccl};
use collectives::Collective;
use control::launch::{Kind, Launcher};
use control::watchdog::{Phase, ProgressTable, Watchdog};
use control::{Leftovers, World};
use itertools::Itertools;
use records::failure::{Failure, Status};
use records::formats::destination::{STANDARD_OUTPUT, keep_standard_output};
use records::record::Setup;
use serde::{Deserialize, Serialize};
use system::threads::in_parallel;
use verifiable::{DataType, Encoding, Fp8, Op};

use super::rank_map::ProcessInfo;
use super::{BackendKind, Config, RankInfo, RankMap, evidence};
use crate::measure::{Comm, LocalRanks, Rank, Series};

/// What rank 0 settles for all.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct JobConstants {
    pub seed: u64,
    pub ranks: u32,
    /// Missing unless every device has the same 8-bit floats.
    fp8_is_fnuz: Option<bool>,
}

pub struct Session {
    pub config: Config,
    pub watchdog: Watchdog,
    pub backend: Box<dyn Backend>,
    /// The whole job in rank 0; in the other processes, their own ranks.
    pub rank_map: Arc<RankMap>,
    pub constants: JobConstants,
    /// How long it took to join the job, and to load the driver and the library.
    pub start_up: [Duration; 2],
}

impl Session {
    /// Runs `job` in a session, and makes any error end every process. It is a program's first act.
    pub fn run(
        config: Result<Config>,
        job: impl FnOnce(&Self, &mut World) -> Result<Status>,
    ) -> Result<Status> {
        let started = config.and_then(|config| Ok((start_watchdog(&config)?, config)));
        let ((launcher, watchdog), config) =
            started.map_err(Failure::from).inspect_err(Failure::announce)?;
        let (session, mut world) = Self::open(config, &launcher, &watchdog);
        Ok(watchdog.or_fail(job(&session, &mut world)))
    }

    fn open(config: Config, launcher: &Launcher, watchdog: &Watchdog) -> (Self, World) {
        // MPI and NCCL set variables as they start, so no other thread may be reading any.
        let began = Instant::now();
        let mut world = watchdog.or_refuse(World::join(launcher, config.mpi_use(), watchdog));
        let joined = Instant::now();
        watchdog.progress().enter(Phase::FindingDevices);
        let backend = watchdog.or_fail(load_backend(&config, &world));
        let start_up = [joined - began, joined.elapsed()];

        let own = describe_process(&config, launcher, &*backend);
        watchdog.progress().enter(Phase::Connecting);
        let mut whole_job = None;
        let settled = world.gather_scatter(own, |all| {
            let ranks = &whole_job
                .insert(RankMap::new(&config.layout, config.backend, config.variables.split, &all)?)
                .ranks;
            let mut fp8 =
                ranks.iter().map(|rank| rank.device.has_fp8.then_some(rank.device.fp8_is_fnuz));
            let constants = JobConstants {
                seed: config.seed.unwrap_or(fastrand::u64(..1 << 32)),
                ranks: ranks.len() as u32,
                fp8_is_fnuz: fp8.all_equal_value().unwrap_or_default(),
            };
            let shares = ranks.chunks(config.ranks_per_process() as usize);
            Ok(shares.map(|own| (RankMap { ranks: own.to_vec() }, constants)).collect())
        });
        let (own_ranks, constants) = watchdog.or_refuse(settled);
        let rank_map = Arc::new(whole_job.unwrap_or(own_ranks));
        let names = rank_map.clone();
        watchdog.name_ranks_with(move |ranks| names.try_name(ranks));
        (Self { config, watchdog: watchdog.clone(), backend, rank_map, constants, start_up }, world)
    }

    pub fn own_ranks(&self) -> &[RankInfo] {
        &self.rank_map.ranks[..self.config.ranks_per_process() as usize]
    }

    /// What `ask` says of the device of each of this process's ranks.
    pub fn each_device<T: Send>(
        &self,
        ask: impl Fn(&RankInfo, &dyn Device) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        in_parallel(self.own_ranks(), |rank| ask(rank, &*self.backend.device(rank.device.index)?))
    }

    /// The largest size that the memory of every rank of this process can hold.
    pub fn max_size(&self) -> Result<usize> {
        let devices = self.own_ranks().iter().unique_by(|rank| rank.device.index).collect_vec();
        if let Some(reason) = self.backend.capabilities().no_device_sharing
            && devices.len() < self.own_ranks().len()
        {
            bail!(
                "{reason}; start a process for each rank, or name a newer library with --nccl-lib"
            );
        }
        let most = in_parallel(devices, |rank| {
            self.backend.device(rank.device.index)?.max_buffer_bytes(rank.sharers as usize)
        })?;
        Ok(most.into_iter().min().unwrap_or(0).saturating_sub(self.config.method.margin_bytes()))
    }

    /// Gives one of this process's ranks its stream, and buffers for sizes up to `max_size`.
    pub fn open_rank(&self, rank: &RankInfo, max_size: usize) -> Result<Rank> {
        let Config { selection, sweep, method, layout, .. } = &self.config;
        let pairs = selection.collectives().iter().flat_map(|&collective| sweep.pairs(collective));
        let stream = StreamSpec {
            shares_thread: layout.per_thread > 1,
            events: method.events(),
            checked: if method.checks > 0 { pairs.unique().collect() } else { Vec::new() },
            most_ranks: self.constants.ranks,
        };
        let heartbeat =
            &self.watchdog.progress().heartbeats()[(rank.rank - self.own_ranks()[0].rank) as usize];
        let device = self.backend.device(rank.device.index)?;
        Rank::new(rank.rank, &*device, max_size, method, &stream, heartbeat.clone())
    }

    pub fn comm_spec(&self, ranks: Vec<u32>, init: Init) -> CommSpec {
        CommSpec { ranks, init, options: self.config.comm.clone() }
    }

    pub fn connect(&self, spec: &CommSpec, ranks: &[Rank]) -> Result<Vec<Comm>> {
        let comms = Comm::connect(&*self.backend, spec, ranks, &self.config.injections)?;
        self.watchdog.leftovers().note();
        Ok(comms)
    }

    pub fn local_ranks<'a>(
        &'a self,
        spec: &'a CommSpec,
        ranks: &'a mut [Rank],
        comms: &'a mut [Comm],
    ) -> Result<LocalRanks<'a>> {
        LocalRanks::new(&*self.backend, &self.config.method, spec, ranks, comms)
    }

    /// With root 0, and the 8-bit floats that the job's devices have.
    pub fn series(
        &self,
        collective: &'static dyn Collective,
        (datatype, op): (DataType, Op),
    ) -> Series<'_> {
        let fp8 = if self.constants.fp8_is_fnuz == Some(true) { Fp8::Fnuz } else { Fp8::Ocp };
        Series {
            collective,
            encoding: Encoding { datatype, fp8 },
            op,
            root: 0,
            traffic: &self.config.variables.traffic,
        }
    }

    /// Why the job cannot run this type and op, if it cannot.
    pub fn unsupported(&self, series: &Series) -> Option<String> {
        if matches!(self.config.comm.implementation, Implementation::PeerKernels { .. })
            && series.op != Op::Sum
        {
            return Some("the kernels of -D only sum".into());
        }
        if !series.encoding.datatype.is_fp8() {
            return None;
        }
        let in_devices = "fp8 needs GPUs that all have the same 8-bit floats (compute capability 9.0, or gfx942 and later)";
        let in_devices = self.constants.fp8_is_fnuz.is_none().then(|| in_devices.into());
        self.backend.capabilities().no_fp8.or(in_devices)
    }

    /// What rank 0 records with each result.
    pub fn setup(&self) -> Setup {
        let (ranks, backend) = (&self.rank_map.ranks, self.config.backend);
        let groups = self.rank_map.groups();
        let started = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        Setup {
            run_id: format!("{started}-{:06x}", fastrand::u32(..1 << 24)),
            backend: Some(backend.name().into()),
            ranks: groups.values().map(|ranks| ranks.len() as u32).min(),
            groups: Some(groups.len() as u32),
            nodes: Some(ranks.iter().map(|rank| &rank.host).unique().count() as u32),
            device: Some(ranks.iter().map(|rank| &rank.device.model).unique().join(" + ")),
            library_version: Some(self.backend.library().to_string()),
            shared_device: Some(backend.uses_gpus() && ranks.iter().any(|rank| rank.sharers > 1)),
            injected: self.config.injections.iter().join(" "),
            first_host: Some(ranks[0].host.clone()),
            hosts: Some(ranks.iter().map(|rank| &rank.host).unique().join(" ")),
            method: Some(self.config.method_in_words()),
            settings: Some(evidence::settings(backend)),
            label: self.config.output.label.clone(),
            dropped_from: None,
        }
    }
}

fn start_watchdog(config: &Config) -> Result<(Launcher, Watchdog)> {
    let launcher = match config.layout.is_local {
        true => Launcher::alone(system::environment()),
        false => Launcher::detect(system::environment(), config.ranks_per_process())?,
    };
    // SAFETY: the program has started no thread yet.
    unsafe { prepare_environment(config) };
    config.check_output_files()?;
    if config.output.csv.as_deref() == Some(STANDARD_OUTPUT.as_ref()) {
        // The table, and whatever the library prints, must not spoil the CSV.
        keep_standard_output()?;
        rustix::stdio::dup2_stdout(std::io::stderr())?;
    }
    let leftovers = match config.backend.uses_gpus() {
        true => Leftovers::starting_with(nccl::SHARED_MEMORY_PREFIX),
        false => Leftovers::default(),
    };
    let progress = ProgressTable::new(config.layout.threads, config.layout.per_thread);
    Watchdog::start(&launcher, progress, config.timeouts, leftovers)
        .map(|watchdog| (launcher, watchdog))
}

/// Sets the variables that the library reads as it loads.
///
/// # Safety
///
/// No other thread is running.
unsafe fn prepare_environment(config: &Config) {
    // NCCL would make every communicator meet at that one address.
    if config.layout.is_local || !config.layout.has_one_communicator {
        // SAFETY: as the caller promises.
        unsafe { std::env::remove_var("NCCL_COMM_ID") };
    }
    for (name, value) in nccl::variables_for_shared_devices(config.ranks_per_process()) {
        if config.layout.share_device && std::env::var_os(name).is_none() {
            // SAFETY: as the caller promises.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

fn load_backend(config: &Config, world: &World) -> Result<Box<dyn Backend>> {
    Ok(match (&config.gpu, world.mpi) {
        (Some(gpu), _) => Box::new(backend::Nccl::load(gpu, &config.comm)?),
        (None, Some(mpi)) if config.backend == BackendKind::Mpi => {
            Box::new(backend::MpiBackend::new(mpi)?)
        }
        (None, _) => Box::new(backend::Host),
    })
}

fn describe_process(config: &Config, launcher: &Launcher, backend: &dyn Backend) -> ProcessInfo {
    let mut fingerprint = config.fingerprint.clone();
    fingerprint.add("the library", backend.library());
    // Other launchers' local ranks say nothing of which GPUs a process can see.
    let local_rank = if launcher.kind == Kind::CommId { launcher.local_rank } else { None };
    let by_local_rank = local_rank.map(|local| local.saturating_mul(config.ranks_per_process()));
    ProcessInfo {
        host: system::full_host_name(),
        machine: std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| system::host_name()),
        pid: std::process::id(),
        fingerprint,
        first_device: config.variables.first_device.or(by_local_rank),
        visible: backend.devices(),
    }
}
