//! The first process listens and the others call, in any order.
//!
//! The listener speaks first, so a caller says nothing to a stranger that holds the port.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use records::failure::{Failure, Status, explain};
use records::units::rank_list;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use socket2::{Domain, SockAddr, Socket, Type};

use super::link::{GREETING_LIMIT, Link};
use super::venue::{Door, Venue};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What each side says of itself. Its layout must stay, so that versions can tell that they differ.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub job: u64,
    pub version: String,
    pub process: u32,
    pub processes: u32,
    pub host: String,
    pub is_caller: bool,
}

impl Hello {
    pub fn new(venue: &Venue, process: u32, processes: u32) -> Self {
        Self {
            job: venue.job,
            version: VERSION.into(),
            process,
            processes,
            host: super::host_name(),
            is_caller: process != 0,
        }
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
            "{who} counts {} processes in the job, and process 0 counts {}; give all the same WORLD_SIZE",
            other.processes,
            self.processes
        );
        Ok(())
    }
}

pub struct Listener {
    socket: Socket,
    /// Where there is no abstract namespace, the socket is a file.
    _file: Option<tempfile::TempPath>,
}

impl Listener {
    pub fn open(venue: &Venue, processes: u32) -> Result<Self> {
        make_room_for_links(processes)?;
        let Door::Network { hosts, ports } = &venue.door else {
            let path = local_path(venue.job);
            let socket = listen_at(&SockAddr::unix(&path)?).context(
                "cannot open this job's socket, so rank 0 may be running twice; give each job its own BUSBW_JOB",
            )?;
            let file = cfg!(not(target_os = "linux"))
                .then(|| tempfile::TempPath::try_from_path(path))
                .transpose()?;
            return Ok(Self { socket, _file: file });
        };
        let loopback = hosts.iter().exactly_one().ok().and_then(|host| match host.as_str() {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            literal => literal.parse().ok().filter(IpAddr::is_loopback),
        });
        let everywhere = match Socket::new(Domain::IPV6, Type::STREAM, None) {
            Ok(_) => Ipv6Addr::UNSPECIFIED.into(),
            Err(_) => Ipv4Addr::UNSPECIFIED.into(),
        };
        let attempts = ports
            .iter()
            .map(|&port| listen_at(&SocketAddr::new(loopback.unwrap_or(everywhere), port).into()));
        let socket = attempts.find_or_last(Result::is_ok).expect("a venue has a port");
        let socket = socket.with_context(|| {
            format!("rank 0 cannot listen at port {}; set MASTER_PORT to a free one", ports[0])
        })?;
        Ok(Self { socket, _file: None })
    }

    #[cfg(feature = "mpi")]
    pub fn port(&self) -> Option<u16> {
        Some(self.socket.local_addr().ok()?.as_socket()?.port())
    }

    /// Hands each of the other processes to `welcome` as it arrives.
    pub fn admit_all(
        self,
        own: &Hello,
        limit: Option<Duration>,
        mut welcome: impl FnMut(Hello, Arc<Link>),
    ) -> Result<()> {
        let (greeted, arrivals) = mpsc::channel();
        let mut present = vec![false; own.processes as usize];
        present[0] = true;
        let (mut wait, mut missing) = (Wait::new(limit), own.processes - 1);
        self.socket.set_nonblocking(true)?;
        while missing > 0 {
            let _ = poll(
                &mut [PollFd::new(&self.socket, PollFlags::IN)],
                Some(&Timespec { tv_sec: 0, tv_nsec: 2_000_000 }),
            );
            if let Ok((socket, _)) = self.socket.accept() {
                let (own, greeted) = (own.clone(), greeted.clone());
                // On a thread of its own, a silent stranger holds nobody up.
                let _ = thread::Builder::new()
                    .spawn(move || greet(socket, &own).map(|arrival| greeted.send(arrival)));
            }
            for (hello, link) in arrivals.try_iter() {
                let process = hello.process as usize;
                // First, so that it hears why the job ends if it does not fit.
                welcome(hello.clone(), Arc::new(link));
                own.must_match(&hello)?;
                ensure!(
                    !present[process],
                    "two processes claim rank {process}; give each its own RANK, and each job its own MASTER_PORT or BUSBW_JOB"
                );
                present[process] = true;
                missing -= 1;
            }
            if missing > 0 {
                wait.check(|| {
                    let absent = (0..own.processes).filter(|&process| !present[process as usize]);
                    format!("{} of {} did not join the job", rank_list(absent), own.processes)
                })?;
            }
        }
        Ok(())
    }
}

