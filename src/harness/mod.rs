//! Runs a plan: for each case, time it, check it, and record it.

mod check;
mod crew;
mod lane;
mod layout;
mod recorder;
mod sweep;
mod timing;
mod trial;

use std::collections::HashMap;

use anyhow::{Context, Result};
use crew::Crew;
use itertools::Itertools;
use recorder::Recorder;
use records::failure::{Status, explain};
use records::units::Bytes;
use sweep::{Agenda, Worker};

use crate::backend::{Invitation, Rank, Team};
use crate::session::Session;
use crate::supervisor::{Event, Phase};
use crate::threads::in_parallel;
use crate::world::World;
pub use check::Check;
pub use lane::Lane;
pub use trial::{Series, Trial};

pub fn benchmark(session: &Session, world: &mut World) -> Result<Status> {
    let (plan, supervisor) = (&session.plan, &session.supervisor);
    let group_of = |process| plan.variables.split.group_of(process);
    let ranks_each = plan.ranks_per_process();
    let group_sizes = (0..world.processes)
        .counts_by(group_of)
        .into_values()
        .map(|processes| (processes as u32).saturating_mul(ranks_each));
    let group_sizes = group_sizes.sorted().dedup().collect_vec();
    // Only the first process judges the plan, so that a mistake is reported once.
    let mut recorder = None;
    if world.is_first() {
        plan.check_ranks(world.processes, &group_sizes)?;
        recorder = Some(Recorder::open(session)?);
    }

    supervisor.board().enter(Phase::Connecting);
    let mates = (0..world.processes)
        .filter(|&process| group_of(process) == group_of(world.process))
        .collect_vec();
    let room = session.backend.room(session.members())?;
    let invitation = (mates[0] == world.process).then(|| session.backend.invite()).transpose()?;
    let ((room, tightest), ticket) = exchange_tickets(session, world, room, invitation.as_ref())?;

    let room = Bytes::from(room.saturating_sub(Trial::buffer_bytes(plan, 0)));
    let shortage = || {
        let who = session
            .roster
            .name(&(tightest * ranks_each..(tightest + 1) * ranks_each).collect_vec());
        format!("the free memory of {who} holds sizes up to {} bytes", room.0)
    };
    let sweep = plan.options.sweep.within(room);
    let sweep =
        sweep.with_context(|| format!("{}, less than -b; lower -b, or free memory", shortage()))?;
    if world.is_first() && sweep.max < plan.options.sweep.max {
        explain(&format!("{}, so larger ones are left out", shortage()));
    }
    let ranks =
        mates.iter().flat_map(|process| process * ranks_each..(process + 1) * ranks_each).collect();
    let team = Team { ranks, ticket, buffer_bytes: Trial::buffer_bytes(plan, sweep.max.get()) };

    let mut collectives = Vec::new();
    for &collective in plan.selection.collectives() {
        match (group_sizes.iter().find_map(|&ranks| plan.obstacle(collective, ranks)), &recorder) {
            (None, _) => collectives.push(collective),
            (Some(reason), Some(recorder)) => {
                recorder.ledger().outputs.skip(collective.name(), &reason)?
            }
            (Some(_), None) => {}
        }
    }
    let agenda = Agenda { collectives, sweep, smallest_group: group_sizes[0] };
    let ranks = run_workers(session, world, &team, &agenda, invitation, recorder.as_mut())?;

    supervisor.board().set_case(String::new());
    // All close or none does, since closing may wait for the others.
    let is_closed = world.confer(session.backend.must_close(), |all| Ok(all.contains(&true)))?;
    if is_closed {
        supervisor.board().enter(Phase::Teardown);
        // NCCL leaves the work to the last of a process's ranks, so threads would gain nothing.
        ranks.into_iter().for_each(|rank| supervisor.or_fail(rank.close()));
    }
    supervisor.board().enter(Phase::Meeting);
    let status = world.part(|| recorder.expect("the first process has one").finish())?;
    if !is_closed {
        // The library's exit handlers would run beside its living threads.
        signal_hook::low_level::exit(status.code().into());
    }
    Ok(status)
}

/// Gives each process the room that all have, the process that has no more, and the ticket of its group.
fn exchange_tickets(
    session: &Session,
    world: &mut World,
    room: usize,
    invitation: Option<&Invitation>,
) -> Result<((usize, u32), Vec<u8>)> {
    let group_of = |process| session.plan.variables.split.group_of(process);
    world.confer_singly((room, invitation.map(|invitation| invitation.ticket.clone())), |all| {
        let room = all.iter().map(|(room, _)| *room).zip(0..).min().unwrap_or_default();
        let tickets: HashMap<_, _> = (0..)
            .zip(&all)
            .filter_map(|(process, (_, ticket))| Some((group_of(process), ticket.as_ref()?)))
            .collect();
        Ok((0..all.len() as u32)
            .map(|process| (room, tickets[&group_of(process)].clone()))
            .collect())
    })
}

/// Returns the ranks, still connected.
fn run_workers(
    session: &Session,
    world: &mut World,
    team: &Team,
    agenda: &Agenda,
    invitation: Option<Invitation>,
    mut recorder: Option<&mut Recorder>,
) -> Result<Vec<Box<dyn Rank>>> {
    let (layout, supervisor) = (&session.plan.options.ranks, &session.supervisor);
    let (members, per_thread) = (session.members(), layout.per_thread as usize);
    supervisor.board().enter(Phase::Connecting);
    let connect = |members| Ok(supervisor.or_fail(session.backend.connect(team, members)));
    let connected = in_parallel(
        members.chunks(if layout.parallel_init { per_thread } else { members.len() }),
        connect,
    )?;
    drop(invitation);
    supervisor.tell(Event::Measuring);

    let (crew, mut ranks) = (Crew::new(layout.threads), connected.into_iter().flatten());
    let seats = crew.delegates(world).zip(members.chunks(per_thread));
    let seats = seats.map(|(delegate, members)| {
        (
            delegate,
            members,
            ranks.by_ref().take(per_thread).collect::<Vec<Box<dyn Rank>>>(),
            recorder.take(),
        )
    });
    in_parallel(seats, |(delegate, members, ranks, recorder)| {
        let lane = supervisor.or_fail(Lane::new(session, team, members, ranks));
        let mut worker = Worker {
            session,
            agenda,
            lane,
            delegate,
            recorder,
            next_seed: session.common.seed,
            diagnoses: true,
            needs_data: session.plan.options.method.checks > 0,
        };
        supervisor.or_fail(worker.run());
        Ok(worker.lane.ranks)
    })
    .map(|lanes| lanes.into_iter().flatten().collect())
}
