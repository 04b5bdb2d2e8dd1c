//! The watchdog's loop.

use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use records::failure::{Failure, Status, explain};
use signal_hook::low_level::signal_name;

use super::hang::{self, Answer, Roll};
use super::peers::Peers;
use super::{CloseOutput, Event, Notice, Phase, Watchdog};
use crate::launch::{Launcher, ask_to_abort};

const TICK: Duration = Duration::from_millis(100);
/// How long a process has to answer, and the output to close.
const REPLY_TIME: Duration = Duration::from_secs(2);
/// A rank's death can show as a library error in its peers just before its connection closes.
const TIME_FOR_FIRST_CAUSE: Duration = Duration::from_millis(200);
/// `timeout` and some launchers send one signal twice.
const SAME_SIGNAL: Duration = Duration::from_millis(250);
/// After a signal, a job that stands still for this long will not reach the end of its row.
const STALL_AFTER_SIGNAL: Duration = Duration::from_secs(4);
/// The longest that a row may delay a signal. Schedulers follow with SIGKILL after 10 s or more.
const TIME_TO_STOP: Duration = Duration::from_secs(8);

/// Times are on the monitor's own clock, which counts only time awake, so that a job that was
/// suspended as a whole is not taken to hang.
#[derive(Default)]
struct Times {
    now: Duration,
    last_progress: Duration,
    /// When rank 0 last called the roll, or was heard to.
    last_roll_call: Duration,
    first_signal: Option<Duration>,
}

pub struct Monitor {
    watchdog: Watchdog,
    launcher: Launcher,
    process: u32,
    peers: Peers,
    times: Times,
    close_output: Option<CloseOutput>,
    on_stall: Option<Box<dyn Fn() + Send>>,
    workers_answer_signals: bool,
    /// Whether the latest roll call followed a stall of our own, and so decides.
    is_deciding: bool,
    /// Some process did not answer, so it will not hear that the job is over.
    has_deaf_peer: bool,
    /// A failure that waits, until the time given, for its cause to turn up.
    pending: Option<(Failure, Duration)>,
    final_status: Option<Status>,
}

impl Monitor {
    pub fn new(watchdog: Watchdog, launcher: &Launcher) -> Self {
        let ranks_each = watchdog.progress().heartbeats().len() as u32;
        Self {
            watchdog,
            launcher: launcher.clone(),
            process: launcher.process,
            peers: Peers { ranks_each, ..Peers::default() },
            times: Times::default(),
            close_output: None,
            on_stall: None,
            workers_answer_signals: false,
            is_deciding: false,
            has_deaf_peer: false,
            pending: None,
            final_status: None,
        }
    }

    pub fn run(mut self, events: mpsc::Receiver<Event>) {
        let (mut woke, mut progress) = (Instant::now(), 0);
        loop {
            let event = events.recv_timeout(TICK);
            self.times.now += std::mem::replace(&mut woke, Instant::now()).elapsed().min(TICK * 5);
            let now = self.times.now;
            if std::mem::replace(&mut progress, self.watchdog.progress().total()) != progress {
                self.times.last_progress = now;
            }
            if let Ok(event) = event {
                self.handle(event);
            }
            if let Some((failure, _)) = self.pending.take_if(|(_, due)| now >= *due) {
                self.end(failure);
            }
            if self.pending.is_some() {
                continue;
            }
            if self.times.first_signal.is_some_and(|first| now - first > TIME_TO_STOP) {
                self.stop_at_once();
            }
            self.watch();
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Placed { process } => self.process = process,
            Event::Connected { process, host, connection } => {
                self.times.last_roll_call = self.times.now;
                self.peers.add(process, host, connection);
            }
            Event::Named(name) => self.peers.name_ranks = Some(name),
            Event::Opened(close) => self.close_output = Some(close),
            Event::Measuring => self.workers_answer_signals = true,
            Event::Diverted(on_stall) => {
                self.times.last_progress = self.times.now;
                self.on_stall = on_stall;
            }
            Event::Heard { from, notice } => self.hear(from, notice),
            Event::Lost { process } => self.lose(process),
            Event::Failed(mut failure) => {
                if failure.status == Status::CouldNotRun && !self.peers.is_empty() {
                    failure.message.insert_str(0, &(self.peers.name_process(self.process) + ": "));
                }
                self.fail(failure)
            }
            Event::Refused(failure) => self.fail(failure),
            Event::Signalled(signal) => self.answer_signal(signal),
            Event::Finalized(status) => {
                self.peers.by_process.clear();
                self.final_status = Some(status);
                if self.pending.is_some() {
                    self.watchdog.exit(status);
                }
            }
        }
    }