/// The wait for the other side: it says once that it is long, and then has a deadline.
struct Wait {
    started: Instant,
    limit: Option<Duration>,
    has_warned: bool,
}

impl Wait {
    const LONG: Duration = Duration::from_secs(30);
    const ADVICE: &str = "Check that every process started, and that all reach rank 0's host and port.\n\
        Across machines, set MASTER_ADDR; for ranks started by hand in one machine, set the same BUSBW_JOB.";

    fn new(limit: Option<Duration>) -> Self {
        Self { started: Instant::now(), limit, has_warned: false }
    }

    fn check(&mut self, trouble: impl Fn() -> String) -> Result<()> {
        let waited = self.started.elapsed();
        if let Some(limit) = self.limit.filter(|&limit| waited > limit) {
            let message = format!("after {} s, {}\n{}", limit.as_secs(), trouble(), Self::ADVICE);
            bail!(Failure::new(Status::TimedOut, message));
        }
        if waited > Self::LONG && !std::mem::replace(&mut self.has_warned, true) {
            explain(&format!("still waiting: so far, {}\n{}", trouble(), Self::ADVICE));
        }
        Ok(())
    }
}

fn make_room_for_links(processes: u32) -> Result<()> {
    let (limit, needed) = (getrlimit(Resource::Nofile), u64::from(processes) + 256);
    if limit.current.is_some_and(|current| current < needed * 2) {
        let raised = (needed * 2).min(limit.maximum.unwrap_or(u64::MAX));
        ensure!(
            raised >= needed,
            "rank 0 holds a socket for each of {processes} processes, but may open only {raised} files; raise `ulimit -Hn` to {needed}"
        );
        setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit })?;
    }
    Ok(())
}

fn local_path(job: u64) -> PathBuf {
    let name = format!("busbw-{job:016x}");
    if cfg!(target_os = "linux") {
        format!("\0{name}").into()
    } else {
        std::env::temp_dir().join(name)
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

fn greet(socket: Socket, own: &Hello) -> Option<(Hello, Link)> {
    socket.set_nonblocking(false).ok()?;
    let link = Link::new(socket);
    link.send(own).ok()?;
    hear_hello(link, own, HANDSHAKE_TIME * 6)
}

fn hear_hello(link: Link, own: &Hello, patience: Duration) -> Option<(Hello, Link)> {
    link.socket.set_read_timeout(Some(patience)).ok()?;
    let hello: Hello = link.receive(GREETING_LIMIT).ok()?;
    link.socket.set_read_timeout(None).ok()?;
    (hello.job == own.job && hello.is_caller != own.is_caller).then_some((hello, link))
}

/// Calls until the first process answers.
pub fn call(venue: &Venue, own: &Hello, limit: Option<Duration>) -> Result<(Hello, Link)> {
    let mut wait = Wait::new(limit);
    loop {
        // All at once: some of a host's addresses lead nowhere, and only time out.
        let (answered, answers) = mpsc::channel();
        for address in addresses(venue) {
            let (own, answered) = (own.clone(), answered.clone());
            thread::spawn(move || knock(&address, &own).map(|answer| answered.send(answer)));
        }
        drop(answered);
        if let Some((hello, link)) = answers.into_iter().find(|(_, link)| link.send(own).is_ok()) {
            return Ok((hello, link));
        }
        wait.check(|| format!("rank 0 did not answer at {}", venue.door))?;
        thread::sleep(
            (wait.started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_secs(1)),
        );
    }
}

/// Looked up for each attempt, since a pod's name may come to exist later than its peers.
fn addresses(venue: &Venue) -> Vec<SockAddr> {
    match &venue.door {
        Door::Local => SockAddr::unix(local_path(venue.job)).into_iter().collect(),
        Door::Network { hosts, ports } => {
            let found =
                hosts.iter().filter_map(|host| (host.as_str(), 0).to_socket_addrs().ok()).flatten();
            found
                .cartesian_product(ports)
                .map(|(address, &port)| SocketAddr::new(address.ip(), port).into())
                .collect()
        }
    }
}

fn knock(address: &SockAddr, own: &Hello) -> Option<(Hello, Link)> {
    let socket = Socket::new(address.domain(), Type::STREAM, None).ok()?;
    socket.connect_timeout(address, HANDSHAKE_TIME).ok()?;
    hear_hello(Link::new(socket), own, HANDSHAKE_TIME)
}
