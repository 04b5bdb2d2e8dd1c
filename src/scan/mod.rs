//! Finding the slow or corrupting part of a fleet, in one launch.
//!
//! `director`, `station` and `seat` run the tests that [`records::scan`] chooses and judges.

mod director;
mod journal;
mod seat;
mod station;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use records::failure::{Failure, Status, usage};
use records::record::End;
use records::scan::results::{ScanResults, Unit, UnitKind};
use records::scan::schedule;
use verifiable::VECTOR_BYTES;

use self::director::Director;
use self::journal::Journal;
use self::station::Station;
use crate::bench::output::announce_failure;
use crate::harness::{Series, Trial};
use crate::session::Session;
use crate::supervisor::{Event, Patience, Supervisor};
use crate::world::World;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

/// What a scan is asked beyond its plan. Only the first process's counts.
pub(crate) struct Request {
    pub unit: Option<UnitKind>,
    pub all_pairs: bool,
    pub min_busbw: Option<f64>,
    pub exclude_file: Option<PathBuf>,
}

pub(crate) fn run(request: &Request, session: &Session, world: &mut World) -> Result<Status> {
    let collective = session.plan.selection.collectives()[0];
    let series = Series::new(session, collective, session.plan.pairs(collective)[0]);
    let room = session.backend.room(session.members())?;
    world
        .confer(room, |rooms| check_case(session, &series, rooms.into_iter().min().unwrap_or(0)))?;
    let patience = match session.plan.patience() {
        Patience::Default => Some(DEFAULT_PATIENCE),
        given => given.limit(),
    };
    // No error may leave the scope, which would wait for ranks that are stuck.
    let supervisor = &session.supervisor;
    std::thread::scope(|scope| {
        let mut station =
            supervisor.or_fail(Station::open(scope, session, world, series, patience));
        let (status, abandons) = supervisor.or_fail(match station.world().is_first() {
            true => lead(request, session, series, &mut station),
            false => station.follow().map(|abandons| (Status::Passed, abandons)),
        });
        if abandons {
            station.world().forgo_mpi_shutdown();
        }
        let status = supervisor.or_fail(station.world().part(|| Ok(status)));
        if abandons {
            signal_hook::low_level::exit(status.code().into());
        }
        Ok(status)
    })
}

fn check_case(session: &Session, series: &Series, room: usize) -> Result<()> {
    if let Some(reason) = session.lacks(series.encoding.datatype, series.op) {
        bail!("{reason}; choose another -d or -o");
    }
    let size = session.plan.options.sweep.max;
    let most = room.saturating_sub(Trial::buffer_bytes(&session.plan, 0));
    ensure!(
        size.get() <= most,
        "memory holds sizes up to {most} bytes, less than {size}; lower -b, or free memory"
    );
    Ok(())
}

/// Gives the job's status, and whether any rank was left in a test.
fn lead(
    request: &Request,
    session: &Session,
    series: Series,
    station: &mut Station,
) -> Result<(Status, bool)> {
    session.plan.check_ranks(station.world().processes, &[])?;
    let (mut survey, ranks_of) = fleet(request, session, &series)?;
    let csv = session.plan.options.output.csv.as_deref();
    let journal =
        Arc::new(Mutex::new(Journal::open(&survey, csv, request.exclude_file.as_deref())?));
    let cut_short = journal.clone();
    session.supervisor.tell(Event::Opened(Box::new(move |failure| {
        drop(cut_short.lock().unwrap().end(failure.status.end()))
    })));

    let (mut director, mut abandons) = (Director::new(session, series, ranks_of), false);
    let shares_gpus = survey.setup.shared_device == Some(true);
    schedule::run_rounds(&mut survey, request.all_pairs, |survey, round| {
        let tests = director.play(station, survey.rounds() + 1, round, shares_gpus)?;
        journal.lock().unwrap().round(&tests)?;
        abandons |= tests.iter().any(|test| test.halt.is_some());
        survey.tests.extend(tests);
        anyhow::Ok(!(abandons && shares_gpus))
    })?;
    if !abandons {
        director.require_injections_acted()?;
    }
    let end = if abandons && shares_gpus { End::TimedOut } else { End::Complete };
    let verdict = journal.lock().unwrap().end(end)?;
    let Some(verdict) = verdict else { Supervisor::await_the_end() };
    let failure = verdict.failure().inspect(Failure::explain).inspect(announce_failure);
    station.dismiss(abandons)?;
    Ok((failure.map_or(Status::Passed, |failure| failure.status), abandons))
}

/// A survey with no tests yet, and the ranks of each of its units.
fn fleet(
    request: &Request,
    session: &Session,
    series: &Series,
) -> Result<(ScanResults, Vec<Vec<u32>>)> {
    let (members, setup) = (&session.roster.members, session.setup());
    let kind =
        request.unit.unwrap_or(if setup.nodes > Some(1) { UnitKind::Node } else { UnitKind::Rank });
    let ranks = 0..members.len() as u32;
    let ranks_of = match kind {
        UnitKind::Rank => ranks.map(|rank| vec![rank]).collect_vec(),
        UnitKind::Node => ranks
            .into_group_map_by(|&rank| &members[rank as usize].host)
            .into_values()
            .sorted()
            .collect(),
    };
    if members.len() < 2 {
        return Err(usage("a scan needs at least two ranks; add -g, or start more processes"));
    }
    let size = session.plan.options.sweep.max;
    let largest_team = 2 * ranks_of.iter().map(Vec::len).max().unwrap_or(0);
    if let Some(limit) = series.limit(largest_team as u32) {
        return Err(usage(format!(
            "this data cannot be fully checked: {limit}; choose another -d or -o"
        )));
    }
    let least = VECTOR_BYTES * largest_team;
    if size.get() < least {
        return Err(usage(format!(
            "-b {size} leaves some ranks nothing to send; give at least {least}"
        )));
    }
    let unit = |ranks: &Vec<u32>| {
        let first = &members[ranks[0] as usize];
        let device = (kind == UnitKind::Rank).then_some(first.device.index);
        Unit { host: first.host.clone(), ranks: ranks.len() as u32, device }
    };
    let op = series.collective.reduces().then(|| series.op.name());
    let case = [series.collective.name(), &size.to_string(), series.encoding.datatype.name()]
        .into_iter()
        .chain(op)
        .join(" ");
    let units = ranks_of.iter().map(unit).collect();
    Ok((ScanResults::new(setup, kind, case, request.min_busbw, units), ranks_of))
}
