//! Control data between the processes of a job. No benchmark data passes through here.
//!
//! Every process has one socket to the first. That holds under MPI too, which then finds the
//! first process and gives the barrier, because only a side channel can tell who died or hangs.

mod launcher;
mod link;
#[cfg(feature = "mpi")]
pub mod mpi;
#[cfg(not(feature = "mpi"))]
#[path = "no_mpi.rs"]
pub mod mpi;
mod rendezvous;
mod start_line;
mod venue;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use records::failure::Status;
use rendezvous::{Hello, Listener};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use start_line::{ClockOffset, Nanos, Release, now};
use venue::Venue;

use crate::supervisor::{Event, Notice, Phase, Supervisor};
pub use launcher::{Environment, Kind, Launcher, environment};
pub use link::Link;
pub use venue::digest;

#[derive(Serialize, Deserialize)]
pub enum Message {
    Data(Vec<u8>),
    Notice(Notice),
    /// The job is over, so the link may close.
    Farewell(Status),
}

struct Delivery {
    from: u32,
    at: Nanos,
    bytes: Vec<u8>,
}

pub fn host_name() -> String {
    let name = gethostname::gethostname();
    name.to_string_lossy().split('.').next().unwrap_or_default().into()
}

pub struct World {
    pub process: u32,
    pub processes: u32,
    /// In the first process, to each of the others in order; in the others, to the first.
    links: Vec<Arc<Link>>,
    inbox: mpsc::Receiver<Delivery>,
    parting: Arc<AtomicBool>,
    supervisor: Supervisor,
    mpi: Option<mpi::Session>,
    clock: ClockOffset,
    last_release_took: Nanos,
}

impl World {
    pub fn join(launcher: &Launcher, needs_mpi: bool, supervisor: &Supervisor) -> Result<Self> {
        let env = environment();
        supervisor.board().enter(Phase::StartingMpi);
        let mpi = mpi::Session::start(launcher, &env, needs_mpi)?;
        let (process, processes) = match (&mpi, launcher.kind) {
            (Some(mpi), _) => mpi.place(),
            (None, Kind::Opaque(sign)) => bail!(
                "{sign} shows a launcher that does not say how many processes it started; \
                 set RANK and WORLD_SIZE, or build busbw with `--features mpi`"
            ),
            (None, _) => (launcher.process, launcher.processes),
        };
        ensure!(processes <= 65_536, "{processes} processes are more than the limit of 65536");
        supervisor.tell(Event::Placed { process });
        let (deliver, inbox) = mpsc::channel();
        let parting = Arc::new(AtomicBool::new(false));
        let mut links = Vec::new();
        if processes > 1 {
            let (venue, listener) = match &mpi {
                Some(mpi) => mpi.venue()?,
                None => {
                    let venue = Venue::from_variables(launcher, &env)?;
                    let listener =
                        (process == 0).then(|| Listener::open(&venue, processes)).transpose()?;
                    (venue, listener)
                }
            };
            supervisor.board().enter(Phase::Joining);
            let (own, limit) = (Hello::new(&venue, process, processes), supervisor.limit());
            let mut welcome = |peer: Hello, link: Arc<Link>| {
                supervisor.tell(Event::Linked {
                    process: peer.process,
                    host: peer.host,
                    link: link.clone(),
                });
                listen(
                    peer.process,
                    link.clone(),
                    deliver.clone(),
                    parting.clone(),
                    supervisor.clone(),
                );
                links.push((peer.process, link));
            };
            match listener {
                Some(listener) => listener.admit_all(&own, limit, welcome)?,
                None => rendezvous::call(&venue, &own, limit)
                    .map(|(peer, link)| welcome(peer, Arc::new(link)))?,
            }
        }
        links.sort_by_key(|&(process, _)| process);
        let links = links.into_iter().map(|(_, link)| link).collect();
        let (supervisor, clock) = (supervisor.clone(), ClockOffset::default());
        Ok(Self {
            process,
            processes,
            links,
            inbox,
            parting,
            supervisor,
            mpi,
            clock,
            last_release_took: 0,
        })
    }

    pub fn is_first(&self) -> bool {
        self.process == 0
    }

    /// The first process gets everyone's value, in order, and gives all the same reply.
    pub fn confer<T, R>(&mut self, own: T, decide: impl FnOnce(Vec<T>) -> Result<R>) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned + Clone,
    {
        let processes = self.processes as usize;
        self.confer_singly(own, |all| Ok(vec![decide(all)?; processes]))
    }

