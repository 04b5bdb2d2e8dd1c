//! The linked MPI, where it belongs to the launcher: it finds the first process and gives the barrier.

use std::mem::ManuallyDrop;

use anyhow::{Context, Result, bail, ensure};
use mpi::environment::Universe;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Threading, ffi};

use super::rendezvous::Listener;
use super::venue::{Door, Venue, digest};
use super::{Environment, Kind, Launcher, decode, encode};

/// MPICH and its descendants have integers for handles, and Open MPI has pointers.
pub const IS_MPICH: bool = size_of::<ffi::MPI_Comm>() == 4;

/// Such as `OpenMPI 4.1.4`.
pub fn linked_library() -> Option<String> {
    let text = mpi::environment::library_version().ok()?;
    let name =
        if text.starts_with("Open MPI") { "OpenMPI" } else { text.split([' ', '(']).next()? };
    let mut words = text.split([' ', '\t', '\n', ',']).map(|word| word.trim_start_matches('v'));
    let version = words.find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
    Some(format!("{name} {}", version.unwrap_or("0")))
}

/// Finalising waits for every process, so it never happens on the way out of an error.
pub struct Session(ManuallyDrop<Universe>);

impl Session {
    /// `required` says that the backend needs MPI even where the processes could meet without it.
    pub fn start(launcher: &Launcher, env: &Environment, required: bool) -> Result<Option<Self>> {
        let suits = match launcher.kind {
            Kind::OpenMpi => !IS_MPICH,
            Kind::Hydra => IS_MPICH,
            Kind::Slurm => {
                required || env.contains_key(if IS_MPICH { "PMI_FD" } else { "PMIX_RANK" })
            }
            Kind::Pmi | Kind::Opaque(_) => true,
            Kind::Alone | Kind::Torchrun | Kind::Plain => required && launcher.processes == 1,
        };
        let mismatch = || {
            let library = linked_library().unwrap_or_default();
            format!(
                "this build is linked to {library}, which does not join the {} processes of {}; \
                 start it with that MPI's own launcher, or rebuild against the MPI that you launch with",
                launcher.processes,
                launcher.name()
            )
        };
        if !suits {
            ensure!(!required, mismatch());
            return Ok(None);
        }
        let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
            .context("MPI was started twice")?;
        ensure!(
            threading >= Threading::Serialized,
            "this MPI lacks MPI_THREAD_SERIALIZED; use a build with thread support"
        );
        let session = Self(ManuallyDrop::new(universe));
        let (process, processes) = session.place();
        match launcher.kind {
            Kind::Opaque(sign) if env[sign] != process.to_string() => bail!(mismatch()),
            Kind::Opaque(_) => Ok(Some(session)),
            _ if (process, processes) == (launcher.process, launcher.processes) => {
                Ok(Some(session))
            }
            _ if required || processes > 1 => bail!(mismatch()),
            _ => {
                session.finish();
                Ok(None)
            }
        }
    }

    pub fn place(&self) -> (u32, u32) {
        let world = self.0.world();
        (world.rank() as u32, world.size() as u32)
    }

    /// The first process opens its door and tells the others where it is.
    pub(super) fn venue(&self) -> Result<(Venue, Option<Listener>)> {
        let (world, (process, processes)) = (self.0.world(), self.place());
        // Abstract sockets belong to a network namespace, so containers of one host count as machines.
        let machine =
            digest((gethostname::gethostname(), std::fs::read_link("/proc/self/ns/net").ok()));
        let mut machines = vec![0; processes as usize];
        world.all_gather_into(&machine, &mut machines[..]);
        let (mut notice, mut listener) = (Vec::new(), None);
        if process == 0 {
            let door = if machines.iter().all(|&other| other == machine) {
                Door::Local
            } else {
                let interfaces = if_addrs::get_if_addrs()?.into_iter();
                let reachable = interfaces
                    .filter(|interface| !interface.is_loopback() && !interface.is_link_local());
                let hosts = reachable.map(|interface| interface.ip().to_string()).collect();
                Door::Network { hosts, ports: vec![0] }
            };
            let mut venue = Venue { job: fastrand::u64(..), door };
            let opened = listener.insert(Listener::open(&venue, processes)?);
            if let Door::Network { ports, .. } = &mut venue.door {
                *ports = opened.port().into_iter().collect();
            }
            notice = encode(&venue);
        }
        let mut length = notice.len() as u64;
        world.process_at_rank(0).broadcast_into(&mut length);
        notice.resize(length as usize, 0);
        world.process_at_rank(0).broadcast_into(&mut notice[..]);
        Ok((decode(&notice)?, listener))
    }

    pub fn barrier(&self) {
        self.0.world().barrier();
    }

    pub fn finish(self) {
        drop(ManuallyDrop::into_inner(self.0));
    }
}
