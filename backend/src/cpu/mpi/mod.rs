//! The `mpi` backend: the MPI library's own collectives, over host buffers.

mod api;
mod messages;
mod reduce;

use std::ffi::c_int;
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use memmap2::MmapOptions;
use system::mpi::{CommWorld, Handle, check};
use verifiable::VECTOR_BYTES;

use self::api::Api;
use self::messages::Messages;
use super::{Cpu, HostMemory, communicator};
use crate::{
    Backend, Buffer, CommSpec, Communicator, Device, DeviceInfo, Library, RankSpec, UniqueId,
};

pub struct MpiBackend {
    api: Arc<Api>,
    world: CommWorld,
}

impl MpiBackend {
    pub fn new(world: CommWorld) -> Result<Self> {
        Ok(Self { api: Arc::new(Api::new(world.mpi)?), world })
    }
}

impl Backend for MpiBackend {
    fn library(&self) -> Library {
        let mpi = self.api.mpi;
        Library { name: mpi.name.clone(), version: mpi.version.clone(), ..Library::default() }
    }

    fn devices(&self) -> Vec<DeviceInfo> {
        super::processor()
    }

    /// Beside the two buffers, there is our scratch and the library's own.
    fn device(&self, _: usize) -> Result<Arc<dyn Device>> {
        Ok(Arc::new(Cpu { shares_memory: false, buffers_per_rank: 4 }))
    }

    fn unique_id(&self) -> Result<UniqueId> {
        Ok(UniqueId::default())
    }

    fn connect(&self, spec: &CommSpec, ranks: &[RankSpec]) -> Result<Vec<Box<dyn Communicator>>> {
        let own = ranks.iter().exactly_one().ok().context("MPI has one rank in each process")?;
        let _running = self.api.mpi.lock()?;
        let functions = &self.api.functions;
        let world = self.world.handle();
        let byte = self.api.carrier(1);
        let [mut all, mut group, mut comm, mut vector, mut plain_op] = [Handle::default(); _];
        // SAFETY: MPI is running and locked, each handle comes from the call before, and the list
        // has the length given.
        unsafe {
            check((functions.comm_group)(world, &mut all), "MPI_Comm_group")?;
            let (count, members) = (spec.size() as c_int, spec.ranks.as_ptr());
            check((functions.group_incl)(all, count, members, &mut group), "MPI_Group_incl")?;
            let code = (functions.comm_create_group)(world, group, 0, &mut comm);
            check(code, "MPI_Comm_create_group")?;
            check((functions.group_free)(&mut group), "MPI_Group_free")?;
            check((functions.group_free)(&mut all), "MPI_Group_free")?;
            let code = (functions.type_contiguous)(VECTOR_BYTES as c_int, byte, &mut vector);
            check(code, "MPI_Type_contiguous")?;
            check((functions.type_commit)(&mut vector), "MPI_Type_commit")?;
            check((functions.op_create)(reduce::combine, 1, &mut plain_op), "MPI_Op_create")?;
        }
        let scratch =
            MmapOptions::new().len(own.buffers.both::<HostMemory>()[0].bytes()).map_anon()?.into();
        let (api, rank, ranks) = (self.api.clone(), own.rank, spec.size());
        let messages =
            Messages { api, comm, rank, ranks, scratch, requests: Vec::new(), vector, plain_op };
        Ok(vec![communicator(messages, &own.buffers, ranks)])
    }
}