    /// The first process gets everyone's value, in order, and gives each its own reply.
    pub fn confer_singly<T, R>(
        &mut self,
        own: T,
        decide: impl FnOnce(Vec<T>) -> Result<Vec<R>>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        if !self.is_first() {
            send(&self.links[0], &own);
            return decode(&self.receive().bytes);
        }
        let others = self.receive_from_all().into_iter().map(|delivery| decode(&delivery.bytes));
        let mut replies =
            decide([Ok(own)].into_iter().chain(others).collect::<Result<_>>()?)?.into_iter();
        let own_reply = replies.next().context("no reply was decided")?;
        self.links.iter().zip(replies).for_each(|(link, reply)| send(link, &reply));
        Ok(own_reply)
    }

    pub fn barrier(&mut self) -> Result<()> {
        match &self.mpi {
            Some(mpi) => mpi.barrier(),
            None => self.confer((), |_| Ok(()))?,
        }
        Ok(())
    }

    /// A barrier that all processes leave at the same moment.
    pub fn start_together(&mut self) -> Result<()> {
        if self.mpi.is_some() { self.barrier() } else { self.common_moment().map(drop) }
    }

    /// Waits for a moment that is the same in all processes, and returns it.
    pub fn common_moment(&mut self) -> Result<Instant> {
        /// Covers a network's latency and the waking of two threads.
        const LEAD: Nanos = 300_000;
        if self.processes == 1 {
            return Ok(Instant::now());
        }
        let start = if self.is_first() {
            let arrivals = self.receive_from_all();
            let began = now();
            let start = began
                + LEAD
                + self.last_release_took.max(5_000 * Nanos::from(self.processes)) * 3 / 2;
            for (link, arrival) in self.links.iter().zip(arrivals) {
                send(link, &Release { heard: arrival.at, replied: now(), start });
            }
            self.last_release_took = now() - began;
            start
        } else {
            let asked = now();
            send(&self.links[0], &());
            let reply = self.receive();
            self.clock.local_start(asked, decode(&reply.bytes)?, reply.at)
        };
        while now() < start {
            thread::yield_now();
        }
        Ok(Instant::now() - Duration::from_nanos((now() - start) as u64))
    }

    /// For a job that has left ranks inside MPI, whose shutdown would wait for them.
    pub fn forgo_mpi_shutdown(&mut self) {
        self.mpi = None;
    }

    /// Ends the job. Every process leaves with the status that the first one decides.
    pub fn part(&mut self, decide: impl FnOnce() -> Result<Status>) -> Result<Status> {
        let status = if self.is_first() {
            self.receive_from_all();
            let status = decide()?;
            self.parting.store(true, Ordering::SeqCst);
            self.links.iter().for_each(|link| drop(link.send(&Message::Farewell(status))));
            status
        } else {
            send(&self.links[0], &());
            decode(&self.receive().bytes)?
        };
        self.supervisor.tell(Event::Parted);
        self.supervisor.board().enter(Phase::EndingMpi);
        if let Some(mpi) = self.mpi.take() {
            mpi.finish();
        }
        Ok(status)
    }

    fn receive(&self) -> Delivery {
        // With every link gone, the supervisor is already ending the process.
        self.inbox.recv().unwrap_or_else(|_| Supervisor::await_the_end())
    }

    fn receive_from_all(&self) -> Vec<Delivery> {
        let mut all: Vec<_> = self.links.iter().map(|_| self.receive()).collect();
        all.sort_by_key(|delivery| delivery.from);
        all
    }
}

/// A broken link is reported by its reader, so the error is not needed here.
fn send(link: &Link, value: &impl Serialize) {
    let _ = link.send(&Message::Data(encode(value)));
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("control data has a known length")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .context("another process sent something unexpected; run the same command in all of them")
}

fn listen(
    from: u32,
    link: Arc<Link>,
    deliver: mpsc::Sender<Delivery>,
    parting: Arc<AtomicBool>,
    supervisor: Supervisor,
) {
    let witness = supervisor.clone();
    let read = move || {
        let deliver = |bytes| drop(deliver.send(Delivery { from, at: now(), bytes }));
        loop {
            match link.receive(link::MESSAGE_LIMIT) {
                Ok(Message::Data(bytes)) => deliver(bytes),
                Ok(Message::Notice(notice)) => supervisor.tell(Event::Heard { from, notice }),
                Ok(Message::Farewell(status)) => return deliver(encode(&status)),
                Err(_) if parting.load(Ordering::SeqCst) => return,
                Err(_) => return supervisor.tell(Event::Lost { process: from }),
            }
        }
    };
    if let Err(error) = thread::Builder::new().stack_size(256 << 10).spawn(read) {
        let remedy = "raise `ulimit -u` and the container's limit of processes";
        witness.fail(anyhow::anyhow!(
            "rank 0 needs a thread for each process, and cannot start one ({error}); {remedy}"
        ));
    }
}
