//! One rank's thread, which takes part in one test after another.

use std::slice;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use anyhow::Result;
use collectives::Placement;
use serde::{Deserialize, Serialize};

use crate::backend::Team;
use crate::diagnosis::Finding;
use crate::harness::{Check, Lane, Series, Trial};
use crate::roster::Member;
use crate::session::Session;
use crate::supervisor::{Phase, Pulse, Supervisor};

/// A test is these in turn; only its first rank invites.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Invite,
    Connect { ranks: Vec<u32>, ticket: Vec<u8> },
    Operate { seed: u64, diagnoses: bool },
    Close,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Ticket(Vec<u8>),
    Measured {
        iterations_us: Vec<f64>,
        finding: Option<Finding>,
    },
    Done,
    Error(String),
    /// Said for a rank that has stopped moving.
    Stuck(Phase),
}

pub struct Seat<'a> {
    pub session: &'a Session,
    pub member: &'a Member,
    pub pulse: &'a Pulse,
    pub series: Series,
}

impl Seat<'_> {
    /// Returns when the orders end.
    pub fn serve(&self, orders: Receiver<Order>, reply: impl Fn(Reply)) {
        // Nothing is dropped after an error, since dropping may wait for other ranks.
        let fail = |error: anyhow::Error| -> ! {
            reply(Reply::Error(format!("{error:#}")));
            Supervisor::await_the_end()
        };
        let (session, members) = (self.session, slice::from_ref(self.member));
        let mut invitation = None;
        for order in &orders {
            self.pulse.enter(Phase::Connecting);
            let Order::Connect { ranks, ticket } = order else {
                let invited = session.backend.invite().unwrap_or_else(|error| fail(error));
                reply(Reply::Ticket(invitation.insert(invited).ticket.clone()));
                continue;
            };
            let buffer_bytes = Trial::buffer_bytes(&session.plan, self.size());
            let team = Team { ranks, ticket, buffer_bytes };
            let connected = session.backend.connect(&team, members);
            let lane = connected.and_then(|ranks| Lane::new(session, &team, members, ranks));
            let mut lane = lane.unwrap_or_else(|error| fail(error));
            invitation = None;
            reply(Reply::Done);
            while let Ok(Order::Operate { seed, diagnoses }) = orders.recv() {
                reply(self.operate(&mut lane, seed, diagnoses).unwrap_or_else(|error| fail(error)));
            }
            lane.close().unwrap_or_else(|error| fail(error));
            reply(Reply::Done);
        }
    }

    fn size(&self) -> usize {
        self.session.plan.options.sweep.max.get()
    }

    /// The operations keep the ranks in step, so no barrier is needed.
    fn operate(&self, lane: &mut Lane, seed: u64, diagnoses: bool) -> Result<Reply> {
        let (plan, method) = (&self.session.plan, &self.session.plan.options.method);
        let trial = Trial::new(plan, lane, &self.series, self.size(), Placement::OutOfPlace);
        let mut time = |phase, operations| -> Result<Vec<f64>> {
            lane.enter(phase);
            // No moment goes untimed, or data could travel in it unseen.
            let mut ended = Instant::now();
            let time_one = |index| {
                lane.issue_one(&trial, index)?;
                lane.wait()?;
                self.pulse.advance();
                let started = std::mem::replace(&mut ended, Instant::now());
                Ok((ended - started).as_secs_f64() * 1e6)
            };
            (0..operations as usize).map(time_one).collect()
        };
        time(Phase::WarmUp, method.warmup)?;
        let iterations_us = time(Phase::Timing, method.iterations)?;
        let mut finding = None;
        for number in 0..method.checks {
            let seed = seed.wrapping_add(number.into());
            let check = Check { seed, as_graph: false, diagnoses: diagnoses && finding.is_none() };
            finding = finding.or(check.run(lane, &trial)?.pop());
        }
        self.session.supervisor.or_fail(lane.require_injections_acted());
        Ok(Reply::Measured { iterations_us, finding })
    }
}
