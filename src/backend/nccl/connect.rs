//! Setting up communicators, buffers and kernels.

use std::ffi::c_int;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

use super::Nccl;
use super::api::{Config, SYMMETRIC_WINDOW, UniqueId, nccl};
use super::features::Feature;
use super::rank::NcclRank;
use crate::backend::gpu::{Buffers, Handle, PeerKernels, Stream};
use crate::backend::{Backend, MemoryUse, Rank, Team};
use crate::plan::{Implementation, MemoryType, Registration};
use crate::roster::Member;
use crate::threads::in_parallel;

/// A rank's device memory, each piece with its length.
pub type Allocations = Vec<(u64, usize)>;

impl Nccl {
    pub(super) fn set_up(&self, team: &Team, members: &[Member]) -> Result<Vec<Box<dyn Rank>>> {
        let free =
            || members.iter().map(|member| self.free_memory(member)).collect::<Result<Vec<_>>>();
        let at_first = free()?;
        let communicators = self.communicators(team, members)?;
        let once_connected = free()?;
        // Not beside the communicators: the library and its plug-ins set variables as they start.
        let equipment = in_parallel(members, |member| self.equip(team, member))?;
        let registrations = self.register(&communicators, &equipment)?;
        let stages = [at_first, once_connected, free()?];
        let ranks = izip!(members, communicators, equipment, registrations).enumerate();
        ranks
            .map(|(local, (member, communicator, (stream, allocations), registrations))| {
                let free = |stage: usize| stages[stage][local];
                let rank = NcclRank {
                    api: self.api.clone(),
                    peer_kernels: self.peer_kernels(team, &stream, &registrations)?,
                    options: self.plan.options.gpu.clone(),
                    rank: team.rank_of(member),
                    ranks: team.size(),
                    communicator,
                    stream,
                    allocations,
                    registrations,
                    library_allocates: self.library_allocates(),
                    exchange: None,
                    premultiplied: Default::default(),
                    memory: MemoryUse {
                        communicator: free(0) - free(1),
                        buffers: free(1) - free(2),
                        operations: 0,
                    },
                    free_at_start: free(2),
                };
                Ok(Box::new(rank) as Box<dyn Rank>)
            })
            .collect()
    }

    fn free_memory(&self, member: &Member) -> Result<i64> {
        self.driver.bind(member.device.index)?;
        Ok(self.driver.memory()?.0 as i64)
    }

    fn communicators(&self, team: &Team, members: &[Member]) -> Result<Vec<Handle>> {
        let id = UniqueId(team.ticket[..].try_into()?);
        let mut peer_limit =
            self.plan.selection.collectives().iter().map(|collective| collective.peer_limit());
        let peer_limit = peer_limit.all_equal_value().ok().flatten().map(|peers| peers as c_int);
        let mut config =
            Config::new(self.plan.options.gpu.cta_policy.map(|policy| policy as c_int), peer_limit);
        // The library writes these as late as the end of the group.
        let mut communicators = vec![Handle::NULL; members.len()];
        self.group_start()?;
        for (member, communicator) in members.iter().zip(&mut communicators) {
            self.driver.bind(member.device.index)?;
            let (ranks, rank) = (team.size() as c_int, team.rank_of(member) as c_int);
            if self.api.has(Feature::Config) {
                nccl!(self.api, init_rank_config?(communicator, ranks, id, rank, &mut config))?;
            } else {
                nccl!(self.api, init_rank(communicator, ranks, id, rank))?;
            }
        }
        self.group_end().context("setting up the communicator")?;
        Ok(communicators)
    }

    fn equip(&self, team: &Team, member: &Member) -> Result<(Stream, Allocations)> {
        let (device, options) = (member.device.index, &self.plan.options);
        self.driver.bind(device)?;
        let flags = (options.gpu.implementation != Implementation::Library)
            .then(|| kernels::peer::flag_bytes(team.size()));
        let lengths = [team.buffer_bytes; 2].into_iter().chain(flags);
        let allocations: Allocations =
            lengths.map(|bytes| Ok((self.allocate(bytes)?, bytes))).collect::<Result<_>>()?;
        let buffers =
            Buffers { bases: [allocations[0].0, allocations[1].0], bytes: team.buffer_bytes };
        let checker = self.driver.checker(device, &self.plan.checked_pairs(), team.size())?;
        let stream = Stream::new(
            self.driver.clone(),
            device,
            options.gpu.null_stream,
            self.plan.marks(),
            buffers,
            checker,
        )?;
        if let Some(&(flags, bytes)) = allocations.get(2) {
            self.driver.upload(stream.handle, &vec![0; bytes], flags)?;
        }
        Ok((stream, allocations))
    }

    fn library_allocates(&self) -> bool {
        self.api.has(Feature::Allocation) && self.plan.options.amd.memory_type == MemoryType::Coarse
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        if !self.library_allocates() {
            return self.driver.allocate(bytes);
        }
        let mut address = 0;
        nccl!(self.api, allocate?(&mut address, bytes)).map(|()| address)
    }

    fn register(
        &self,
        communicators: &[Handle],
        equipment: &[(Stream, Allocations)],
    ) -> Result<Vec<Vec<Handle>>> {
        let registration = self.plan.options.gpu.registration;
        if registration == Registration::None {
            return Ok(vec![Vec::new(); communicators.len()]);
        }
        let mut handles = equipment
            .iter()
            .map(|(_, allocations)| vec![Handle::NULL; allocations.len()])
            .collect_vec();
        self.group_start()?;
        for (&communicator, (stream, allocations), handles) in
            izip!(communicators, equipment, &mut handles)
        {
            stream.bound()?;
            for (&(address, bytes), handle) in allocations.iter().zip(handles) {
                match registration {
                    Registration::Symmetric => nccl!(
                        self.api,
                        register_window?(communicator, address, bytes, handle, SYMMETRIC_WINDOW)
                    )?,
                    _ => nccl!(self.api, register?(communicator, address, bytes, handle))?,
                }
            }
        }
        self.group_end().context("registering the buffers")?;
        // The library reports success for a window that it did not make.
        ensure!(
            registration != Registration::Symmetric || !handles.concat().contains(&Handle::NULL),
            "the library made no symmetric windows, which need peer access or GIN between the GPUs; use -R 1, or drop -R"
        );
        Ok(handles)
    }

    fn peer_kernels(
        &self,
        team: &Team,
        stream: &Stream,
        windows: &[Handle],
    ) -> Result<Option<Box<dyn PeerKernels>>> {
        if self.plan.options.gpu.implementation == Implementation::Library {
            return Ok(None);
        }
        let driver = stream.bound()?;
        let mut peers = vec![[0; 3]; team.ranks.len()];
        for (peer, addresses) in peers.iter_mut().enumerate() {
            for (&window, address) in windows.iter().zip(addresses) {
                nccl!(self.api, peer_pointer?(window, 0, peer as c_int, address))?;
                ensure!(
                    *address != 0,
                    "-D needs every GPU to reach every other's memory, and rank {}'s is out of reach; drop -D",
                    team.ranks[peer]
                );
            }
        }
        let datatypes = self.plan.options.sweep.datatype.among(verifiable::DataType::ALL);
        driver.peer_kernels(&datatypes, &peers, stream.handle).map(Some)
    }
}
