//! A process's control thread: it hands commands to its ranks, and gives up on those that stop moving.
//!
//! It speaks to other processes through sockets alone, so a rank that is stuck inside MPI does no harm.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};

use anyhow::{Context, Result};
use control::World;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use system::threads::CANNOT_START;

use super::rank_worker::{Command, RankWorker, Reply};
use crate::job::Session;
use crate::measure::Series;

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub reply: Reply,
    /// How far the rank got with its command. All ranks of a test take the same steps.
    pub steps: u64,
}

#[derive(Clone, Serialize, Deserialize)]
enum Instruction {
    /// Each for one of the process's ranks, counted from its first.
    Run(Vec<(usize, Command)>),
    /// Whether some ranks, anywhere, will never finish their test.
    End { has_stuck_ranks: bool },
}

enum Event {
    Replied(usize, Reply),
    /// With the number of the batch of commands that stalled.
    Stalled(u64),
}

pub struct Agent<'a> {
    session: &'a Session,
    pub world: &'a mut World,
    workers: Vec<Sender<Command>>,
    events: (Sender<Event>, Receiver<Event>),
    batches: u64,
}

impl<'a> Agent<'a> {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        session: &'a Session,
        world: &'a mut World,
        series: Series<'a>,
    ) -> Result<Self>
    where
        'a: 'scope,
    {
        let (events, mut workers) = (mpsc::channel(), Vec::new());
        let heartbeats = session.watchdog.progress().heartbeats();
        for (local, (info, heartbeat)) in session.own_ranks().iter().zip(heartbeats).enumerate() {
            let (sender, commands) = mpsc::channel();
            let worker = RankWorker { session, info, heartbeat, series };
            let events = events.0.clone();
            let serve = move || {
                worker.serve(commands, |reply| drop(events.send(Event::Replied(local, reply))))
            };
            thread::Builder::new().spawn_scoped(scope, serve).context(CANNOT_START)?;
            workers.push(sender);
        }
        Ok(Self { session, world, workers, events, batches: 0 })
    }

    /// In rank 0: has ranks of the whole job run commands, and gives each one's answer.
    pub fn command(
        &mut self,
        commands: impl IntoIterator<Item = (u32, Command)>,
    ) -> Result<HashMap<u32, Answer>> {
        let ranks_each = self.workers.len();
        let mut shares = vec![Vec::new(); self.world.processes as usize];
        for (rank, command) in commands {
            shares[rank as usize / ranks_each].push((rank as usize % ranks_each, command));
        }
        let own = shares[0].clone();
        self.world
            .gather_scatter((), |_| Ok(shares.into_iter().map(Instruction::Run).collect()))?;
        let (own, mut answers) = (self.run(own), HashMap::new());
        self.world.gather_bcast(own, |all| {
            answers.extend(all.into_iter().flatten());
            Ok(())
        })?;
        Ok(answers)
    }

    /// In rank 0: ends the others' `follow`.
    pub fn dismiss(&mut self, has_stuck_ranks: bool) -> Result<()> {
        self.world.gather_bcast((), |_| Ok(Instruction::End { has_stuck_ranks })).map(drop)
    }

    /// In the other processes: runs commands until dismissed, and says whether any rank is stuck.
    pub fn follow(&mut self) -> Result<bool> {
        loop {
            match self.world.gather_scatter((), |_| unreachable!("only rank 0 replies"))? {
                Instruction::Run(commands) => {
                    let answers = self.run(commands);
                    self.world.gather_bcast(answers, |_| Ok(()))?
                }
                Instruction::End { has_stuck_ranks } => return Ok(has_stuck_ranks),
            }
        }
    }

    fn run(&mut self, commands: Vec<(usize, Command)>) -> Vec<(u32, Answer)> {
        let watchdog = &self.session.watchdog;
        let before = watchdog.progress().ranks();
        let busy = commands.iter().map(|&(local, _)| local).collect_vec();
        for (local, command) in commands {
            self.workers[local].send(command).expect("a rank's thread outlasts its agent");
        }
        self.batches += 1;
        let batch = self.batches;
        let events = self.events.0.clone();
        let mut replies = HashMap::new();
        let on_stall = move || drop(events.send(Event::Stalled(batch)));
        watchdog.diverting_stalls(on_stall, || {
            while replies.len() < busy.len() {
                match self.events.1.recv().expect("we hold a sender") {
                    Event::Replied(local, reply) if busy.contains(&local) => {
                        _ = replies.insert(local, reply)
                    }
                    Event::Stalled(stalled) if stalled == batch => break,
                    // A rank that was given up may still answer, long after.
                    Event::Replied(..) | Event::Stalled(_) => {}
                }
            }
        });
        let after = watchdog.progress().ranks();
        let answer = |local: usize| {
            let reply = replies.remove(&local).unwrap_or(Reply::Stuck(after[local].phase));
            let steps = after[local].position - before[local].position;
            (self.session.own_ranks()[local].rank, Answer { reply, steps })
        };
        busy.into_iter().map(answer).collect()
    }
}
