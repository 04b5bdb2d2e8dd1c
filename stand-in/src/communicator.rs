//! Ranks that exchange messages, and the groups in which they do.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use verifiable::Op;
use verifiable::plain::Arithmetic;

use crate::stream::Stream;
use crate::{has_fault, memory};

#[derive(Default)]
pub struct Post {
    joined: usize,
    /// By sender and receiver.
    messages: HashMap<(usize, usize), VecDeque<Vec<u8>>>,
}

#[derive(Default)]
pub struct Team {
    post: Mutex<Post>,
    changed: Condvar,
}

impl Team {
    fn once(&self, is_ready: impl Fn(&mut Post) -> bool) -> MutexGuard<'_, Post> {
        let post = self.changed.wait_while(self.post.lock().unwrap(), |post| !is_ready(post));
        // The caller is about to change it.
        self.changed.notify_all();
        post.unwrap()
    }
}

pub struct Communicator {
    pub team: &'static Team,
    pub rank: usize,
    pub ranks: usize,
    pub device: i32,
    /// The scalars of the premultiplied sums.
    pub scalars: Mutex<Vec<Vec<u8>>>,
    pub registrations: AtomicUsize,
    pub async_error: AtomicI32,
}

/// A peer, and the addresses of what goes to it or comes from it.
pub type Part = (usize, Range<usize>);

pub struct Reduction {
    pub arithmetic: Arithmetic,
    pub scalar: Option<Vec<u8>>,
}

/// Any call. In a reduction, all receives have the same addresses.
pub struct Operation {
    pub communicator: &'static Communicator,
    pub sends: Vec<Part>,
    pub receives: Vec<Part>,
    pub reduction: Option<Reduction>,
}

impl Operation {
    fn send(&self) {
        let Communicator { team, rank, device, .. } = *self.communicator;
        for (peer, addresses) in &self.sends {
            let mut data = memory::with(device, addresses.clone(), |data| data.to_vec());
            match &self.reduction {
                Some(Reduction { arithmetic, scalar: Some(scalar) }) => {
                    let scalars = scalar.repeat(data.len() / scalar.len());
                    Arithmetic { op: Op::Prod, ..*arithmetic }.combine(&mut data, &scalars);
                }
                Some(Reduction { arithmetic, .. }) => arithmetic.scale(rank as u32, &mut data),
                None => {}
            }
            team.once(|_| true).messages.entry((rank, *peer)).or_default().push_back(data);
        }
    }

    fn receive(&self) {
        let Communicator { team, rank, device, .. } = *self.communicator;
        let is_corrupted = rank == 1 && has_fault("corrupt");
        for (index, (peer, addresses)) in self.receives.iter().enumerate() {
            let route = (*peer, rank);
            let mut post = team.once(|post| !post.messages.entry(route).or_default().is_empty());
            let data = post.messages.get_mut(&route).unwrap().pop_front().unwrap();
            drop(post);
            memory::with(device, addresses.clone(), |out| {
                match &self.reduction {
                    Some(reduction) if index > 0 => reduction.arithmetic.combine(out, &data),
                    _ => out.copy_from_slice(&data),
                }
                if index + 1 == self.receives.len() {
                    self.reduction.iter().for_each(|reduction| reduction.arithmetic.finish(out));
                    out.last_mut().into_iter().for_each(|last| *last ^= u8::from(is_corrupted));
                }
            });
        }
    }

    /// A send ends only when it is received, so calls that belong in one group deadlock outside it.
    fn await_receivers(&self) {
        let Communicator { team, rank, .. } = *self.communicator;
        for &(peer, _) in &self.sends {
            drop(team.once(|post| post.messages[&(rank, peer)].is_empty()));
        }
    }
}

/// What a thread has asked for since its outermost group began.
#[derive(Default)]
pub struct Group {
    depth: u32,
    pub joining: Vec<&'static Communicator>,
    pub operations: Vec<(&'static Stream, Operation)>,
}

thread_local! {
    static GROUP: RefCell<Group> = RefCell::default();
}

pub fn start_group() {
    GROUP.with_borrow_mut(|group| group.depth += 1);
}

/// A call outside any group is a group by itself.
pub fn grouped(add: impl FnOnce(&mut Group)) {
    start_group();
    GROUP.with_borrow_mut(add);
    end_group();
}

pub fn end_group() {
    let Group { joining, mut operations, .. } = GROUP.with_borrow_mut(|group| {
        group.depth = group.depth.checked_sub(1).expect("no group began");
        if group.depth == 0 { std::mem::take(group) } else { Group::default() }
    });
    joining.iter().for_each(|own| own.team.once(|_| true).joined += 1);
    joining.iter().for_each(|own| drop(own.team.once(|post| post.joined == own.ranks)));
    while let Some(&(stream, _)) = operations.first() {
        let own = operations.extract_if(.., |(other, _)| std::ptr::eq(*other, stream));
        let own: Vec<_> = own.map(|(_, operation)| operation).collect();
        stream.push(Arc::new(move || {
            own.iter().for_each(Operation::send);
            own.iter().for_each(Operation::receive);
            own.iter().for_each(Operation::await_receivers);
        }));
    }
}
