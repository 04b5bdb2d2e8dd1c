//! One rank's thread, which takes part in one test after another.

use std::slice;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use backend::{Init, UniqueId};
use collectives::Placement;
use control::watchdog::{Heartbeat, Phase, Watchdog};
use serde::{Deserialize, Serialize};

use crate::job::{RankInfo, Session};
use crate::measure::{Checks, Experiment, LocalRanks, Measurement, NoBarrier, Series};

/// A test is these in turn; only its first rank makes an id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    MakeId,
    Connect { ranks: Vec<u32>, id: Vec<u8> },
    Measure(Checks),
    Destroy,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Id(Vec<u8>),
    Measured(Measurement),
    Done,
    Error(String),
    /// Said for a rank that has stopped moving.
    Stuck(Phase),
}

pub struct RankWorker<'a> {
    pub session: &'a Session,
    pub info: &'a RankInfo,
    pub heartbeat: &'a Heartbeat,
    pub series: Series<'a>,
}

impl RankWorker<'_> {
    /// Returns when the commands end.
    pub fn serve(&self, commands: Receiver<Command>, reply: impl Fn(Reply)) {
        // Nothing is dropped after an error, since dropping may wait for other ranks.
        let fail = |error: anyhow::Error| -> ! {
            reply(Reply::Error(format!("{error:#}")));
            Watchdog::await_the_end()
        };
        let (session, mut unique_id, mut opened) = (self.session, None::<UniqueId>, None);
        for command in &commands {
            self.heartbeat.enter(Phase::Connecting);
            let Command::Connect { ranks, id } = command else {
                let made = session.backend.unique_id().unwrap_or_else(|error| fail(error));
                reply(Reply::Id(unique_id.insert(made).bytes.clone()));
                continue;
            };
            // Within its first test, so that a device that fails here is a finding like any other.
            let open =
                || session.open_rank(self.info, self.size()).unwrap_or_else(|error| fail(error));
            let rank = opened.get_or_insert_with(open);
            let spec = session.comm_spec(ranks, Init::Rank(id));
            let mut comms =
                session.connect(&spec, slice::from_ref(rank)).unwrap_or_else(|error| fail(error));
            unique_id = None;
            reply(Reply::Done);
            while let Ok(Command::Measure(checks)) = commands.recv() {
                let local = session.local_ranks(&spec, slice::from_mut(rank), &mut comms);
                let measured = local.and_then(|local| self.measure(local, checks));
                reply(Reply::Measured(measured.unwrap_or_else(|error| fail(error))));
            }
            self.heartbeat.enter(Phase::Teardown);
            comms.remove(0).destroy(rank).unwrap_or_else(|error| fail(error));
            reply(Reply::Done);
        }
    }

    fn size(&self) -> usize {
        self.session.config.sweep.max.get()
    }

    /// The operations keep the ranks in step, so no barrier is needed.
    fn measure(&self, mut local: LocalRanks, mut checks: Checks) -> Result<Measurement> {
        let experiment = Experiment::new(&local, &self.series, self.size(), Placement::OutOfPlace);
        local.give_data(&self.series)?;
        local.warm_up(&experiment)?;
        self.session.watchdog.leftovers().note();
        let measurement = local.measure(&experiment, &mut NoBarrier, &mut checks)?;
        self.session.watchdog.or_fail(local.comms[0].require_faults_acted());
        Ok(measurement)
    }
}
