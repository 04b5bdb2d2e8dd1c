//! The first process takes a round's tests through their stages, and turns answers into results.
//!
//! All teams end one stage before any begins the next: on a GPU, allocating or freeing can wait for
//! another team's kernels, which in turn wait for the rank that allocates.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use collectives::Placement;
use itertools::Itertools;
use records::failure::{explain, usage};
use records::record::Record;
use records::scan::fleet_stats::median;
use records::scan::results::{Fault, Halt, Pair, PairMeasurement, Round, Test};
use records::units::rank_list;

use super::seat::{Order, Reply};
use super::station::{Answer, Station};
use crate::diagnosis::{self, MOST_DIAGNOSES};
use crate::harness::Series;
use crate::inject::Injection;
use crate::session::Session;

pub struct Director<'a> {
    session: &'a Session,
    series: Series,
    /// Each unit's, rising.
    ranks_of: Vec<Vec<u32>>,
    diagnosed: u32,
    /// Those that no test has given a chance to act.
    idle_injections: Vec<Injection>,
}

struct Bout {
    test: Test,
    ranks: Vec<u32>,
    ticket: Vec<u8>,
}

impl<'a> Director<'a> {
    pub fn new(session: &'a Session, series: Series, ranks_of: Vec<Vec<u32>>) -> Self {
        let idle_injections = session.plan.options.health.inject.clone();
        Self { session, series, ranks_of, diagnosed: 0, idle_injections }
    }

    /// Teams that share a GPU take turns, and after a halt its kernels may block them all.
    pub fn play(
        &mut self,
        station: &mut Station,
        number: u32,
        round: Round,
        shares_gpus: bool,
    ) -> Result<Vec<Test>> {
        let bout = |(pair, purpose): (Pair, _)| Bout {
            test: Test { round: number, pair, purpose, measured: None, halt: None },
            ranks: pair
                .units()
                .map(|unit| self.ranks_of[unit as usize].iter().copied())
                .kmerge()
                .collect(),
            ticket: Vec::new(),
        };
        let mut bouts = round.into_iter().map(bout).collect_vec();
        for Bout { ranks, .. } in &bouts {
            self.idle_injections.retain(|it| !ranks.iter().any(|&rank| it.applies(rank, ranks)));
        }
        let checks = u64::from(self.session.plan.options.method.checks);
        let seed = self.session.common.seed.wrapping_add(u64::from(number) * checks);
        let operate = Order::Operate { seed, diagnoses: self.diagnosed < MOST_DIAGNOSES };
        let connect =
            |bout: &Bout| Order::Connect { ranks: bout.ranks.clone(), ticket: bout.ticket.clone() };
        let is_blocked =
            |bouts: &[Bout]| shares_gpus && bouts.iter().any(|it| it.test.halt.is_some());

        self.stage(station, &mut bouts, |_| Order::Invite)?;
        self.stage(station, &mut bouts, connect)?;
        let turn = if shares_gpus { 1 } else { bouts.len() };
        for first in (0..bouts.len()).step_by(turn) {
            if !is_blocked(&bouts) {
                self.stage(station, &mut bouts[first..first + turn], |_| operate.clone())?;
            }
        }
        if !is_blocked(&bouts) {
            self.stage(station, &mut bouts, |_| Order::Close)?;
        }
        let tests = bouts.into_iter().map(|bout| bout.test);
        Ok(tests.filter(|test| test.measured.is_some() || test.halt.is_some()).collect())
    }

    fn stage(
        &mut self,
        station: &mut Station,
        bouts: &mut [Bout],
        order_for: impl Fn(&Bout) -> Order,
    ) -> Result<()> {
        let mut going = bouts.iter_mut().filter(|bout| bout.test.halt.is_none()).collect_vec();
        let orders = going.iter().flat_map(|bout| {
            let order = order_for(bout);
            let ranks = if matches!(order, Order::Invite) { &bout.ranks[..1] } else { &bout.ranks };
            ranks.iter().map(move |&rank| (rank, order.clone()))
        });
        let mut answers: HashMap<u32, Answer> = station.command(orders)?;
        for bout in &mut going {
            let own = bout.ranks.iter().filter_map(|rank| answers.remove_entry(rank)).collect_vec();
            let unit_of = |rank| {
                bout.test
                    .pair
                    .units()
                    .find(|&unit| self.ranks_of[unit as usize].binary_search(&rank).is_ok())
            };
            bout.test.halt =
                halt(&own, station.patience.unwrap_or_default(), unit_of).map(Box::new);
            match &own[0].1.reply {
                _ if bout.test.halt.is_some() => {}
                Reply::Ticket(ticket) => bout.ticket = ticket.clone(),
                Reply::Measured { .. } => bout.test.measured = Some(self.figures(&own)),
                _ => {}
            }
        }
        Ok(())
    }

