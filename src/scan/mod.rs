//! Finding the slow or corrupting part of a fleet, in one launch.
//!
//! `coordinator`, `agent` and `rank_worker` run the tests that [`records::scan`] chooses and judges.

mod agent;
mod coordinator;
mod journal;
mod rank_worker;

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use control::World;
use control::watchdog::Watchdog;
use itertools::Itertools;
use records::failure::{Failure, Status, usage};
use records::record::End;
use records::scan::results::{ScanResults, Unit, UnitKind};
use records::scan::schedule;
use verifiable::VECTOR_BYTES;

use self::agent::Agent;
use self::coordinator::Coordinator;
use self::journal::Journal;
use crate::job::Session;
use crate::measure::Series;

/// What a scan is asked beyond a benchmark's configuration. Only rank 0's counts.
pub struct Request {
    pub unit: Option<UnitKind>,
    pub all_pairs: bool,
    pub min_busbw: Option<f64>,
}

pub fn run(request: &Request, session: &Session, world: &mut World) -> Result<Status> {
    let (config, watchdog) = (&session.config, &session.watchdog);
    let collective = config.selection.collectives()[0];
    let series = session.series(collective, config.sweep.pairs(collective)[0]);
    world.gather_bcast(session.max_size()?, |all| {
        if let Some(reason) = session.unsupported(&series) {
            bail!("{reason}; choose another -d or -o");
        }
        let (most, size) = (all.into_iter().min().unwrap_or(0), config.sweep.max);
        ensure!(
            size.get() <= most,
            "memory holds sizes up to {most} bytes, less than {size}; lower -b, or free memory"
        );
        Ok(())
    })?;
    // No error may leave the scope, which would wait for ranks that are stuck.
    std::thread::scope(|scope| {
        let mut agent = watchdog.or_fail(Agent::start(scope, session, world, series));
        let (status, has_stuck_ranks) = watchdog.or_fail(match agent.world.is_root() {
            true => lead(request, session, series, &mut agent),
            false => agent.follow().map(|has_stuck_ranks| (Status::Passed, has_stuck_ranks)),
        });
        if has_stuck_ranks {
            agent.world.mpi = None;
        }
        let status = watchdog.or_fail(agent.world.finalize(|| Ok(status)));
        if has_stuck_ranks { watchdog.exit(status) } else { Ok(status) }
    })
}

/// Gives the job's status, and whether any rank was left in a test.
fn lead(
    request: &Request,
    session: &Session,
    series: Series,
    agent: &mut Agent,
) -> Result<(Status, bool)> {
    session.config.check_ranks(agent.world.processes, &[])?;
    let (mut results, ranks_of) = fleet(request, session, &series)?;
    let journal = Arc::new(Mutex::new(Journal::open(&results, &session.config.output)?));
    let cut_short = journal.clone();
    session.watchdog.on_early_end(move |failure| {
        let verdict = cut_short.lock().unwrap().end(failure.end());
        let graver = verdict.ok().flatten().and_then(|verdict| verdict.failure());
        graver.filter(|it| it.status == Status::WrongData).unwrap_or(failure)
    });

    let shares_gpus = results.setup.shared_device == Some(true);
    let mut coordinator = Coordinator::new(session, series, ranks_of, shares_gpus);
    let mut has_stuck_ranks = false;
    schedule::run_rounds(&mut results, request.all_pairs, |results, round| {
        let tests = coordinator.run_round(agent, results.rounds() + 1, round)?;
        journal.lock().unwrap().round(&tests)?;
        has_stuck_ranks |= tests.iter().any(|test| test.halt.is_some());
        results.tests.extend(tests);
        anyhow::Ok(!(has_stuck_ranks && shares_gpus))
    })?;
    if !has_stuck_ranks {
        coordinator.require_injections_acted()?;
    }
    let end = if has_stuck_ranks && shares_gpus { End::TimedOut } else { End::Complete };
    let verdict = journal.lock().unwrap().end(end)?;
    let Some(verdict) = verdict else { Watchdog::await_the_end() };
    let status = Failure::report(verdict.failure());
    agent.dismiss(has_stuck_ranks).map(|()| (status, has_stuck_ranks))
}

/// Results with no tests yet, and the ranks of each of its units.
fn fleet(
    request: &Request,
    session: &Session,
    series: &Series,
) -> Result<(ScanResults, Vec<Vec<u32>>)> {
    let (all, setup) = (&session.rank_map.ranks, session.setup());
    let kind =
        request.unit.unwrap_or(if setup.nodes > Some(1) { UnitKind::Node } else { UnitKind::Rank });
    let ranks = 0..all.len() as u32;
    let ranks_of = match kind {
        UnitKind::Rank => ranks.map(|rank| vec![rank]).collect_vec(),
        UnitKind::Node => ranks
            .into_group_map_by(|&rank| &all[rank as usize].host)
            .into_values()
            .sorted()
            .collect(),
    };
    if all.len() < 2 {
        return Err(usage("a scan needs at least two ranks; add -g, or start more processes"));
    }
    let size = session.config.sweep.max;
    let largest_test = 2 * ranks_of.iter().map(Vec::len).max().unwrap_or(0);
    if let Some(limit) = series.limit(largest_test as u32) {
        return Err(usage(format!(
            "this data cannot be fully checked: {limit}; choose another -d or -o"
        )));
    }
    let least = VECTOR_BYTES * largest_test;
    if size.get() < least {
        return Err(usage(format!(
            "-b {size} leaves some ranks nothing to send; give at least {least}"
        )));
    }
    let unit = |ranks: &Vec<u32>| {
        let first = &all[ranks[0] as usize];
        let device = (kind == UnitKind::Rank).then_some(first.device.index);
        Unit { host: first.host.clone(), ranks: ranks.len() as u32, device }
    };
    let op = series.collective.reduces().then(|| series.op.name());
    let words = [series.collective.name(), &size.to_string(), series.encoding.datatype.name()];
    let case = words.into_iter().chain(op).join(" ");
    let units = ranks_of.iter().map(unit).collect();
    Ok((ScanResults::new(setup, kind, case, request.min_busbw, units), ranks_of))
}
