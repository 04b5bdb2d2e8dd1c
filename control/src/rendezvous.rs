//! Rank 0 listens and the other processes connect, in any order.
//!
//! The listener speaks first, so a process says nothing to a stranger that holds the port.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use records::failure::{Failure, Status, explain};
use records::units::rank_list;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::connection::{Connection, GREETING_LIMIT};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const TELL_JOBS_APART: &str = "give each job its own MASTER_PORT or BUSBW_JOB";

/// Where the processes of one job meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rendezvous {
    pub job: JobId,
    pub endpoint: Endpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobId {
    /// From what every process of the job is sure to be told.
    pub name: u64,
    /// The scheduler's job, which only some of the processes may inherit.
    pub allocation: Option<u64>,
}

impl JobId {
    pub fn matches(self, other: Self) -> bool {
        let allocations = self.allocation.zip(other.allocation);
        self.name == other.name && allocations.is_none_or(|(own, other)| own == other)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Endpoint {
    /// A Unix socket named after the job.
    Local,
    /// Rank 0 listens at one of the ports, and is reached by one of the names.
    Network { hosts: Vec<String>, ports: Vec<u16> },
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local => f.write_str("this machine's socket"),
            Self::Network { hosts, ports } => {
                write!(f, "{}, port {}", hosts.iter().take(4).join(" or "), ports[0])
            }
        }
    }
}

impl Rendezvous {
    /// Looked up for each attempt, since a pod's name may come to exist later than its peers.
    fn addresses(&self) -> Vec<SockAddr> {
        let Endpoint::Network { hosts, ports } = &self.endpoint else {
            return SockAddr::unix(self.socket_path()).into_iter().collect();
        };
        let found = hosts.iter().flat_map(|host| (host.as_str(), 0).to_socket_addrs()).flatten();
        let found = found.unique().cartesian_product(ports);
        found.map(|(address, &port)| SocketAddr::new(address.ip(), port).into()).collect()
    }

    fn socket_path(&self) -> PathBuf {
        let name = format!("busbw-{:016x}", self.job.name);
        match cfg!(target_os = "linux") {
            true => format!("\0{name}").into(),
            false => std::env::temp_dir().join(name),
        }
    }
}

/// What each side says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    job: JobId,
    version: String,
    pub process: u32,
    processes: u32,
    pub host: String,
    is_listener: bool,
}

impl Hello {
    pub fn new(rendezvous: &Rendezvous, process: u32, processes: u32) -> Self {
        let (version, host) = (env!("CARGO_PKG_VERSION").into(), system::host_name());
        Self { job: rendezvous.job, version, process, processes, host, is_listener: false }
    }

    fn must_match(&self, other: &Self) -> Result<()> {
        let who = format!("process {} (host {})", other.process, other.host);
        ensure!(
            other.version == self.version,
            "{who} runs busbw {}, and process 0 runs {}; install one version everywhere",
            other.version,
            self.version
        );
        ensure!(
            other.processes == self.processes && other.process < self.processes,
            "{who} counts {} processes in the job, and process 0 counts {}; give all the same WORLD_SIZE, and {TELL_JOBS_APART}",
            other.processes,
            self.processes
        );
        Ok(())
    }

    fn hear(&self, connection: Connection, limit: Duration) -> Option<(Self, Connection)> {
        connection.socket.set_read_timeout(Some(limit)).ok()?;
        let other: Self = connection.receive(GREETING_LIMIT).ok()?;
        connection.socket.set_read_timeout(None).ok()?;
        (other.is_listener != self.is_listener).then_some((other, connection))
    }
}

pub struct Listener {
    socket: Socket,
    /// Where there is no abstract namespace, the socket is a file.
    _file: Option<tempfile::TempPath>,
}

