//! How this process was started, and how it finds rank 0.
//!
//! The launcher is asked wherever it can be: through its MPI, or else over PMI-1. Only launchers
//! that offer neither are read from their variables.

mod ancestors;
mod launcher;
mod mpi;
mod pmi;
mod slurm;
mod variables;

use anyhow::{Result, bail};
use itertools::Itertools;
use system::mpi::CommWorld;

pub use self::launcher::{Kind, Launcher};
pub use self::mpi::{MpiUse, find_mpi};
use self::pmi::Pmi;
pub(crate) use self::pmi::ask_to_abort;
use crate::connection::{decode, encode};
use crate::rendezvous::{Endpoint, JobId, Listener, Rendezvous};

pub(crate) struct Bootstrap {
    pub process: u32,
    pub processes: u32,
    pub mpi: Option<CommWorld>,
}

impl Bootstrap {
    pub fn start(launcher: &Launcher, usage: MpiUse) -> Result<Self> {
        let mpi = mpi::start(launcher, usage)?;
        let (process, processes) = match (&mpi, launcher.kind) {
            (Some(mpi), _) => (mpi.rank, mpi.size),
            (None, Kind::Opaque(sign)) => bail!(
                "{sign} shows a launcher that tells only MPI how many processes it started; \
                 name its MPI library in BUSBW_MPI, or set RANK, WORLD_SIZE and MASTER_ADDR"
            ),
            (None, _) => (launcher.process, launcher.processes),
        };
        Ok(Self { process, processes, mpi })
    }

    /// Where the job meets, and in rank 0 the listener there.
    pub fn rendezvous(&mut self, launcher: &Launcher) -> Result<(Rendezvous, Option<Listener>)> {
        if let Some(mpi) = self.mpi {
            return self.announce(launcher, |bytes| mpi.bcast(bytes));
        }
        // PMI can be used only once, so a job of one machine leaves it to the script's next program.
        if launcher.one_machine != Some(true)
            && let Some(pmi) = Pmi::of(launcher)
        {
            return self.announce(launcher, |bytes| pmi.bcast(self.process, &bytes));
        }
        let rendezvous = variables::rendezvous(launcher)?;
        let listener = (self.process == 0).then(|| Listener::open(&rendezvous, self.processes));
        Ok((rendezvous, listener.transpose()?))
    }

    /// Rank 0 listens wherever it can, and tells the others where that is.
    fn announce(
        &self,
        launcher: &Launcher,
        bcast: impl FnOnce(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<(Rendezvous, Option<Listener>)> {
        if self.process != 0 {
            return Ok((decode(&bcast(Vec::new())?)?, None));
        }
        let endpoint = if launcher.one_machine == Some(true) {
            Endpoint::Local
        } else {
            // A port that the user chose may be the only one that a firewall lets through.
            let chosen = variables::master(launcher)?.map(|(_, port)| port);
            Endpoint::Network {
                hosts: own_addresses()?,
                ports: chosen.into_iter().chain([0]).collect(),
            }
        };
        let job = JobId { name: fastrand::u64(..), allocation: None };
        let mut rendezvous = Rendezvous { job, endpoint };
        let listener = Listener::open(&rendezvous, self.processes)?;
        if let Endpoint::Network { ports, .. } = &mut rendezvous.endpoint {
            *ports = listener.port().into_iter().collect();
        }
        bcast(encode(&rendezvous))?;
        Ok((rendezvous, Some(listener)))
    }
}

/// Those that other machines may reach; on a machine without any, the loopback.
fn own_addresses() -> Result<Vec<String>> {
    let all = if_addrs::get_if_addrs()?.into_iter().map(|interface| interface.addr);
    // An IPv6 link-local address is of no use without the name of the caller's interface.
    let usable = all.filter(|address| address.ip().is_ipv4() || !address.is_link_local());
    let preferred = usable.min_set_by_key(|address| address.is_loopback());
    Ok(preferred.iter().map(|address| address.ip().to_string()).collect())
}