    /// A late rank finds its partner's data waiting, so only the slowest rank's time is the operation's.
    fn figures(&mut self, answers: &[(u32, Answer)]) -> PairMeasurement {
        let plan = &self.session.plan;
        let (mut times, mut findings) =
            (vec![1e-3; plan.options.method.iterations as usize], Vec::new());
        for (_, answer) in answers {
            if let Reply::Measured { iterations_us, finding } = &answer.reply {
                times.iter_mut().zip(iterations_us).for_each(|(time, own)| *time = own.max(*time));
                findings.extend(finding);
            }
        }
        let (collective, ranks) = (self.series.collective, answers.len() as u32);
        let size = plan.options.sweep.max.get();
        let shape = collective.shape(&plan.problem(ranks, size, self.series.encoding.datatype));
        // Noise only lengthens an iteration, but a protocol's timing can favour the odd one.
        let lucky = times.len() / 8;
        let time_us = *times.select_nth_unstable_by(lucky, f64::total_cmp).1;
        let (algbw_gb_s, busbw_gb_s) = self.series.bandwidths(&shape, ranks, time_us);
        let wrong = findings.iter().map(|finding| finding.wrong).sum();
        if wrong > 0 && self.diagnosed < MOST_DIAGNOSES {
            self.diagnosed += 1;
            let record = Record {
                case: self.series.case(&shape),
                placement: Placement::OutOfPlace,
                time_us: Some(time_us),
                cpu_time_us: None,
                algbw_gb_s,
                busbw_gb_s,
                wrong: Some(wrong),
                measured_at: Some(jiff::Timestamp::now()),
                rank_times_us: Vec::new(),
            };
            let again = format!("the same command with --seed {}", self.session.common.seed);
            explain(&diagnosis::explain(&record, &findings, &self.session.roster, &again));
        }
        PairMeasurement { busbw_gb_s, time_us, median_us: median(times), wrong }
    }

    /// A planted fault that never acted would pass for an alarm that does not fire.
    pub fn require_injections_acted(&self) -> Result<()> {
        self.idle_injections.first().map_or(Ok(()), |injection| {
            Err(usage(format!(
                "--inject {injection} never acted: no test used that link; add --all-pairs"
            )))
        })
    }
}

fn halt(
    answers: &[(u32, Answer)],
    patience: Duration,
    unit_of: impl Fn(u32) -> Option<u32>,
) -> Option<Halt> {
    let mut stuck = Vec::new();
    for &(rank, Answer { ref reply, steps }) in answers {
        match reply {
            // A library often reports a peer's fault, so the rank that speaks is not blamed.
            Reply::Error(error) => {
                let detail = format!("rank {rank} says: {}", error.lines().join(" "));
                return Some(Halt { fault: Fault::Error, late: None, detail });
            }
            Reply::Stuck(phase) => stuck.push((rank, steps, phase)),
            _ => {}
        }
    }
    let last = stuck.iter().min_set_by_key(|(_, steps, _)| steps);
    let &&(_, steps, phase) = last.first()?;
    // Issuing an operation and finishing it are a step each. One step behind, a rank has not issued
    // what another waits in. Further behind, it waits for data itself, which anyone may have lost.
    let is_awaited = answers.len() == 1 || stuck.iter().any(|other| other.1 == steps + 1);
    let late =
        last.iter().filter_map(|it| unit_of(it.0)).all_equal_value().ok().filter(|_| is_awaited);
    let (ranks, seconds) = (rank_list(last.iter().map(|it| it.0)), patience.as_secs());
    let detail = format!("{ranks} made no progress for {seconds} s in {}", phase.description());
    Some(Halt { fault: Fault::Hung, late, detail })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::supervisor::Phase;

    /// Units have two ranks each.
    fn late_unit(steps: [u64; 4]) -> Option<u32> {
        let answers =
            (0..).zip(steps.map(|steps| Answer { reply: Reply::Stuck(Phase::Timing), steps }));
        halt(&answers.collect_vec(), Duration::ZERO, |rank| Some(rank / 2)).unwrap().late
    }

    #[test]
    fn only_a_unit_that_has_not_issued_the_operation_is_blamed() {
        assert_eq!(late_unit([7, 7, 6, 7]), Some(1));
        assert_eq!(late_unit([7, 7, 7, 7]), None);
        assert_eq!(late_unit([7, 6, 6, 7]), None);
        assert_eq!(late_unit([7, 7, 5, 5]), None);
    }

    #[test]
    fn an_error_goes_before_the_hang_that_it_causes() {
        let replies = [Reply::Stuck(Phase::Connecting), Reply::Error("no\nroute".into())];
        let answers = (4..).zip(replies.map(|reply| Answer { reply, steps: 1 })).collect_vec();
        let found = halt(&answers, Duration::ZERO, Some).unwrap();
        assert_eq!(
            found,
            Halt { fault: Fault::Error, late: None, detail: "rank 5 says: no route".into() }
        );
    }
}