impl Listener {
    pub fn open(rendezvous: &Rendezvous, processes: u32) -> Result<Self> {
        let needed = u64::from(processes) + 256;
        let allowed = system::allow_open_files(2 * needed)?;
        ensure!(
            allowed >= needed,
            "rank 0 holds a socket for each of {processes} processes, but may open only {allowed} files; raise `ulimit -Hn` to {needed}"
        );
        Self::bind(rendezvous).or_else(|error| {
            // A job that we can't be told from may already have taken in some of our ranks.
            // Claiming rank 0 there stops it too.
            let own = Hello::new(rendezvous, 0, processes);
            let Some((other, connection)) = answers(rendezvous, &own).next() else {
                return Err(error);
            };
            if other.job.matches(own.job) {
                connection.send(&own)?;
            }
            bail!("another job answered at {}; {TELL_JOBS_APART}", rendezvous.endpoint)
        })
    }

    fn bind(rendezvous: &Rendezvous) -> Result<Self> {
        let Endpoint::Network { hosts, ports } = &rendezvous.endpoint else {
            let path = rendezvous.socket_path();
            let socket = listen_at(&SockAddr::unix(&path)?)
                .context("cannot open this job's socket; give each job its own BUSBW_JOB")?;
            let file =
                cfg!(not(target_os = "linux")).then(|| tempfile::TempPath::try_from_path(path));
            return Ok(Self { socket, _file: file.transpose()? });
        };
        let loopback = hosts.iter().exactly_one().ok().and_then(|host| match host.as_str() {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            literal => literal.parse().ok().filter(IpAddr::is_loopback),
        });
        let address =
            loopback.unwrap_or_else(|| match Socket::new(Domain::IPV6, Type::STREAM, None) {
                Ok(_) => Ipv6Addr::UNSPECIFIED.into(),
                Err(_) => Ipv4Addr::UNSPECIFIED.into(),
            });
        let attempts = ports.iter().map(|&port| listen_at(&SocketAddr::new(address, port).into()));
        let socket = attempts.find_or_last(Result::is_ok).expect("an endpoint has a port");
        let socket = socket.with_context(|| {
            format!("rank 0 cannot listen at port {}; set MASTER_PORT to a free one", ports[0])
        })?;
        Ok(Self { socket, _file: None })
    }

    pub fn port(&self) -> Option<u16> {
        Some(self.socket.local_addr().ok()?.as_socket()?.port())
    }

    /// Hands each of the other processes to `welcome` as it arrives.
    pub fn admit_all(
        self,
        own: &Hello,
        limit: Duration,
        mut welcome: impl FnMut(Hello, Connection) -> Result<()>,
    ) -> Result<()> {
        const POLL_TIME: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
        let (greeted, arrivals) = mpsc::channel();
        let mut present = vec![false; own.processes as usize];
        present[0] = true;
        let (mut wait, mut missing) = (Wait::new(limit), own.processes - 1);
        self.socket.set_nonblocking(true)?;
        while missing > 0 {
            wait.check(|| {
                let absent = (0..own.processes).filter(|&process| !present[process as usize]);
                format!("{} of {} did not join the job", rank_list(absent), own.processes)
            })?;
            let _ = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&POLL_TIME));
            if let Ok((socket, _)) = self.socket.accept() {
                let (own, greeted) = (Hello { is_listener: true, ..own.clone() }, greeted.clone());
                // On a thread of its own, a silent stranger holds nobody up.
                let _ = thread::Builder::new().spawn(move || {
                    greet(socket, &own).map(|arrival| greeted.send(arrival).is_ok())
                });
            }
            for (hello, connection) in arrivals.try_iter() {
                let process = hello.process as usize;
                // First, so that it hears why the job ends if it does not fit.
                welcome(hello.clone(), connection)?;
                own.must_match(&hello)?;
                ensure!(
                    !present[process],
                    "two processes claim rank {process}, so RANK repeats or another job answered; give each process its own RANK, and {TELL_JOBS_APART}"
                );
                present[process] = true;
                missing -= 1;
            }
        }
        Ok(())
    }
}