    fn hear(&mut self, from: u32, notice: Notice) {
        let Some(peer) = self.peers.by_process.get_mut(&from) else { return };
        match notice {
            Notice::Failed(failure) => {
                peer.has_failed = true;
                self.hold(failure, TIME_FOR_FIRST_CAUSE)
            }
            Notice::Abort(failure) => {
                if self.speaks() && failure.is_worth_telling() {
                    explain(&format!("stopping: {}", failure.headline()));
                }
                self.watchdog.exit(failure.status)
            }
            Notice::RollCall => {
                self.times.last_roll_call = self.times.now;
                self.peers.tell(Notice::Present(self.own_answer()));
            }
            Notice::Present(answer) => peer.answer = Some(answer),
        }
    }

    /// In rank 0, a death comes before a reported failure, which it has probably caused.
    fn lose(&mut self, process: u32) {
        let Some(peer) = self.peers.by_process.get(&process) else { return };
        let is_explained = self.process != 0 || peer.has_failed;
        if let Some((failure, _)) = self.pending.take_if(|_| is_explained) {
            self.end(failure);
        }
        let message = format!(
            "{} exited unexpectedly\nIt crashed, was killed or lost its network; see its output and its host's kernel log.",
            self.peers.name_process(process)
        );
        // A launcher that is stopping the job may reach another rank first.
        self.end(self.interruption().unwrap_or(Failure::new(Status::CouldNotRun, message)))
    }

    fn fail(&mut self, failure: Failure) {
        if self.peers.is_empty() {
            self.end(failure);
        } else if self.process == 0 {
            self.hold(failure, TIME_FOR_FIRST_CAUSE);
        } else {
            self.peers.tell(Notice::Failed(failure.clone()));
            self.hold(failure, REPLY_TIME * 2);
        }
    }

    fn hold(&mut self, failure: Failure, wait: Duration) {
        self.pending.get_or_insert((failure, self.times.now + wait));
    }

    fn answer_signal(&mut self, signal: i32) {
        // A launcher stops the remaining processes as soon as one exits with a failure.
        if let Some(status) = self.final_status {
            self.watchdog.exit(status);
        }
        let first = self.times.first_signal;
        if first.is_some_and(|first| self.times.now - first <= SAME_SIGNAL) {
            return;
        }
        self.times.first_signal.get_or_insert(self.times.now);
        self.watchdog.shared.signal.store(signal, Ordering::Relaxed);
        // SIGKILL may be close behind.
        self.watchdog.leftovers().note();
        if !self.workers_answer_signals || first.is_some() {
            self.stop_at_once();
        }
    }

    fn interruption(&self) -> Option<Failure> {
        let signal = self.watchdog.signal()?;
        let name = signal_name(signal).unwrap_or("a signal");
        Some(Failure::new(Status::Signal(signal), format!("{name} ended the run")))
    }

    fn stop_at_once(&mut self) {
        let failure = self.interruption().expect("a signal came");
        if self.process == 0 {
            self.end(failure);
        }
        self.fail(failure)
    }

    fn own_answer(&self) -> Answer {
        let (progress, timeouts) = (self.watchdog.progress(), self.watchdog.timeouts());
        let limit = match self.on_stall {
            // The stall is ours to handle, and rank 0 must not forestall that.
            Some(_) => timeouts.operation.saturating_add(REPLY_TIME),
            None if progress.is_in_setup() => timeouts.setup,
            None => timeouts.operation,
        };
        let stalled =
            (self.times.now - self.times.last_progress).saturating_sub(progress.expected());
        Answer { stalled, limit, case: progress.case(), ranks: progress.ranks() }
    }

    /// Whoever interrupts a hung job still learns what held it up.
    fn limit_for(&self, answer: &Answer) -> Duration {
        let is_hurried = self.times.first_signal.is_some() && self.process == 0;
        if is_hurried { answer.limit.min(STALL_AFTER_SIGNAL) } else { answer.limit }
    }

