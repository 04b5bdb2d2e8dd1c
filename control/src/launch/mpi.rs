//! Finding and starting the MPI that belongs to the launcher.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use system::dynamic::{installed_in, on_ld_library_path};
use system::mpi::{Abi, CommWorld, Mpi};

use super::ancestors::ancestors;
use super::pmi::{Pmi, USED_UP};
use super::{Kind, Launcher};

/// The programs that start ranks, which lie in the `bin` folder of their MPI.
const DAEMONS: [&str; 8] =
    ["orterun", "orted", "prterun", "prted", "prte", "mpirun", "hydra_pmi_proxy", "mpiexec.hydra"];

/// What a job wants of MPI, beyond finding rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MpiUse {
    Nothing,
    /// The barrier is timed, so only MPI's gives the times that nccl-tests reports.
    Barrier,
    /// MPI moves the data, and must start.
    Data,
}

/// The kinds of MPI that can join this launcher's job.
fn suitable_abis(launcher: &Launcher, usage: MpiUse) -> &'static [Abi] {
    const BOTH: &[Abi] = &[Abi::OpenMpi, Abi::Mpich];
    // Most launchers let each rank start MPI only once. The ranks of one machine can meet without
    // it, so they leave it to the script's other programs, unless it is wanted.
    let is_wanted = usage != MpiUse::Nothing || launcher.has("BUSBW_MPI");
    let stays_out = launcher.one_machine == Some(true) && !is_wanted;
    let is_required = usage == MpiUse::Data;
    match launcher.kind {
        Kind::Opaque(_) => BOTH,
        _ if (launcher.processes == 1 || stays_out) && !is_required => &[],
        Kind::OpenMpi => &[Abi::OpenMpi],
        _ if Pmi::of(launcher).is_some() => &[Abi::Mpich],
        Kind::Slurm | Kind::Flux | Kind::Pmi if launcher.has("PMIX_RANK") => &[Abi::OpenMpi],
        Kind::Pmi => &[Abi::Mpich],
        Kind::Slurm if is_required => BOTH,
        _ if launcher.processes == 1 => BOTH,
        _ => &[],
    }
}

/// Loads the library that would join this launcher's job, without starting it.
pub fn find_mpi(launcher: &Launcher, usage: MpiUse) -> Result<Option<Mpi>> {
    let abis = suitable_abis(launcher, usage);
    match launcher.variable("BUSBW_MPI") {
        _ if abis.is_empty() => Ok(None),
        Some("none") => Ok(None),
        Some(named) => Mpi::load(named.as_ref()).map(Some).with_context(|| {
            format!("cannot use BUSBW_MPI={named}; name the file of an MPI library, or `none`")
        }),
        None => {
            let mut files = abis.iter().flat_map(|abi| candidates(abi.files()));
            Ok(files.find_map(|file| Mpi::load(&file).ok()))
        }
    }
}

/// `LD_LIBRARY_PATH` as for any MPI program, then the launcher's installation, then the system's.
fn candidates(names: &'static [&'static str]) -> impl Iterator<Item = PathBuf> {
    let mut programs = ancestors().filter_map(|ancestor| ancestor.program);
    let daemon = programs.find(|program| DAEMONS.iter().any(|name| program.ends_with(name)));
    let beside_daemon = daemon.and_then(|daemon| installed_in(daemon.parent()?.parent()?, names));
    let bare_names = names.iter().map(PathBuf::from);
    on_ld_library_path(names).into_iter().chain(beside_daemon).chain(bare_names)
}

/// `None` where the job has no MPI, and needs none.
pub fn start(launcher: &Launcher, usage: MpiUse) -> Result<Option<CommWorld>> {
    let is_required = usage == MpiUse::Data;
    let remedy = "start it with that MPI's own launcher, or name the library in BUSBW_MPI";
    let Some(mpi) = find_mpi(launcher, usage)? else {
        ensure!(
            !(is_required && Pmi::is_used_up(launcher)),
            "--backend mpi cannot start, because {USED_UP}"
        );
        ensure!(
            !is_required,
            "--backend mpi found no MPI library for {}; install one and {remedy}",
            launcher.name()
        );
        return Ok(None);
    };
    let mpi: &'static Mpi = Box::leak(Box::new(mpi));
    let world = mpi.init()?;
    let has_joined = match launcher.kind {
        Kind::Opaque(sign) => launcher.variable(sign) == Some(&world.rank.to_string()),
        _ => (world.rank, world.size) == (launcher.process, launcher.processes),
    };
    if has_joined {
        return Ok(Some(world));
    }
    // An MPI that does not understand the launcher starts each process as a job of its own.
    if is_required || world.size > 1 || matches!(launcher.kind, Kind::Opaque(_)) {
        let (name, version) = (&mpi.name, &mpi.version);
        bail!("{name} {version} does not join the processes of {}; {remedy}", launcher.name());
    }
    world.finalize().map(|()| None)
}