/// The wait for the other side: it says once that it is long, and then has a deadline.
struct Wait {
    started: Instant,
    limit: Duration,
    has_warned: bool,
}

impl Wait {
    const LONG: Duration = Duration::from_secs(30);
    const ADVICE: &str = "Check that every process started, and that all reach rank 0's host and port.\n\
        For ranks started by hand, set MASTER_ADDR across machines, and the same BUSBW_JOB in one machine.";

    fn new(limit: Duration) -> Self {
        Self { started: Instant::now(), limit, has_warned: false }
    }

    fn check(&mut self, trouble: impl Fn() -> String) -> Result<()> {
        let waited = self.started.elapsed();
        if waited > self.limit {
            let seconds = self.limit.as_secs_f64();
            let message = format!("after {seconds} s, {}\n{}", trouble(), Self::ADVICE);
            bail!(Failure::new(Status::TimedOut, message));
        }
        if waited > Self::LONG && !self.has_warned {
            self.has_warned = true;
            explain(&format!("still waiting: so far, {}\n{}", trouble(), Self::ADVICE));
        }
        Ok(())
    }
}

fn listen_at(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(address)?;
    socket.listen(4096)?;
    Ok(socket)
}

fn greet(socket: Socket, own: &Hello) -> Option<(Hello, Connection)> {
    socket.set_nonblocking(false).ok()?;
    let connection = Connection::new(socket);
    connection.send(own).ok()?;
    own.hear(connection, HANDSHAKE_TIME * 6).filter(|(other, _)| other.job.matches(own.job))
}

/// Tries until rank 0 of this job answers.
pub fn connect(
    rendezvous: &Rendezvous,
    own: &Hello,
    limit: Duration,
) -> Result<(Hello, Connection)> {
    /// A job frees its port once its ranks have joined, so one that is just ahead of ours is no error.
    const TIME_FOR_OTHER_JOB: Duration = Duration::from_secs(5);
    let endpoint = &rendezvous.endpoint;
    let has_spare_ports = matches!(endpoint, Endpoint::Network { ports, .. } if ports.len() > 1);
    let (mut wait, mut other_job_since) = (Wait::new(limit), None);
    loop {
        let mut other_job_answered = false;
        for (hello, connection) in answers(rendezvous, own) {
            if !hello.job.matches(own.job) {
                other_job_answered = true;
            } else if connection.send(own).is_ok() {
                return Ok((hello, connection));
            }
        }
        let trouble = match other_job_answered {
            true => format!("another job answered at {endpoint}; {TELL_JOBS_APART}"),
            false => format!("rank 0 did not answer at {endpoint}"),
        };
        other_job_since = other_job_answered.then(|| other_job_since.unwrap_or_else(Instant::now));
        let is_held = other_job_since.is_some_and(|since| since.elapsed() > TIME_FOR_OTHER_JOB);
        ensure!(has_spare_ports || !is_held, trouble);
        wait.check(|| trouble.clone())?;
        let pause = wait.started.elapsed() / 8;
        thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_secs(1)));
    }
}

/// The listeners of any job, as they answer. All addresses are tried at once, since some of a
/// host's lead nowhere and only time out.
fn answers(rendezvous: &Rendezvous, own: &Hello) -> mpsc::IntoIter<(Hello, Connection)> {
    let (answered, answers) = mpsc::channel();
    for address in rendezvous.addresses() {
        let (own, answered) = (own.clone(), answered.clone());
        let attempt = move || try_connect(&address, &own).map(|it| answered.send(it).is_ok());
        let _ = thread::Builder::new().spawn(attempt);
    }
    answers.into_iter()
}

fn try_connect(address: &SockAddr, own: &Hello) -> Option<(Hello, Connection)> {
    let socket = Socket::new(address.domain(), Type::STREAM, None).ok()?;
    socket.connect_timeout(address, HANDSHAKE_TIME).ok()?;
    own.hear(Connection::new(socket), HANDSHAKE_TIME)
}
