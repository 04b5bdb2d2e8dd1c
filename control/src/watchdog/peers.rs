//! The processes that a watchdog is connected to: all others for rank 0, and rank 0 for the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use records::units::rank_list;

use super::hang::{Answer, Roll};
use super::{NameRanks, Notice};
use crate::connection::Connection;
use crate::world::Message;

pub struct Peer {
    host: String,
    connection: Arc<Connection>,
    /// To the latest roll call.
    pub answer: Option<Answer>,
    /// Whether it has said why it is about to exit.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Peers {
    pub by_process: BTreeMap<u32, Peer>,
    pub ranks_each: u32,
    pub name_ranks: Option<NameRanks>,
}

impl Peers {
    pub fn add(&mut self, process: u32, host: String, connection: Arc<Connection>) {
        // A second claim to a rank ends the job, and both claimants must hear of it.
        let key = if self.by_process.contains_key(&process) { u32::MAX } else { process };
        self.by_process.insert(key, Peer { host, connection, answer: None, has_failed: false });
    }

    pub fn is_empty(&self) -> bool {
        self.by_process.is_empty()
    }

    pub fn tell(&self, notice: Notice) {
        let message = Message::Notice(notice);
        self.by_process.values().for_each(|peer| drop(peer.connection.send(&message)));
    }

    pub fn call_roll(&mut self) {
        self.by_process.values_mut().for_each(|peer| peer.answer = None);
        self.tell(Notice::RollCall);
    }

    pub fn roll(&self) -> Roll {
        self.by_process.iter().map(|(&process, peer)| (process, peer.answer.clone())).collect()
    }

    pub fn name_process(&self, process: u32) -> String {
        self.name(&(process * self.ranks_each..(process + 1) * self.ranks_each).collect_vec())
    }

    pub fn name(&self, ranks: &[u32]) -> String {
        self.name_ranks.as_ref().and_then(|name| name(ranks)).unwrap_or_else(|| {
            let host_of = |rank: &u32| match self.by_process.get(&(rank / self.ranks_each)) {
                Some(peer) => peer.host.clone(),
                None => system::host_name(),
            };
            let hosts = ranks.iter().map(host_of).dedup().take(4).join(", ");
            format!("{} (host {hosts})", rank_list(ranks.iter().copied()))
        })
    }
}
