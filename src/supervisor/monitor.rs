//! The supervisor's loop.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use records::failure::{Failure, Status, explain};
use records::units::rank_list;
use signal_hook::low_level::{exit, signal_name};

use super::hang::{self, Answer, Roll};
use super::{CloseOutput, Event, Notice, Patience, Phase, Supervisor};
use crate::bench::output::announce_failure;
use crate::roster::Roster;
use crate::world::{Launcher, Link, Message, host_name};

const TICK: Duration = Duration::from_millis(100);
/// How long a process has to answer, and the output to close.
const REPLY_TIME: Duration = Duration::from_secs(2);
/// A rank's death can show as a library error in its peers just before its link closes.
const TIME_FOR_FIRST_CAUSE: Duration = Duration::from_millis(200);
/// `timeout` and some launchers send one signal twice.
const SAME_SIGNAL: Duration = Duration::from_millis(250);
/// After a signal, a job that stands still for this long will not reach the end of its row.
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(4);
/// The longest that a row may delay a signal. Schedulers follow with SIGKILL after 10 s or more.
const TIME_TO_STOP: Duration = Duration::from_secs(8);

/// A failure that waits for its cause to turn up.
struct Pending {
    failure: Failure,
    process: u32,
    due: Duration,
}

struct Peer {
    host: String,
    link: Arc<Link>,
    answer: Option<Answer>,
}

pub struct Monitor {
    supervisor: Supervisor,
    launcher: Launcher,
    process: u32,
    ranks_each: u32,
    /// Of many processes, only one for each host repeats why the job ends.
    speaks: bool,
    peers: BTreeMap<u32, Peer>,
    roster: Option<Arc<Roster>>,
    close_output: Option<CloseOutput>,
    measuring: bool,
    /// Time awake, so that a job that was suspended as a whole is not taken to hang.
    clock: Duration,
    progress: (u64, Duration),
    /// When the first process was last heard; in that process, when any other last made progress.
    last_word: Duration,
    last_roll_call: Duration,
    final_roll_call: bool,
    /// Some process did not answer, so it will not hear that the job is over.
    has_deaf_peer: bool,
    signalled: Option<Duration>,
    pending: Option<Pending>,
}

impl Monitor {
    pub fn new(supervisor: Supervisor, launcher: &Launcher) -> Self {
        Self {
            ranks_each: supervisor.board.ranks(),
            supervisor,
            launcher: launcher.clone(),
            process: launcher.process,
            speaks: launcher.processes <= 16 || launcher.local_rank.is_none_or(|local| local == 0),
            peers: BTreeMap::new(),
            roster: None,
            close_output: None,
            measuring: false,
            clock: Duration::ZERO,
            progress: (0, Duration::ZERO),
            last_word: Duration::ZERO,
            last_roll_call: Duration::ZERO,
            final_roll_call: false,
            has_deaf_peer: false,
            signalled: None,
            pending: None,
        }
    }

