//! The processes of a job, and the control data between them.
//!
//! Every process has one socket to rank 0. That holds under MPI too, which then finds rank 0 and
//! gives the barrier, because only a side channel can tell who died or hangs.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use records::failure::Status;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use system::mpi::CommWorld;

use crate::clock_sync::{ClockOffset, Nanos, Release, now};
use crate::connection::{Connection, MESSAGE_LIMIT, decode, encode};
use crate::launch::{Bootstrap, Launcher, MpiUse};
use crate::rendezvous::{self, Hello};
use crate::watchdog::{Event, Notice, Phase, Watchdog};

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Data(Vec<u8>),
    Notice(Notice),
    /// The job is over, so the connection may close.
    Finalize(Status),
}

struct Delivery {
    from: u32,
    at: Nanos,
    bytes: Vec<u8>,
}

pub struct World {
    pub process: u32,
    pub processes: u32,
    /// Taken away by a job that leaves ranks inside MPI, whose shutdown would wait for them.
    pub mpi: Option<CommWorld>,
    /// In rank 0, to each of the others in order; in the others, to rank 0.
    connections: Vec<Arc<Connection>>,
    inbox: mpsc::Receiver<Delivery>,
    watchdog: Watchdog,
    clock: ClockOffset,
    last_release_took: Nanos,
}

impl World {
    pub fn join(launcher: &Launcher, usage: MpiUse, watchdog: &Watchdog) -> Result<Self> {
        watchdog.progress().enter(Phase::StartingMpi);
        let mut bootstrap = Bootstrap::start(launcher, usage)?;
        let (process, processes) = (bootstrap.process, bootstrap.processes);
        ensure!(processes <= 65_536, "{processes} processes are more than the limit of 65536");
        watchdog.tell(Event::Placed { process });
        let (deliver, inbox) = mpsc::channel();
        let mut connections = Vec::new();
        let mut welcome = |peer: Hello, connection: Connection| {
            let (process, connection) = (peer.process, Arc::new(connection));
            connections.push((process, connection.clone()));
            let known = connection.clone();
            watchdog.tell(Event::Connected { process, host: peer.host, connection: known });
            listen(process, connection, deliver.clone(), watchdog.clone())
        };
        if processes > 1 {
            let (rendezvous, listener) = bootstrap.rendezvous(launcher)?;
            watchdog.progress().enter(Phase::Joining);
            let own = Hello::new(&rendezvous, process, processes);
            let limit = watchdog.timeouts().setup;
            match listener {
                Some(listener) => listener.admit_all(&own, limit, welcome)?,
                None => {
                    let (peer, connection) = rendezvous::connect(&rendezvous, &own, limit)?;
                    welcome(peer, connection)?
                }
            }
        }
        connections.sort_by_key(|&(process, _)| process);
        Ok(Self {
            process,
            processes,
            mpi: bootstrap.mpi,
            connections: connections.into_iter().map(|(_, connection)| connection).collect(),
            inbox,
            watchdog: watchdog.clone(),
            clock: ClockOffset::default(),
            last_release_took: 0,
        })
    }

    pub fn is_root(&self) -> bool {
        self.process == 0
    }

