//! The ranks that one thread drives.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;

use super::trial::Trial;
use crate::backend::{Backend, Rank, Step, Team, Work, intercept};
use crate::inject::{self, Proof};
use crate::roster::Member;
use crate::session::Session;
use crate::supervisor::{Phase, Pulse};

pub struct Lane<'a> {
    backend: &'a dyn Backend,
    pub team: &'a Team,
    /// Within the team. The others follow it.
    pub first_rank: u32,
    pub ranks: Vec<Box<dyn Rank>>,
    pub pulses: Vec<Arc<Pulse>>,
    /// When each rank last called into the backend; kept only under `--per-rank`.
    arrivals: Vec<Arc<Mutex<Instant>>>,
    proofs: Vec<Proof>,
}

impl<'a> Lane<'a> {
    pub fn new(
        session: &'a Session,
        team: &'a Team,
        members: &[Member],
        ranks: Vec<Box<dyn Rank>>,
    ) -> Result<Self> {
        let options = &session.plan.options;
        let first_rank = team.rank_of(&members[0]);
        let (pulses, arrivals, proofs) = Default::default();
        let mut lane = Self {
            backend: &*session.backend,
            team,
            first_rank,
            ranks: Vec::new(),
            pulses,
            arrivals,
            proofs,
        };
        for (member, rank) in members.iter().zip(ranks) {
            let pulse = session
                .supervisor
                .board()
                .pulse((member.rank - session.members()[0].rank) as usize);
            let arrival = Arc::new(Mutex::new(Instant::now()));
            // Beneath any injected fault, so that it sees what the backend sees.
            let mut rank =
                observed(rank, pulse.clone(), options.method.per_rank.then(|| arrival.clone()));
            for injection in options
                .health
                .inject
                .iter()
                .filter(|injection| injection.applies(member.rank, &team.ranks))
            {
                let proof;
                (rank, proof) = inject::wrap(rank, *injection);
                lane.proofs.push(proof);
            }
            let caller = pulse.clone();
            lane.ranks.push(intercept(rank, move |rank, work| caller.during(|| rank.submit(work))));
            lane.pulses.push(pulse);
            lane.arrivals.push(arrival);
        }
        // This also binds a device to the thread, before the library picks one for it.
        lane.wait()?;
        Ok(lane)
    }

    pub fn enter(&self, phase: Phase) {
        self.pulses.iter().for_each(|pulse| pulse.enter(phase));
    }

    /// Issues one operation at each of `shifts`. Each step of them all goes in one group.
    pub fn issue(
        &mut self,
        trial: &Trial,
        shifts: impl ExactSizeIterator<Item = usize> + Clone,
    ) -> Result<()> {
        let is_grouped = self.ranks.len() > 1 || shifts.len() > 1;
        for (index, calls_of_ranks) in trial.steps.iter().enumerate() {
            if is_grouped {
                self.backend.group_start()?;
            }
            let submitted = shifts.clone().try_for_each(|shift| {
                self.ranks.iter_mut().zip(calls_of_ranks).try_for_each(|(rank, calls)| {
                    rank.submit(&Work::Step(Step {
                        calls: calls.clone(),
                        encoding: trial.encoding,
                        op: trial.op,
                        shift,
                        is_first: index == 0,
                        is_all_to_all_v: trial.is_all_to_all_v,
                    }))
                })
            });
            let ended = if is_grouped { self.backend.group_end() } else { Ok(()) };
            submitted.and(ended)?;
        }
        Ok(())
    }

    /// Issues the `index`th operation of a loop by itself.
    pub fn issue_one(&mut self, trial: &Trial, index: usize) -> Result<()> {
        self.issue(trial, [trial.shift(index)].into_iter())
    }

    pub fn submit(&mut self, work: &Work) -> Result<()> {
        self.ranks.iter_mut().try_for_each(|rank| rank.submit(work))
    }

    /// Turns what `issue` submits into graphs, ready for [`Work::Replay`].
    pub fn capture(&mut self, issue: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.submit(&Work::BeginCapture)?;
        issue(self)?;
        self.submit(&Work::EndCapture)?;
        self.submit(&Work::Instantiate)
    }

    /// Polls rather than sleeps, since this ends a timed loop.
    pub fn wait(&mut self) -> Result<()> {
        let mut finished = 0;
        while finished < self.ranks.len() {
            // Every rank is asked, because an error in a later one may be why the first never finishes.
            for (index, rank) in self.ranks.iter_mut().enumerate().skip(finished) {
                finished += usize::from(rank.is_idle()? && index == finished);
            }
            if finished < self.ranks.len() {
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    pub fn arrivals(&self) -> impl Iterator<Item = Instant> {
        self.arrivals.iter().map(|arrival| *arrival.lock().unwrap())
    }

    /// An injected fault that never acted would pass for an alarm that does not fire.
    pub fn require_injections_acted(&self) -> Result<()> {
        self.proofs.iter().try_for_each(Proof::require)
    }

    pub fn close(self) -> Result<()> {
        self.enter(Phase::Teardown);
        self.ranks.into_iter().try_for_each(Rank::close)
    }
}

fn observed(
    rank: Box<dyn Rank>,
    pulse: Arc<Pulse>,
    arrival: Option<Arc<Mutex<Instant>>>,
) -> Box<dyn Rank> {
    intercept(rank, move |rank, work| {
        pulse.advance();
        if let (Some(arrival), Work::Step(Step { is_first: true, .. })) = (&arrival, work) {
            *arrival.lock().unwrap() = Instant::now();
        }
        rank.submit(work)
    })
}
