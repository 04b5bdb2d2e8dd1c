//! Timing the life of a communicator: init, split, shrink, grow, and its end.
//!
//! Every process goes through every step, and those outside a communicator do nothing in it.

mod sizes;
mod timers;

use std::slice;

use anyhow::Result;
use backend::{CommSpec, Derivation, Init};
use collectives::{AllReduce, Placement};
use control::World;
use itertools::Itertools;
use records::failure::{Failure, Status, explain, usage};
use records::text::{counted, print};
use records::verdict::{Outcome, decide};

pub use self::sizes::Resize;
use self::timers::{Timer, Timers, timed};
use crate::job::{Session, refuse_if};
use crate::measure::diagnosis::{self, MOST_DIAGNOSES, WrongData};
use crate::measure::{Checks, Comm, Experiment, Injection, NoBarrier, Rank, Series};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Init,
    Split,
    Shrink,
    Grow,
}

#[derive(Debug)]
pub struct Request {
    pub test: Test,
    pub aborts: bool,
    pub shows_all_timers: bool,
    /// The first size, where 0 is all ranks; the rule; and the last size.
    pub sweep: (u32, Resize, u32),
    pub flush_interval: usize,
    pub iterations: u32,
    pub warmup: u32,
    pub work_iterations: u32,
    pub resize: Resize,
    pub root_every: u32,
    pub is_verbose: bool,
}

/// This process's end of a communicator, if it has one.
type Membership = Option<(CommSpec, Comm)>;

struct Runner<'a> {
    request: &'a Request,
    session: &'a Session,
    world: &'a mut World,
    timers: Timers<'a>,
    rank: Rank,
    next_seed: u64,
    failed_checks: u32,
    /// Those of this rank that no all_reduce has given a chance to act.
    idle_injections: Vec<Injection>,
}

pub fn run(request: &Request, session: &Session, world: &mut World) -> Result<Status> {
    let processes = world.processes;
    let (first, rule, last) = request.sweep;
    let first = if first == 0 { processes } else { first.min(processes) };
    let can_run = |&size: &u32| {
        request.test == Test::Init || (1..size).contains(&request.resize.smaller(size))
    };
    let sizes = rule.sweep(first, last.clamp(1, processes)).filter(can_run).collect_vec();
    world.gather_bcast((), |_| {
        refuse_if!(sizes.is_empty(), "no communicator of this sweep can be divided as -r says; start more processes, or change -b, -e or -r");
        session.config.check_ranks(processes, &[])?;
        let (version, library) = (env!("CARGO_PKG_VERSION"), session.backend.library());
        print(&format!("# comm_ops_perf of busbw {version}, with {library} and {}\n", counted(processes as usize, "rank")))
    })?;
    let (rank, allocating) =
        timed(|| session.open_rank(&session.own_ranks()[0], session.config.sweep.max.get()))?;
    let mut timers = Timers::new(request, processes);
    let [joining, loading] = session.start_up;
    for (timer, time) in
        [(Timer::Loading, loading), (Timer::Joining, joining), (Timer::Allocating, allocating)]
    {
        timers.note(world, timer, Some(time))?;
    }
    let mut idle_injections = session.config.injections.clone();
    idle_injections.retain(|injection| injection.rank == rank.in_job);
    let next_seed = session.constants.seed;
    let failed_checks = 0;
    let mut runner =
        Runner { request, session, world, timers, rank, next_seed, failed_checks, idle_injections };
    sizes.into_iter().for_each(|size| session.watchdog.or_fail(runner.run_size(size)));
    runner.timers.flush(runner.world)?;
    // A planted fault that never acted would pass for an alarm that does not fire.
    if let Some(idle) = runner.idle_injections.first() {
        let why = "no all_reduce ran there; choose another rank, or change -b, -e or -W";
        return Err(usage(format!("--inject {idle} never acted: {why}")));
    }
    runner.world.finalize(|| {
        print(&runner.timers.summary())?;
        let failed = runner.failed_checks as usize;
        let status = decide([if failed > 0 { Outcome::WrongData } else { Outcome::Passed }]);
        let failure = Failure::new(status, format!("{} failed", counted(failed, "check")));
        Ok(Failure::report((status != Status::Passed).then_some(failure)))
    })
}

