//! A benchmark: a sweep over sizes, with a table as it goes.

mod memory;
mod output;
mod recorder;
mod sweep;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use backend::{CommSpec, Init, UniqueId};
use control::watchdog::Phase;
use control::{ThreadGroup, World};
use itertools::{Itertools, izip};
use records::failure::{Status, explain};
use records::units::Bytes;
use system::threads::in_parallel;

use self::memory::MemoryMeter;
use self::recorder::Recorder;
use self::sweep::{SweepPlan, Worker};
use crate::job::{Session, Sweep};
use crate::measure::{Checks, Comm, Rank};

pub fn run(session: &Session, world: &mut World) -> Result<Status> {
    let (config, watchdog) = (&session.config, &session.watchdog);
    let processes_in_groups =
        (0..world.processes).counts_by(|process| config.variables.split.group_of(process));
    let group_sizes = processes_in_groups.into_values().sorted().dedup();
    let group_sizes =
        group_sizes.map(|it| (it as u32).saturating_mul(config.ranks_per_process())).collect_vec();
    // Only rank 0 judges the configuration, so that a mistake is reported once.
    if world.is_root() {
        config.check_ranks(world.processes, &group_sizes)?;
    }
    let mut collectives = Vec::new();
    let mut notes = Vec::new();
    for &collective in config.selection.collectives() {
        match group_sizes.iter().find_map(|&ranks| config.cannot_run(collective, ranks)) {
            None => collectives.push(collective),
            Some(reason) => notes.push(format!("Skipped {}: {reason}", collective.name())),
        }
    }
    if config.variables.is_split() && config.ranks_per_process() > 1 {
        let effect = if world.processes == 1 { "has no effect" } else { "cannot separate them" };
        notes.push(format!(
            "NCCL_TESTS_SPLIT divides processes, and {} ranks share each, so it {effect}; start a process for each rank",
            config.ranks_per_process()
        ));
    }
    let sweep = sweep_that_fits(session, world)?;
    let plan = SweepPlan { collectives, sweep, smallest_group: group_sizes[0] };
    let mut recorder = world.is_root().then(|| Recorder::open(session, &plan)).transpose()?;
    if let Some(recorder) = &mut recorder {
        notes.iter().try_for_each(|note| recorder.note(note))?;
    }
    let (spec, unique_id) = group_spec(session, world)?;

    let mut meter = MemoryMeter::start(session)?;
    let mut ranks = session.each_device(|rank, _| session.open_rank(rank, plan.sweep.max.get()))?;
    meter.read()?;
    let ranks_each =
        if config.layout.parallel_init { config.layout.per_thread as usize } else { ranks.len() };
    let connect = |ranks: &mut [Rank]| Ok(watchdog.or_fail(session.connect(&spec, ranks)));
    let mut comms = watchdog
        .or_fail(in_parallel(ranks.chunks_mut(ranks_each), connect))
        .into_iter()
        .flatten()
        .collect_vec();
    drop(unique_id);
    watchdog.or_fail(meter.read());
    watchdog.leave_signals_to_workers();

    let (threads, per_thread) =
        (ThreadGroup::new(config.layout.threads), config.layout.per_thread as usize);
    let recorders = [recorder.as_mut()].into_iter().chain(std::iter::repeat_with(|| None));
    let shares = izip!(
        threads.comms(world),
        ranks.chunks_mut(per_thread),
        comms.chunks_mut(per_thread),
        recorders
    );
    watchdog.or_fail(in_parallel(shares, |(threads, ranks, comms, recorder)| {
        let local = watchdog.or_fail(session.local_ranks(&spec, ranks, comms));
        let checks = Checks { next_seed: session.constants.seed, diagnoses: true };
        watchdog.or_fail(
            Worker { session, plan: &plan, meter: &meter, local, threads, recorder, checks }.run(),
        );
        Ok(())
    }));
    finish(session, world, (ranks, comms), recorder)
}

/// The sweep without the sizes that some rank's memory can't hold.
fn sweep_that_fits(session: &Session, world: &mut World) -> Result<Sweep> {
    let sweep = &session.config.sweep;
    let max = world.gather_bcast(session.max_size()?, |all| {
        let (most, process) = all.into_iter().zip(0..).min().unwrap_or_default();
        let who = session.rank_map.name(&session.config.ranks_of(process).collect_vec());
        let shortage = format!("the free memory of {who} holds sizes up to {most} bytes");
        ensure!(most >= sweep.min.get(), "{shortage}, less than -b; lower -b, or free memory");
        if most < sweep.max.get() {
            explain(&format!("{shortage}, so larger ones are left out"));
        }
        Ok(most.min(sweep.max.get()))
    })?;
    Ok(Sweep { max: Bytes::from(max), ..sweep.clone() })
}

/// The communicator of this process's group, whose first process makes its unique id.
fn group_spec(session: &Session, world: &mut World) -> Result<(CommSpec, Option<UniqueId>)> {
    let group_of = |process| session.config.variables.split.group_of(process);
    let processes =
        (0..world.processes).filter(|&it| group_of(it) == group_of(world.process)).collect_vec();
    let made = (processes[0] == world.process).then(|| session.backend.unique_id()).transpose()?;
    let id = world.gather_scatter(made.as_ref().map(|id| id.bytes.clone()), |all| {
        let makers =
            (0..).zip(&all).filter_map(|(process, id)| Some((group_of(process), id.as_ref()?)));
        let ids: HashMap<_, _> = makers.collect();
        Ok((0..all.len() as u32).map(|process| ids[&group_of(process)].clone()).collect())
    })?;
    let ranks = processes.into_iter().flat_map(|process| session.config.ranks_of(process));
    Ok((session.comm_spec(ranks.collect(), Init::Rank(id)), made))
}

fn finish(
    session: &Session,
    world: &mut World,
    (mut ranks, comms): (Vec<Rank>, Vec<Comm>),
    recorder: Option<Recorder>,
) -> Result<Status> {
    let watchdog = &session.watchdog;
    let conclude = || recorder.expect("rank 0 has one").finish();
    watchdog.progress().set_case(String::new());
    // Between processes, the library shares files that only its teardown removes.
    if world.processes == 1 && !session.backend.needs_teardown() {
        // Its exit handlers would run beside its living threads.
        watchdog.exit(watchdog.or_fail(world.finalize(conclude)));
    }
    watchdog.progress().enter(Phase::Teardown);
    // NCCL leaves the work to the last of a process's ranks, so threads would gain nothing. Until
    // then it may use any of their buffers.
    for (comm, rank) in comms.into_iter().zip(&mut ranks) {
        watchdog.or_fail(comm.destroy(rank));
    }
    drop(ranks);
    world.finalize(conclude)
}
