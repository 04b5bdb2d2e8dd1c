//! Setting up the communicators of one thread, and registering their buffers.

use std::ffi::c_int;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kernels::peer::{Peer, flag_bytes};

use super::api::{Api, Config, UniqueId};
use super::calls::LibraryCalls;
use super::comm::{Algorithm, Comm, NcclCommunicator};
use super::rma::HostRma;
use crate::gpu::{Memory, PeerKernels, Queue};
use crate::handle::Slot;
use crate::{
    Buffer, CommSpec, Communicator, Implementation, Init, MemoryType, RankSpec, Registration, Step,
};

pub fn connect(
    api: &'static Api,
    spec: &CommSpec,
    ranks: &[RankSpec],
) -> Result<Vec<Box<dyn Communicator>>> {
    api.require(&spec.options)?;
    let mut comms =
        ranks.iter().map(|it| Comm::new(api, spec, it.rank, it.buffers.clone())).collect_vec();
    init(api, spec, &mut comms).context("setting up the communicator")?;
    if matches!(spec.options.implementation, Implementation::PeerKernels { .. }) {
        for comm in &mut comms {
            let flags =
                super::allocate(api, comm.gpu(), flag_bytes(comm.size), MemoryType::Coarse)?;
            Queue::new(comm.gpu())?.upload(&vec![0u8; flags.bytes()], &flags, 0)?;
            comm.flags = Some(flags);
        }
    }
    if spec.options.registration != Registration::None {
        register(api, spec.options.registration, &mut comms).context("registering the buffers")?;
    }
    api.forget_last_error();
    let finish = |comm: Comm| -> Result<Box<dyn Communicator>> {
        let algorithm: Box<dyn Algorithm> = match spec.options.implementation {
            Implementation::Library => Box::new(LibraryCalls::default()),
            Implementation::HostRma { contexts } => Box::new(HostRma { contexts }),
            Implementation::PeerKernels { is_vectorised, blocks, ref datatypes } => {
                let peers = peers(&comm, spec)?;
                Box::new(PeerKernels::new(comm.gpu(), &peers, datatypes, is_vectorised, blocks)?)
            }
        };
        Ok(Box::new(NcclCommunicator { algorithm, comm }))
    };
    comms.into_iter().map(finish).collect()
}

fn init(api: &Api, spec: &CommSpec, comms: &mut [Comm]) -> Result<()> {
    let functions = &api.functions;
    let size = spec.size() as c_int;
    let mut config = Config::new(&spec.options);
    let ids = match &spec.init {
        Init::Scalable(ids) if !ids.is_empty() => {
            ids.iter().map(|id| UniqueId::of(id)).try_collect()?
        }
        _ => vec![UniqueId::of(spec.first_id())?],
    };
    let mut init_one = |comm: &mut Comm| {
        comm.gpu().bind()?;
        let (new, rank) = (&raw mut comm.handle, comm.rank as c_int);
        // SAFETY: the communicators stay where they are until the group ends, and so do the ids.
        let code = unsafe {
            match (&spec.init, functions.init_rank_config) {
                (Init::Rank(_), Some(init)) => init(new, size, ids[0], rank, &mut config),
                (Init::Rank(_), None) => (functions.init_rank)(new, size, ids[0], rank),
                (Init::Scalable(_), _) => {
                    let init =
                        api.need(functions.init_rank_scalable, "ncclCommInitRankScalable", 23)?;
                    init(new, size, rank, ids.len() as c_int, ids.as_ptr(), &mut config)
                }
                (Init::Grow(_), _) => {
                    let grow = api.need(functions.grow, "ncclCommGrow", 29)?;
                    grow(Slot::null().raw(), size, Some(&ids[0]), rank, new, &mut config)
                }
            }
        };
        api.check(code, "init_rank")
    };
    api.group(|| comms.iter_mut().try_for_each(&mut init_one))
}

fn register(api: &Api, registration: Registration, comms: &mut [Comm]) -> Result<()> {
    const SYMMETRIC: c_int = 1;
    let register_one = |comm: &mut Comm| {
        comm.gpu().bind()?;
        let memories = comm.buffers.both::<Memory>().into_iter().chain(&comm.flags).collect_vec();
        comm.registration = registration;
        comm.registered.resize_with(memories.len(), Slot::null);
        for (memory, new) in memories.into_iter().zip(&mut comm.registered) {
            let (handle, address, bytes) = (comm.handle.raw(), memory.address(), memory.bytes());
            // SAFETY: the communicator owns the memory until it has deregistered it, and the slots
            // stay where they are until the group ends.
            let code = unsafe {
                match (registration, api.functions.register, api.functions.register_window) {
                    (Registration::Symmetric, _, Some(register)) => {
                        register(handle, address, bytes, new, SYMMETRIC)
                    }
                    (Registration::Local, Some(register), _) => {
                        register(handle, address, bytes, new)
                    }
                    _ => unreachable!("the library was asked whether it can"),
                }
            };
            api.check(code, "register")?;
        }
        Ok(())
    };
    api.group(|| comms.iter_mut().try_for_each(register_one))?;
    // The library reports success for a window that it did not make.
    let is_missing = comms.iter().flat_map(|comm| &comm.registered).any(Slot::is_null);
    ensure!(
        registration != Registration::Symmetric || !is_missing,
        "the library made no symmetric windows, which need peer access or GIN between the GPUs; use -R 1, or drop -R"
    );
    Ok(())
}

/// Each rank's buffers and flags, as this one sees them.
fn peers(comm: &Comm, spec: &CommSpec) -> Result<Vec<Peer>> {
    let api = comm.api;
    let windows = comm.windows("-D")?;
    let peer_pointer = api.need(api.functions.peer_pointer, "ncclGetPeerDevicePointer", 29)?;
    comm.gpu().bind()?;
    let peer = |(peer, in_job): (c_int, &u32)| {
        let mut addresses = [0; 3];
        for (window, address) in windows.iter().zip(&mut addresses) {
            api.check(peer_pointer(window.raw(), 0, peer, address), "peer_pointer")?;
        }
        ensure!(
            !addresses.contains(&0),
            "-D needs every GPU to reach every other's memory, and rank {in_job}'s is out of reach; drop -D"
        );
        let [send, recv, flags] = addresses;
        Ok(Peer { buffers: [send, recv], flags })
    };
    (0..).zip(&spec.ranks).map(peer).collect()
}

impl Algorithm for PeerKernels {
    unsafe fn enqueue(&mut self, comm: &Comm, queue: &Queue, step: &Step) -> Result<()> {
        comm.windows("-D")?;
        // SAFETY: the windows are still registered, and equally long in every rank.
        unsafe { self.launch(queue, comm.rank, step) }
    }
}