    /// A job hangs when every process has stalled beyond its limit. Rank 0 finds that out by a roll
    /// call. It calls the roll now and then anyway, so that the others notice if it stops itself.
    fn watch(&mut self) {
        let (own, timeouts) = (self.own_answer(), self.watchdog.timeouts());
        let since_roll_call = self.times.now - self.times.last_roll_call;
        if let Some(on_stall) = self.on_stall.as_ref().filter(|_| own.stalled > timeouts.operation)
        {
            self.times.last_progress = self.times.now;
            return on_stall();
        }
        // The rendezvous has its own deadline, and knows who is missing.
        let is_stalled = own.stalled > self.limit_for(&own) && own.ranks[0].phase != Phase::Joining;
        if self.process != 0 && !self.peers.is_empty() {
            // Process 1 speaks before the rest, whom a launcher then stops.
            let grace = REPLY_TIME * (1 + self.process.min(2));
            if own.stalled.min(since_roll_call) > own.limit.saturating_add(grace) {
                self.time_out([(0, None), (self.process, Some(own))].into());
            }
        } else if is_stalled && self.is_deciding {
            let mut roll = self.peers.roll();
            if roll.values().all(Option::is_some) || since_roll_call > REPLY_TIME {
                self.is_deciding = false;
                if roll.values().flatten().all(|answer| answer.stalled > self.limit_for(answer)) {
                    roll.insert(self.process, Some(own));
                    self.time_out(roll);
                }
            }
        } else {
            let usual = timeouts.operation.min(timeouts.setup) / 4;
            self.is_deciding = false;
            if since_roll_call > if is_stalled { usual.min(REPLY_TIME / 4) } else { usual } {
                self.is_deciding = is_stalled;
                self.times.last_roll_call = self.times.now;
                self.peers.call_roll();
            }
        }
    }

    fn time_out(&mut self, roll: Roll) -> ! {
        self.has_deaf_peer = roll.values().any(Option::is_none);
        let limit = roll.values().flatten().map(|it| self.limit_for(it)).max().unwrap_or_default();
        let cause = hang::explain(&roll, self.peers.ranks_each, |ranks| self.peers.name(ranks));
        let hang = format!("no progress for {} s: {cause}", limit.as_secs_f64());
        let flag =
            if limit == self.watchdog.timeouts().operation { "-T" } else { "--setup-timeout" };
        let failure = match self.interruption() {
            Some(signal) => Failure::new(signal.status, format!("{signal}, after {hang}")),
            None => Failure::new(
                Status::TimedOut,
                format!("{hang} If the job is only slow, raise {flag}."),
            ),
        };
        if self.process != 0 {
            // Rank 0 reads this if it wakes, and does not take our exit for a crash.
            self.peers.tell(Notice::Failed(failure.clone()));
        }
        self.end(failure)
    }

    /// Of many processes, only one for each host repeats why the job ends.
    fn speaks(&self) -> bool {
        self.launcher.processes <= 16 || self.launcher.local_rank.is_none_or(|local| local == 0)
    }

    fn end(&mut self, failure: Failure) -> ! {
        self.watchdog.leftovers().remove();
        // Standard error may be a full pipe, and a peer's socket too.
        let (watchdog, status) = (self.watchdog.clone(), failure.status);
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(REPLY_TIME * 3);
            watchdog.exit(status)
        });
        let speaks = self.speaks() || self.process <= 1 || self.peers.is_empty();
        if speaks {
            failure.explain();
        }
        let failure = self.finish_output(failure, speaks);
        if self.process == 0 {
            self.peers.tell(Notice::Abort(failure.clone()));
        }
        if self.has_deaf_peer {
            // The launcher must first pass on what was just printed.
            thread::sleep(TICK * 5);
            ask_to_abort(&self.launcher, failure.status.code().into());
        }
        self.watchdog.exit(failure.status)
    }

    /// Gives up on output that is blocked, so that the other processes still hear why the job ends.
    fn finish_output(&mut self, cause: Failure, speaks: bool) -> Failure {
        let (close, failure) = (self.close_output.take(), cause.clone());
        let (finished, outcome) = mpsc::channel();
        let _ = thread::Builder::new().spawn(move || {
            let failure = close.into_iter().fold(failure, |failure, close| close(failure));
            let _ = finished.send(failure.clone());
            if speaks {
                failure.announce();
            }
        });
        let failure = outcome.recv_timeout(REPLY_TIME).unwrap_or(cause);
        let _announced = outcome.recv_timeout(REPLY_TIME / 2);
        failure
    }
}