impl Runner<'_> {
    fn run_size(&mut self, size: u32) -> Result<()> {
        let Request { test, warmup, iterations, resize, .. } = *self.request;
        let smaller = resize.smaller(size);
        self.timers.begin_size(self.world, size)?;
        let case = format!("{test:?} with {size} ranks").to_lowercase();
        self.session.watchdog.progress().set_case(case);
        self.timers.is_enabled = warmup == 0;
        let mut parent = match test {
            Test::Init => None,
            Test::Split | Test::Shrink => self.init(size)?,
            Test::Grow => self.init(smaller)?,
        };
        if test == Test::Grow {
            self.work(&mut parent)?;
        }
        for iteration in 0..u64::from(warmup) + u64::from(iterations) {
            self.timers.is_enabled = iteration >= warmup.into();
            let mut new = match test {
                Test::Init => self.init(size)?,
                Test::Split | Test::Shrink => self.divide(&parent, smaller, size)?,
                Test::Grow => self.grow(&parent, size)?,
            };
            self.work(&mut new)?;
            self.end(new)?;
        }
        self.end(parent)
    }

    /// Times `call`, if this process has an `input` for it.
    fn time<I, T>(
        &mut self,
        timer: Timer,
        input: Option<I>,
        call: impl FnOnce(I, &mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.rank.heartbeat.enter(timer.phase());
        let (outcome, time) = input.map(|input| timed(|| call(input, self))).transpose()?.unzip();
        self.timers.note(self.world, timer, time).map(|()| outcome)
    }

    fn is_below(&self, size: u32) -> Option<()> {
        (self.rank.in_job < size).then_some(())
    }

    /// Gives all processes the ids that some of them made, in order, and lines them up.
    fn exchange_ids(&mut self, own: Option<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let gather = |own, it: &mut Self| {
            it.world.gather_bcast(own, |all| Ok(all.into_iter().flatten().collect_vec()))
        };
        let ids = self.time(Timer::ExchangingIds, Some(own), gather)?;
        self.barrier().map(|()| ids.unwrap_or_default())
    }

    fn barrier(&mut self) -> Result<()> {
        self.time(Timer::Barrier, Some(()), |(), it| it.world.start_together()).map(drop)
    }

    fn connect(&self, size: u32, init: Init) -> Result<(CommSpec, Comm)> {
        let Session { backend, config, .. } = self.session;
        let spec = self.session.comm_spec((0..size).collect(), init);
        let ranks = slice::from_ref(&self.rank);
        let mut comms = Comm::connect(&**backend, &spec, ranks, &config.injections)?;
        Ok((spec, comms.remove(0)))
    }

    fn derive(&self, parent: &Comm, how: &Derivation, spec: CommSpec) -> Result<(CommSpec, Comm)> {
        let communicator =
            parent.communicator.derive(how, &spec, spec.rank_of(self.rank.in_job))?;
        let comm = Comm::new(communicator, &spec, &self.rank, &self.session.config.injections);
        Ok((spec, comm))
    }

    fn init(&mut self, size: u32) -> Result<Membership> {
        let is_root =
            self.rank.in_job < size && self.rank.in_job.is_multiple_of(self.request.root_every);
        let id = is_root.then(|| self.session.backend.unique_id()).transpose()?;
        let ids = self.exchange_ids(id.as_ref().map(|id| id.bytes.clone()))?;
        self.time(Timer::Init, self.is_below(size), |(), it| it.connect(size, Init::Scalable(ids)))
    }

    /// The first `smaller` ranks stay together. A split gives the rest a communicator too.
    fn divide(&mut self, parent: &Membership, smaller: u32, size: u32) -> Result<Membership> {
        self.barrier()?;
        let Request { test, aborts, .. } = *self.request;
        let stays = self.rank.in_job < smaller;
        let is_split = test == Test::Split;
        let ranks = if stays { 0..smaller } else { smaller..size };
        let spec = self.session.comm_spec(ranks.collect(), Init::default());
        let (timer, how) = match is_split {
            true => (Timer::Split, Derivation::Split { color: (!stays).into() }),
            false => {
                (Timer::Shrink, Derivation::Shrink { excluded: (smaller..size).collect(), aborts })
            }
        };
        let parent = if stays || is_split { parent.as_ref() } else { None };
        self.time(timer, parent, |(_, parent), it| it.derive(parent, &how, spec))
    }

    fn grow(&mut self, parent: &Membership, size: u32) -> Result<Membership> {
        let root = parent.as_ref().filter(|(_, comm)| comm.rank == 0);
        let id = root.map(|(_, comm)| comm.communicator.id_for_growth()).transpose()?;
        let init = Init::Grow(self.exchange_ids(id.map(|id| id.bytes))?.concat());
        self.time(Timer::Grow, self.is_below(size), |(), it| match parent {
            Some((_, parent)) => {
                let spec = it.session.comm_spec((0..size).collect(), init);
                it.derive(parent, &Derivation::Grow, spec)
            }
            None => it.connect(size, init),
        })
    }

    /// Times a few small all_reduce calls, and then checks one.
    fn work(&mut self, membership: &mut Membership) -> Result<()> {
        let session = self.session;
        let series = session.series(&AllReduce, session.config.sweep.pairs(&AllReduce)[0]);
        let size = session.config.sweep.max.get();
        let heartbeat = self.rank.heartbeat.clone();
        heartbeat.enter(Timer::AllReduce.phase());
        let is_member = membership.is_some();
        let found =
            heartbeat.among_some(is_member, || self.all_reduce(membership, &series, size))?;
        self.next_seed = self.next_seed.wrapping_add(1);
        self.world.gather_bcast(found, |all| {
            let wrong = all.iter().flatten().collect_vec();
            self.failed_checks += u32::from(!wrong.is_empty());
            if !wrong.is_empty() {
                session
                    .watchdog
                    .on_early_end(|later| Failure { status: Status::WrongData, ..later });
            }
            if !wrong.is_empty() && self.failed_checks <= MOST_DIAGNOSES {
                let mut record = series.record(1, size, Placement::OutOfPlace, 0.0);
                record.wrong = Some(wrong.iter().map(|rank| rank.elements).sum());
                let name = |ranks: &[u32]| session.rank_map.name(ranks);
                explain(&diagnosis::explain(&record, &wrong, name, "the same command"));
            }
            Ok(())
        })
    }

    fn all_reduce(
        &mut self,
        membership: &mut Membership,
        series: &Series,
        size: usize,
    ) -> Result<Vec<WrongData>> {
        let leftovers = self.session.watchdog.leftovers();
        let Some((spec, comm)) = membership else {
            for _ in 0..self.request.work_iterations {
                self.timers.note(self.world, Timer::AllReduce, None)?;
                self.timers.note(self.world, Timer::Waiting, None)?;
            }
            leftovers.note();
            return Ok(Vec::new());
        };
        let in_job = self.rank.in_job;
        let ranks = slice::from_mut(&mut self.rank);
        let mut local = self.session.local_ranks(spec, ranks, slice::from_mut(comm))?;
        let experiment = Experiment::new(&local, series, size, Placement::OutOfPlace);
        for _ in 0..self.request.work_iterations {
            let ((), issuing) = timed(|| local.issue_untimed(&experiment, 0))?;
            self.timers.note(self.world, Timer::AllReduce, Some(issuing))?;
            let ((), waiting) = timed(|| local.wait())?;
            self.timers.note(self.world, Timer::Waiting, Some(waiting))?;
        }
        leftovers.note();
        // With no timed call before it, the check would connect, and so change what teardown costs.
        if self.request.work_iterations == 0 {
            return Ok(Vec::new());
        }
        self.idle_injections.retain(|injection| !injection.applies(in_job, &spec.ranks));
        let mut checks = Checks { next_seed: self.next_seed, diagnoses: true };
        let failure = local.check(&experiment, &mut NoBarrier, &mut checks)?;
        Ok(failure.map(|(_, found)| found).unwrap_or_default())
    }

    fn end(&mut self, membership: Membership) -> Result<()> {
        let mut communicator = membership.map(|(_, comm)| comm.communicator);
        if self.request.aborts {
            return self.time(Timer::Abort, communicator, |it, _| it.abort()).map(drop);
        }
        self.time(Timer::Finalize, communicator.as_mut(), |it, _| it.finalize())?;
        self.time(Timer::Destroy, communicator, |it, _| it.destroy()).map(drop)
    }
}