    pub fn run(mut self, events: mpsc::Receiver<Event>) {
        let mut woke = Instant::now();
        loop {
            let event = events.recv_timeout(TICK);
            self.clock += std::mem::replace(&mut woke, Instant::now()).elapsed().min(TICK * 5);
            let progress = self.supervisor.board.progress();
            if progress != self.progress.0 {
                self.progress = (progress, self.clock);
            }
            if let Ok(event) = event {
                self.handle(event);
            }
            if let Some(pending) = self.pending.take_if(|pending| self.clock >= pending.due) {
                self.end(pending.failure);
            }
            if self.signalled.is_some_and(|first| self.clock - first > TIME_TO_STOP) {
                self.stop_at_once();
            }
            if let Some(limit) = self.limit().filter(|_| self.pending.is_none()) {
                self.watch(limit);
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Placed { process } => self.process = process,
            Event::Linked { process, host, link } => {
                self.last_word = self.clock;
                // A second claim to a rank ends the job, and both claimants must hear of it.
                let key = if self.peers.contains_key(&process) { u32::MAX } else { process };
                self.peers.insert(key, Peer { host, link, answer: None });
            }
            Event::Named(roster) => self.roster = Some(roster),
            Event::Opened(close) => self.close_output = Some(close),
            Event::Measuring => self.measuring = true,
            Event::Heard { from, notice } => self.hear(from, notice),
            Event::Lost { process } => {
                let message = format!(
                    "{} ended without a word\nIt crashed, was killed or lost its network; see its output and its host's kernel log.",
                    self.name_process(process)
                );
                // Only the first process outranks a failure with a death, and not with its teller's.
                let told = self.pending.take();
                let told = told.filter(|told| self.process != 0 || told.process == process);
                self.end(
                    told.map_or(Failure::new(Status::CouldNotRun, message), |told| told.failure),
                )
            }
            Event::Failed(mut failure) => {
                if failure.status == Status::CouldNotRun && !self.peers.is_empty() {
                    failure.message.insert_str(0, &(self.name_process(self.process) + ": "));
                }
                self.fail(failure)
            }
            Event::Refused(failure) => self.fail(failure),
            Event::Signalled(signal) => self.answer_signal(signal),
            Event::Parted => self.peers.clear(),
        }
    }

    fn hear(&mut self, from: u32, notice: Notice) {
        match notice {
            Notice::Failed(failure) => self.hold(failure, from, TIME_FOR_FIRST_CAUSE),
            Notice::Abort(failure) => {
                if self.speaks && failure.is_worth_telling() {
                    explain(&format!("stopping: {}", failure.headline()));
                }
                exit(failure.status.code().into())
            }
            Notice::RollCall => {
                self.last_word = self.clock;
                self.tell_peers(Notice::Present(self.own_answer()));
            }
            Notice::Present(answer) => {
                self.last_word = self.last_word.max(self.clock.saturating_sub(answer.stalled));
                self.peers.entry(from).and_modify(|peer| peer.answer = Some(answer));
            }
        }
    }

    fn fail(&mut self, failure: Failure) {
        if self.peers.is_empty() {
            self.end(failure);
        }
        if self.process == 0 {
            self.hold(failure, 0, TIME_FOR_FIRST_CAUSE);
        } else {
            self.tell_peers(Notice::Failed(failure.clone()));
            self.hold(failure, self.process, REPLY_TIME * 2);
        }
    }

    fn hold(&mut self, failure: Failure, process: u32, wait: Duration) {
        self.pending.get_or_insert(Pending { failure, process, due: self.clock + wait });
    }

    fn answer_signal(&mut self, signal: i32) {
        let first = *self.signalled.get_or_insert(self.clock);
        self.supervisor.signal.store(signal, Ordering::Relaxed);
        if !self.measuring || self.clock - first > SAME_SIGNAL {
            self.stop_at_once();
        }
    }

    fn interruption(&self) -> Option<Failure> {
        let signal = self.supervisor.signal()?;
        let name = signal_name(signal).unwrap_or("a signal");
        Some(Failure::new(Status::Signal(signal), format!("{name} ended the run")))
    }

    fn stop_at_once(&mut self) -> ! {
        let failure = self.interruption().expect("a signal came");
        if self.process != 0 {
            self.tell_peers(Notice::Failed(failure.clone()));
            thread::sleep(TIME_FOR_FIRST_CAUSE * 2);
        }
        self.end(failure)
    }

    /// Whoever interrupts a hung job still learns what held it up.
    fn limit(&self) -> Option<Duration> {
        let is_hurried = self.signalled.is_some() && self.process == 0;
        self.supervisor.limit().into_iter().chain(is_hurried.then_some(PATIENCE_AFTER_SIGNAL)).min()
    }

    fn own_answer(&self) -> Answer {
        let board = &self.supervisor.board;
        let expected = if self.supervisor.patience == Patience::Default {
            board.expected()
        } else {
            Duration::ZERO
        };
        Answer {
            stalled: (self.clock - self.progress.1).saturating_sub(expected),
            case: board.case(),
            ranks: board.whereabouts(),
        }
    }

    fn watch(&mut self, limit: Duration) {
        let own = self.own_answer();
        // The rendezvous has its own deadline, and knows who is missing.
        let is_joining = own.ranks[0].phase == Phase::Joining;
        let quiet = own.stalled.min(self.clock - self.last_word);
        if self.process != 0 && !self.peers.is_empty() {
            // The second process speaks before the rest, whom a launcher then stops.
            if quiet > limit + REPLY_TIME * (1 + self.process.min(2)) {
                self.time_out(limit, [(0, None), (self.process, Some(own))].into());
            }
        } else if quiet <= limit || is_joining {
            self.final_roll_call = false;
            if self.clock - self.last_roll_call > limit / 4 {
                self.call_roll();
            }
        } else if !self.final_roll_call {
            self.final_roll_call = true;
            self.call_roll();
        } else if self.peers.values().all(|peer| peer.answer.is_some())
            || self.clock - self.last_roll_call > REPLY_TIME
        {
            let others = self.peers.iter().map(|(&process, peer)| (process, peer.answer.clone()));
            self.time_out(limit, others.chain([(self.process, Some(own))]).collect());
        }
    }

    fn call_roll(&mut self) {
        self.last_roll_call = self.clock;
        self.peers.values_mut().for_each(|peer| peer.answer = None);
        self.tell_peers(Notice::RollCall);
    }

    fn time_out(&mut self, limit: Duration, roll: Roll) -> ! {
        self.has_deaf_peer = roll.values().any(Option::is_none);
        let hang = hang::explain(limit, &roll, self.ranks_each, |ranks| self.name(ranks));
        self.end(match self.interruption() {
            Some(signal) => Failure::new(signal.status, format!("{signal}, after {hang}")),
            None => Failure::new(Status::TimedOut, hang + " If the job is only slow, raise -T."),
        })
    }

    fn name_process(&self, process: u32) -> String {
        self.name(&(process * self.ranks_each..(process + 1) * self.ranks_each).collect_vec())
    }

    fn name(&self, ranks: &[u32]) -> String {
        let named = self.roster.as_ref().and_then(|roster| roster.try_name(ranks));
        named.unwrap_or_else(|| {
            let host_of = |rank: &u32| {
                self.peers
                    .get(&(rank / self.ranks_each))
                    .map_or_else(host_name, |peer| peer.host.clone())
            };
            format!(
                "{} (host {})",
                rank_list(ranks.iter().copied()),
                ranks.iter().map(host_of).dedup().take(4).join(", ")
            )
        })
    }

    fn tell_peers(&self, notice: Notice) {
        let message = Message::Notice(notice);
        self.peers.values().for_each(|peer| drop(peer.link.send(&message)));
    }

    /// Leaves without the libraries' exit handlers, which may block; the kernel frees the devices.
    fn end(&mut self, failure: Failure) -> ! {
        let code = failure.status.code().into();
        // Standard output may be a full pipe, and a peer's socket too.
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(REPLY_TIME * 2);
            exit(code)
        });
        if self.speaks || self.process <= 1 || self.peers.is_empty() {
            failure.explain();
            announce_failure(&failure);
        }
        if let Some(close) = self.close_output.take() {
            close(&failure);
        }
        if self.process == 0 {
            self.tell_peers(Notice::Abort(failure));
        }
        if self.has_deaf_peer {
            // The launcher must first pass on what was just printed.
            thread::sleep(TICK * 5);
            self.launcher.ask_to_kill_the_rest(code);
        }
        exit(code)
    }
}
