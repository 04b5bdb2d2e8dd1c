//! The calls that make, describe and end communicators.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;

use super::communicator::{Comm, Communicator};
use super::meeting::UniqueId;
use super::{INVALID_ARGUMENT, MAGIC, SYSTEM_ERROR, fail, group};
use crate::gpu::device;
use crate::settings::has_fault;
use crate::{Out, Status, give};

/// Where a new communicator goes, which the caller keeps valid until its group ends.
#[repr(transparent)]
struct NewComm(*mut Option<Comm>);

impl NewComm {
    fn set_up(self, wait: impl FnOnce() -> Result<Option<Comm>, c_int> + 'static) -> Status {
        // SAFETY: only the library's callers make a `NewComm`, on those terms.
        unsafe { group::give_later(self.0, true, wait) }
    }
}

/// `ncclConfig_t`, up to the field that matters here. An older caller's is shorter.
#[repr(C)]
struct Config {
    size: usize,
    magic: u32,
    version: u32,
    ignored: [u8; 68],
    rma_contexts: c_int,
}

/// Without settings, a communicator has its parent's.
fn rma_contexts(config: *const Config, parent: Option<Comm>) -> u32 {
    if config.is_null() {
        return parent.map_or(1, |parent| parent.rma_contexts);
    }
    // SAFETY: every version starts with these fields.
    let (size, magic, version) = unsafe { ((*config).size, (*config).magic, (*config).version) };
    assert!(magic == MAGIC && size >= 48, "the settings are not initialised");
    if size < size_of::<Config>() || version < 22_900 {
        return 1;
    }
    // SAFETY: the caller's struct is long enough to have it.
    match unsafe { (*config).rma_contexts } {
        c_int::MIN => 1,
        contexts => contexts.try_into().expect("numRmaCtx is negative"),
    }
}

/// Every rank goes to every id, so ranks whose lists differ do not meet.
fn join(
    out: NewComm,
    ids: &[UniqueId],
    ranks: c_int,
    rank: c_int,
    device: i32,
    contexts: u32,
) -> Status {
    if has_fault("no-shm") {
        return Err(fail(SYSTEM_ERROR, c"no room for a segment in /dev/shm"));
    }
    let (ids, rank) = (ids.to_vec(), rank as usize);
    ids.iter().for_each(|id| id.arrive(rank, ranks as usize, device));
    out.set_up(move || {
        let mut rosters: Vec<_> = ids.iter().map(|id| id.members(rank)).collect();
        Communicator::new(ids[0].team, rosters.remove(0), rank, device, contexts).map(Some)
    })
}

const NO_COLOUR: c_int = -1;

/// The `callers` of one colour form a communicator, in the order of their keys.
fn divide(
    out: NewComm,
    parent: Comm,
    callers: Vec<usize>,
    (colour, key): (c_int, c_int),
    config: *const Config,
) -> Status {
    let contexts = rma_contexts(config, Some(parent));
    parent.announce(callers.clone(), [colour as u64, key as u64, fastrand::u64(..)]);
    out.set_up(move || {
        let mut mates: Vec<_> =
            callers.into_iter().map(|peer| (peer, parent.announcement_of(peer))).collect();
        if colour == NO_COLOUR {
            return Ok(None);
        }
        mates.retain(|&(_, [theirs, ..])| theirs == colour as u64);
        mates.sort_by_key(|&(_, [_, key, _])| key as c_int);
        let rank = mates.iter().position(|&(peer, _)| peer == parent.rank).unwrap();
        let members = mates.iter().map(|&(peer, _)| parent.members[peer]).collect();
        let (_, [.., team]) = mates[0];
        Communicator::new(team, members, rank, parent.device, contexts).map(Some)
    })
}

export! {
    fn ncclGetUniqueId(id: Out<UniqueId>) { give(id, UniqueId::new()) }

    fn ncclCommInitRank(out: NewComm, ranks: c_int, id: UniqueId, rank: c_int) {
        join(out, &[id], ranks, rank, device::current(), 1)
    }

    fn ncclCommInitRankConfig(out: NewComm, ranks: c_int, id: UniqueId, rank: c_int, config: *const Config) {
        join(out, &[id], ranks, rank, device::current(), rma_contexts(config, None))
    }

    fn ncclCommInitRankScalable(out: NewComm, ranks: c_int, rank: c_int, count: c_int, ids: *const UniqueId, config: *const Config) {
        if !(1..=ranks).contains(&count) {
            return Err(fail(INVALID_ARGUMENT, c"there must be an id, and at most one for each rank"));
        }
        // SAFETY: the caller passes that many ids.
        let ids = unsafe { std::slice::from_raw_parts(ids, count as usize) };
        join(out, ids, ranks, rank, device::current(), rma_contexts(config, None))
    }

    fn ncclCommSplit(comm: Comm, colour: c_int, key: c_int, out: NewComm, config: *const Config) {
        divide(out, comm, (0..comm.ranks()).collect(), (colour, key), config)
    }

    fn ncclCommShrink(comm: Comm, excluded: *const c_int, count: c_int, out: NewComm, config: *const Config, _flags: c_int) {
        if excluded.is_null() || count <= 0 {
            return Err(fail(INVALID_ARGUMENT, c"no rank is excluded"));
        }
        // SAFETY: the caller passes that many ranks.
        let excluded = unsafe { std::slice::from_raw_parts(excluded, count as usize) };
        let staying: Vec<_> = (0..comm.ranks()).filter(|&rank| !excluded.contains(&(rank as c_int))).collect();
        assert!(staying.contains(&comm.rank), "an excluded rank must not call");
        assert_eq!(staying.len() + excluded.len(), comm.ranks(), "an excluded rank is repeated or unknown");
        divide(out, comm, staying, (0, 0), config)
    }

    // The old ranks learn the id from the library, and the new ones from its caller.
    fn ncclCommGetUniqueId(comm: Comm, out: Out<UniqueId>) {
        comm.require_alive();
        let id = UniqueId::new();
        comm.offer_growth(id);
        give(out, id)
    }

    fn ncclCommGrow(comm: Option<Comm>, ranks: c_int, id: Option<&UniqueId>, rank: c_int, out: NewComm, config: *const Config) {
        let contexts = rma_contexts(config, comm);
        match (comm, id, rank) {
            (None, Some(&id), 0..) => join(out, &[id], ranks, rank, device::current(), contexts),
            (Some(comm), _, -1) if ranks as usize > comm.ranks() => {
                join(out, &[comm.growth()], ranks, comm.rank as c_int, comm.device, contexts)
            }
            _ => Err(fail(INVALID_ARGUMENT, c"an old rank passes -1 and a larger size, and a new one its rank and the id")),
        }
    }

    fn ncclCommCount(comm: Comm, ranks: Out<c_int>) { give(ranks, comm.ranks() as c_int) }
    fn ncclCommUserRank(comm: Comm, rank: Out<c_int>) { give(rank, comm.rank as c_int) }
    fn ncclCommGetAsyncError(comm: Comm, error: Out<c_int>) { give(error, comm.async_error.load(SeqCst)) }

    fn ncclCommFinalize(comm: Comm) {
        comm.require_alive();
        comm.drain();
        Ok(())
    }

    fn ncclCommDestroy(comm: Option<Comm>) {
        if let Some(comm) = comm {
            assert_eq!(comm.registrations.load(SeqCst), 0, "buffers are still registered");
            comm.end();
        }
        Ok(())
    }

    fn ncclCommAbort(comm: Option<Comm>) {
        if let Some(comm) = comm {
            comm.interrupt();
            comm.end();
        }
        Ok(())
    }
}
