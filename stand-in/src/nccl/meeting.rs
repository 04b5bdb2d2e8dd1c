//! Unique ids, at which ranks learn of each other.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::post::{self, Message, Topic, route, to_bytes};
use super::socket;
use crate::gpu::device;
use crate::spawn;

/// Where a rank runs.
#[derive(Clone, Copy)]
pub struct Member {
    pub process: u64,
    /// Equal for ranks that the library takes to be on the same GPU.
    pub gpu: u64,
}

impl Member {
    fn here(device: i32) -> Self {
        let gpu = (std::env::var_os("NCCL_HOSTID"), device::physical(device));
        let gpu = BuildHasherDefault::<DefaultHasher>::new().hash_one(gpu);
        Self { process: socket::this_process(), gpu }
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct UniqueId {
    pub process: u64,
    pub team: u64,
    unused: [u8; 112],
}

impl UniqueId {
    pub fn at(process: u64, team: u64) -> Self {
        Self { process, team, unused: [0; 112] }
    }

    /// It serves one communicator.
    pub fn new() -> Self {
        let team = fastrand::u64(..);
        spawn(move || introduce(team));
        Self::at(socket::this_process(), team)
    }

    /// Does not wait, so that one thread can bring several ranks.
    pub fn arrive(self, rank: usize, ranks: usize, device: i32) {
        assert!(rank < ranks, "there is no rank {rank} among {ranks}");
        let Member { process, gpu } = Member::here(device);
        let arrival = to_bytes(&[rank as u64, ranks as u64, process, gpu]);
        Message::new(route(self.team, Topic::Arrival, 0, 0), arrival).send(self.process);
    }

    /// Waits until all have arrived.
    pub fn members(self, rank: usize) -> Vec<Member> {
        let roster = post::take_words(route(self.team, Topic::Roster, 0, rank));
        roster.as_chunks().0.iter().map(|&[process, gpu]| Member { process, gpu }).collect()
    }
}

fn introduce(team: u64) {
    let next =
        || -> [u64; 4] { post::take_words(route(team, Topic::Arrival, 0, 0)).try_into().unwrap() };
    let mut arrivals = vec![next()];
    let size = arrivals[0][1];
    arrivals.extend((1..size).map(|_| next()));
    arrivals.sort();
    let mut roster = Vec::new();
    for (expected, &[rank, ranks, process, gpu]) in (0..).zip(&arrivals) {
        assert_eq!(ranks, size, "the ranks disagree on their number");
        assert_eq!(rank, expected, "two ranks have the same number");
        roster.extend(to_bytes(&[process, gpu]));
    }
    // This process hears last, since it may exit as soon as it has.
    arrivals.sort_by_key(|&[_, _, process, _]| process == socket::this_process());
    for [rank, _, process, _] in arrivals {
        Message::new(route(team, Topic::Roster, 0, rank as usize), roster.clone()).send(process);
    }
}
