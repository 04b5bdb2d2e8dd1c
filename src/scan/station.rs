//! A process's control thread: it hands orders to its ranks, and gives up on those that stop moving.
//!
//! It speaks to other processes through sockets alone, so a rank that is stuck inside MPI does no harm.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::seat::{Order, Reply, Seat};
use crate::harness::Series;
use crate::session::Session;
use crate::world::World;

const TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub reply: Reply,
    /// How far the rank got with its order. All ranks of a test take the same steps.
    pub steps: u64,
}

#[derive(Clone, Serialize, Deserialize)]
enum Bulletin {
    /// Each for one of the process's ranks, counted from its first.
    Orders(Vec<(usize, Order)>),
    /// Whether some ranks, anywhere, will never finish their test.
    End { abandons: bool },
}

pub struct Station<'a> {
    session: &'a Session,
    world: &'a mut World,
    orders: Vec<Sender<Order>>,
    replies: Receiver<(usize, Reply)>,
    pub patience: Option<Duration>,
}

impl<'a> Station<'a> {
    pub fn open<'scope>(
        scope: &'scope Scope<'scope, '_>,
        session: &'a Session,
        world: &'a mut World,
        series: Series,
        patience: Option<Duration>,
    ) -> Result<Self>
    where
        'a: 'scope,
    {
        let (answer, replies) = mpsc::channel();
        let mut orders = Vec::new();
        for (local, member) in session.members().iter().enumerate() {
            let ((order, inbox), answer) = (mpsc::channel(), answer.clone());
            let pulse = session.supervisor.board().pulse(local);
            thread::Builder::new().spawn_scoped(scope, move || {
                let seat = Seat { session, member, pulse: &pulse, series };
                seat.serve(inbox, |reply| drop(answer.send((local, reply))))
            })?;
            orders.push(order);
        }
        Ok(Self { session, world, orders, replies, patience })
    }

    pub fn world(&mut self) -> &mut World {
        self.world
    }

    /// In the first process: has ranks of the whole job obey, and gives each one's answer.
    pub fn command(
        &mut self,
        orders: impl IntoIterator<Item = (u32, Order)>,
    ) -> Result<HashMap<u32, Answer>> {
        let ranks_each = self.orders.len();
        let mut shares = vec![Vec::new(); self.world.processes as usize];
        for (rank, order) in orders {
            shares[rank as usize / ranks_each].push((rank as usize % ranks_each, order));
        }
        let own = shares[0].clone();
        self.world.confer_singly((), |_| Ok(shares.into_iter().map(Bulletin::Orders).collect()))?;
        let (own, mut answers) = (self.obey(own), HashMap::new());
        self.world.confer(own, |all| {
            answers.extend(all.into_iter().flatten());
            Ok(())
        })?;
        Ok(answers)
    }

    /// In the first process: ends the others' `follow`.
    pub fn dismiss(&mut self, abandons: bool) -> Result<()> {
        self.world.confer((), |_| Ok(Bulletin::End { abandons })).map(drop)
    }

    /// In the other processes: obeys until dismissed, and says whether ranks were abandoned.
    pub fn follow(&mut self) -> Result<bool> {
        loop {
            match self
                .world
                .confer_singly((), |_| unreachable!("only the first process decides"))?
            {
                Bulletin::Orders(orders) => {
                    let answers = self.obey(orders);
                    self.world.confer(answers, |_| Ok(()))?
                }
                Bulletin::End { abandons } => return Ok(abandons),
            }
        }
    }

    fn obey(&mut self, orders: Vec<(usize, Order)>) -> Vec<(u32, Answer)> {
        let board = self.session.supervisor.board();
        let (before, busy) = (board.whereabouts(), orders.iter().map(|it| it.0).collect_vec());
        for (local, order) in orders {
            self.orders[local].send(order).expect("a rank's thread outlasts its station");
        }
        let (mut replies, mut seen, mut stalled) = (HashMap::new(), before.clone(), Duration::ZERO);
        while replies.len() < busy.len() && self.patience.is_none_or(|limit| stalled <= limit) {
            // A rank that was given up may still answer, long after.
            if let Ok((local, reply)) = self.replies.recv_timeout(TICK) {
                replies.extend(busy.contains(&local).then_some((local, reply)));
                continue;
            }
            // Counted in ticks, so that a job that was suspended is not taken to hang.
            let now = board.whereabouts();
            stalled = if now == seen { stalled + TICK } else { Duration::ZERO };
            seen = now;
            // This wait has its own deadline, which the job's watchdog must not forestall.
            board.pulse(0).beat();
        }
        let after = board.whereabouts();
        let answer = |local: usize| {
            let reply = replies.remove(&local).unwrap_or(Reply::Stuck(after[local].phase));
            let steps = after[local].position - before[local].position;
            (self.session.members()[local].rank, Answer { reply, steps })
        };
        busy.into_iter().map(answer).collect()
    }
}
