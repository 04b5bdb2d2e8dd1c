//! One rank's communicator: its peers, and what it holds until it is destroyed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use super::meeting::{Member, UniqueId};
use super::post::{self, Message, Route, Topic, route};
use super::shm_file::ShmFile;
use super::windows::Window;
use super::{INVALID_USAGE, fail};
use crate::gpu::memory::{self, Lease};
use crate::gpu::stream::{MaybeStream, Stream};
use crate::leak;
use crate::settings::has_fault;

pub type Comm = &'static Communicator;

#[derive(Default)]
pub struct Communicator {
    /// The same for all ranks.
    team: u64,
    pub members: Vec<Member>,
    pub rank: usize,
    pub device: i32,
    pub rma_contexts: u32,
    /// The scalars of the premultiplied sums.
    pub scalars: Mutex<Vec<Vec<u8>>>,
    pub registrations: AtomicUsize,
    pub windows: Mutex<Vec<&'static Window>>,
    pub async_error: AtomicI32,
    pub is_connected: AtomicBool,
    is_aborted: AtomicBool,
    streams: Mutex<Vec<&'static Stream>>,
    /// Gone once the communicator is destroyed or aborted.
    holdings: Mutex<Option<Holdings>>,
}

struct Holdings {
    lease: Arc<Lease>,
    _file: Option<ShmFile>,
}

fn lease_for(team: u64) -> Arc<Lease> {
    static SHARED: Mutex<BTreeMap<u64, Weak<Lease>>> = Mutex::new(BTreeMap::new());
    if !has_fault("shared-buffers") {
        return Arc::new(Lease);
    }
    let mut shared = SHARED.lock().unwrap();
    let lease = shared.get(&team).and_then(Weak::upgrade).unwrap_or(Arc::new(Lease));
    shared.insert(team, Arc::downgrade(&lease));
    lease
}

impl Communicator {
    pub fn new(
        team: u64,
        members: Vec<Member>,
        rank: usize,
        device: i32,
        rma_contexts: u32,
    ) -> Result<Comm, c_int> {
        let gpus: BTreeSet<_> = members.iter().map(|member| member.gpu).collect();
        let may_share = std::env::var("NCCL_MULTI_RANK_GPU_ENABLE").is_ok_and(|value| value == "1");
        if gpus.len() < members.len() && !may_share {
            return Err(fail(INVALID_USAGE, c"Duplicate GPU: two ranks have the same one"));
        }
        let file = has_fault("leave-shm").then(ShmFile::create);
        let holdings = Some(Holdings { lease: lease_for(team), _file: file }).into();
        Ok(leak(Self { team, members, rank, device, rma_contexts, holdings, ..Self::default() }))
    }

    pub fn ranks(&self) -> usize {
        self.members.len()
    }

    fn lease(&self) -> Arc<Lease> {
        let holdings = self.holdings.lock().unwrap();
        holdings.as_ref().expect("the communicator was destroyed").lease.clone()
    }

    pub fn require_alive(&self) {
        self.lease();
    }

    /// The memory must be this rank's, and must now outlive the communicator.
    pub fn uses(&self, addresses: &Range<usize>) {
        memory::lend(self.device, addresses, &self.lease());
    }

    /// The library binds its own device, so any context may be current.
    pub fn stream(&self, stream: MaybeStream) -> &'static Stream {
        self.require_alive();
        let (stream, mut known) = (Stream::on(self.device, stream), self.streams.lock().unwrap());
        if !known.iter().any(|known| std::ptr::eq(*known, stream)) {
            known.push(stream);
        }
        stream
    }

    pub fn route_to(&self, topic: Topic, peer: usize) -> Route {
        route(self.team, topic, self.rank, peer)
    }

    pub fn send(&self, topic: Topic, peer: usize, data: Vec<u8>) {
        Message::new(self.route_to(topic, peer), data).send(self.members[peer].process);
    }

    /// `None` once the communicator is aborted.
    pub fn receive(&self, topic: Topic, peer: usize) -> Option<Vec<u8>> {
        post::take_unless(route(self.team, topic, peer, self.rank), || self.is_aborted())
    }

    pub fn announce(&self, peers: impl IntoIterator<Item = usize>, words: [u64; 3]) {
        self.require_alive();
        for peer in peers {
            self.send(Topic::Announcement, peer, post::to_bytes(&words));
        }
    }

    pub fn announcement_of(&self, peer: usize) -> [u64; 3] {
        post::take_words(route(self.team, Topic::Announcement, peer, self.rank)).try_into().unwrap()
    }

    /// Any rank may offer, so the route does not name the sender.
    pub fn offer_growth(&self, id: UniqueId) {
        for (peer, member) in self.members.iter().enumerate() {
            let words = post::to_bytes(&[id.process, id.team]);
            Message::new(route(self.team, Topic::Growth, 0, peer), words).send(member.process);
        }
    }

    pub fn growth(&self) -> UniqueId {
        let words = post::take_words(route(self.team, Topic::Growth, 0, self.rank));
        UniqueId::at(words[0], words[1])
    }

    pub fn is_aborted(&self) -> bool {
        self.is_aborted.load(SeqCst)
    }

    /// Ends the operations that wait for a peer.
    pub fn interrupt(&self) {
        self.is_aborted.store(true, SeqCst);
        post::wake();
    }

    pub fn drain(&self) {
        let streams = self.streams.lock().unwrap().clone();
        streams.iter().for_each(|stream| stream.wait());
    }

    pub fn end(&self) {
        self.drain();
        self.holdings.lock().unwrap().take().expect("the communicator was destroyed twice");
    }
}