    /// Rank 0 gets every process's value, in order, and gives all the same reply.
    pub fn gather_bcast<T, R>(
        &mut self,
        own: T,
        reply: impl FnOnce(Vec<T>) -> Result<R>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned + Clone,
    {
        let processes = self.processes as usize;
        self.gather_scatter(own, |all| Ok(vec![reply(all)?; processes]))
    }

    /// Rank 0 gets every process's value, in order, and gives each its own reply.
    pub fn gather_scatter<T, R>(
        &mut self,
        own: T,
        reply: impl FnOnce(Vec<T>) -> Result<Vec<R>>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        if !self.is_root() {
            send(&self.connections[0], &own);
            return decode(&self.receive().bytes);
        }
        let others = self.receive_from_all().into_iter().map(|delivery| decode(&delivery.bytes));
        let all = [Ok(own)].into_iter().chain(others).collect::<Result<_>>()?;
        let mut replies = reply(all)?.into_iter();
        let own_reply = replies.next().context("there is no reply for rank 0")?;
        self.connections.iter().zip(replies).for_each(|(peer, reply)| send(peer, &reply));
        Ok(own_reply)
    }

    pub fn barrier(&mut self) -> Result<()> {
        match &self.mpi {
            Some(mpi) => mpi.barrier(),
            None => self.gather_bcast((), |_| Ok(())),
        }
    }

    /// A barrier that all processes leave at the same time.
    pub fn start_together(&mut self) -> Result<()> {
        if self.mpi.is_some() { self.barrier() } else { self.common_start().map(drop) }
    }

    /// Waits for a start time that is the same in all processes, and returns it.
    pub fn common_start(&mut self) -> Result<Instant> {
        /// Covers a network's latency and the waking of two threads.
        const LEAD: Nanos = 300_000;
        if self.processes == 1 {
            return Ok(Instant::now());
        }
        let start = if self.is_root() {
            let arrivals = self.receive_from_all();
            let began = now();
            let time_to_release = self.last_release_took.max(5_000 * Nanos::from(self.processes));
            let start = began + LEAD + time_to_release * 3 / 2;
            for (peer, arrival) in self.connections.iter().zip(arrivals) {
                send(peer, &Release { heard: arrival.at, replied: now(), start });
            }
            self.last_release_took = now() - began;
            start
        } else {
            let asked = now();
            send(&self.connections[0], &());
            let reply = self.receive();
            self.clock.local_start(asked, decode(&reply.bytes)?, reply.at)
        };
        while now() < start {
            thread::yield_now();
        }
        Ok(Instant::now() - Duration::from_nanos((now() - start) as u64))
    }

    /// Ends the job. Every process leaves with the status that `conclude` gives in rank 0.
    pub fn finalize(&mut self, conclude: impl FnOnce() -> Result<Status>) -> Result<Status> {
        self.watchdog.progress().enter(Phase::Finalizing);
        let status = if self.is_root() {
            self.receive_from_all();
            let status = conclude()?;
            self.watchdog.tell(Event::Finalized(status));
            self.connections.iter().for_each(|peer| drop(peer.send(&Message::Finalize(status))));
            status
        } else {
            send(&self.connections[0], &());
            decode(&self.receive().bytes)?
        };
        self.watchdog.progress().enter(Phase::EndingMpi);
        self.mpi.take().map_or(Ok(()), CommWorld::finalize).map(|()| status)
    }

    fn receive(&self) -> Delivery {
        // With every connection gone, the watchdog is already ending the process.
        self.inbox.recv().unwrap_or_else(|_| Watchdog::await_the_end())
    }

    fn receive_from_all(&self) -> Vec<Delivery> {
        let mut all: Vec<_> = self.connections.iter().map(|_| self.receive()).collect();
        all.sort_by_key(|delivery| delivery.from);
        all
    }
}

/// A broken connection is reported by its reader, so the error is not needed here.
fn send(connection: &Connection, value: &impl Serialize) {
    let _ = connection.send(&Message::Data(encode(value)));
}

fn listen(
    from: u32,
    connection: Arc<Connection>,
    deliver: mpsc::Sender<Delivery>,
    watchdog: Watchdog,
) -> Result<()> {
    let read = move || {
        let deliver = |bytes| drop(deliver.send(Delivery { from, at: now(), bytes }));
        loop {
            match connection.receive(MESSAGE_LIMIT) {
                Ok(Message::Data(bytes)) => deliver(bytes),
                Ok(Message::Notice(notice)) => watchdog.tell(Event::Heard { from, notice }),
                Ok(Message::Finalize(status)) => {
                    watchdog.tell(Event::Finalized(status));
                    return deliver(encode(&status));
                }
                Err(_) => return watchdog.tell(Event::Lost { process: from }),
            }
        }
    };
    thread::Builder::new().stack_size(256 << 10).spawn(read).map(drop).context(
        "rank 0 needs a thread for each process; raise `ulimit -u` and the container's limit of processes",
    )
}
