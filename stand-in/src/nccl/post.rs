//! Messages between ranks, which wait in their receiver's process until they are taken.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex};

use super::socket;
use crate::gpu::memory;

#[derive(Clone, Copy)]
pub enum Topic {
    /// To the maker of a unique id.
    Arrival,
    /// Its answer.
    Roster,
    /// What a rank contributes to a call that sets something up.
    Announcement,
    /// The id at which a communicator grows.
    Growth,
    Data,
    Receipt,
    /// Of a context.
    Signal(u32),
}

/// Messages on one route keep their order.
pub type Route = [u64; 4];

pub fn route(team: u64, topic: Topic, from: usize, to: usize) -> Route {
    let topic = match topic {
        Topic::Arrival => 0,
        Topic::Roster => 1,
        Topic::Announcement => 2,
        Topic::Growth => 3,
        Topic::Data => 4,
        Topic::Receipt => 5,
        Topic::Signal(context) => 6 + u64::from(context),
    };
    [team, topic, from as u64, to as u64]
}

pub struct Message {
    pub route: Route,
    /// A put's data goes to this device address as it arrives, and only an empty message waits.
    pub lands_at: Option<usize>,
    pub data: Vec<u8>,
}

static WAITING: Mutex<BTreeMap<Route, VecDeque<Vec<u8>>>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

impl Message {
    pub fn new(route: Route, data: Vec<u8>) -> Self {
        Self { route, lands_at: None, data }
    }

    pub fn send(self, process: u64) {
        if process == socket::this_process() {
            self.deliver()
        } else {
            socket::send(process, &self)
        }
    }

    pub fn deliver(mut self) {
        if let Some(address) = self.lands_at {
            memory::write(memory::owner(address), address, &std::mem::take(&mut self.data));
        }
        WAITING.lock().unwrap().entry(self.route).or_default().push_back(self.data);
        CHANGED.notify_all();
    }
}

/// Waits for a message, or until `gives_up`. Whoever changes that answer calls [`wake`].
pub fn take_unless(route: Route, gives_up: impl Fn() -> bool) -> Option<Vec<u8>> {
    let mut waiting = WAITING.lock().unwrap();
    while !gives_up() {
        if let Some(data) = waiting.get_mut(&route).and_then(VecDeque::pop_front) {
            return Some(data);
        }
        waiting = CHANGED.wait(waiting).unwrap();
    }
    None
}

pub fn wake() {
    let _waiting = WAITING.lock().unwrap();
    CHANGED.notify_all();
}

pub fn take_words(route: Route) -> Vec<u64> {
    to_words(&take_unless(route, || false).unwrap())
}

pub fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

pub fn to_words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect()
}
