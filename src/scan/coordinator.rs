//! Rank 0 takes a round's tests through their stages, and turns answers into results.
//!
//! All tests end one stage before any begins the next: on a GPU, allocating or freeing can wait for
//! another test's kernels, which in turn wait for the rank that allocates.

use std::time::Duration;

use anyhow::Result;
use collectives::Placement;
use itertools::Itertools;
use records::failure::{explain, usage};
use records::scan::fleet_stats::median;
use records::scan::results::{Fault, Halt, Pair, PairMeasurement, Purpose, Round, Test};
use records::units::rank_list;

use super::agent::{Agent, Answer};
use super::rank_worker::{Command, Reply};
use crate::job::Session;
use crate::measure::diagnosis::{self, MOST_DIAGNOSES};
use crate::measure::{Checks, Injection, Measurement, Series};

pub struct Coordinator<'a> {
    session: &'a Session,
    series: Series<'a>,
    /// Each unit's, rising.
    ranks_of: Vec<Vec<u32>>,
    /// Tests that share a GPU take turns, and one that halts may block them all with its kernels.
    shares_gpus: bool,
    diagnosed: u32,
    /// Those that no test has given a chance to act.
    idle_injections: Vec<Injection>,
}

struct PairTest {
    test: Test,
    ranks: Vec<u32>,
    id: Vec<u8>,
}

impl<'a> Coordinator<'a> {
    pub fn new(
        session: &'a Session,
        series: Series<'a>,
        ranks_of: Vec<Vec<u32>>,
        shares_gpus: bool,
    ) -> Self {
        let idle_injections = session.config.injections.clone();
        Self { session, series, ranks_of, shares_gpus, diagnosed: 0, idle_injections }
    }

    fn plan(&mut self, round: u32, pair: Pair, purpose: Purpose) -> PairTest {
        let of_units = pair.units().map(|unit| self.ranks_of[unit as usize].iter().copied());
        let ranks = of_units.kmerge().collect_vec();
        self.idle_injections.retain(|it| !ranks.iter().any(|&rank| it.applies(rank, &ranks)));
        let test = Test { round, pair, purpose, measured: None, halt: None };
        PairTest { test, ranks, id: Vec::new() }
    }

    pub fn run_round(&mut self, agent: &mut Agent, number: u32, round: Round) -> Result<Vec<Test>> {
        let mut tests =
            round.into_iter().map(|(pair, why)| self.plan(number, pair, why)).collect_vec();
        let seeds_used = u64::from(number) * u64::from(self.session.config.method.checks);
        let next_seed = self.session.constants.seed.wrapping_add(seeds_used);
        let checks = Checks { next_seed, diagnoses: self.diagnosed < MOST_DIAGNOSES };
        let shares_gpus = self.shares_gpus;
        let is_blocked =
            |tests: &[PairTest]| shares_gpus && tests.iter().any(|it| it.test.halt.is_some());

        self.stage(agent, &mut tests, |_| Command::MakeId)?;
        self.stage(agent, &mut tests, |it| Command::Connect {
            ranks: it.ranks.clone(),
            id: it.id.clone(),
        })?;
        let at_once = if shares_gpus { 1 } else { tests.len() };
        for first in (0..tests.len()).step_by(at_once) {
            if !is_blocked(&tests) {
                let together = &mut tests[first..first + at_once];
                self.stage(agent, together, |_| Command::Measure(checks))?;
            }
        }
        if !is_blocked(&tests) {
            self.stage(agent, &mut tests, |_| Command::Destroy)?;
        }
        let tests = tests.into_iter().map(|it| it.test);
        Ok(tests.filter(|test| test.measured.is_some() || test.halt.is_some()).collect())
    }

    fn stage(
        &mut self,
        agent: &mut Agent,
        tests: &mut [PairTest],
        command_for: impl Fn(&PairTest) -> Command,
    ) -> Result<()> {
        let going = tests.iter_mut().filter(|it| it.test.halt.is_none()).collect_vec();
        let commands = going.iter().flat_map(|it| {
            let command = command_for(it);
            let ranks = if matches!(command, Command::MakeId) { &it.ranks[..1] } else { &it.ranks };
            ranks.iter().map(move |&rank| (rank, command.clone()))
        });
        let mut answers = agent.command(commands)?;
        for PairTest { test, ranks, id } in going {
            let own = ranks.iter().filter_map(|rank| answers.remove_entry(rank)).collect_vec();
            let unit_of =
                |rank| test.pair.units().find(|&unit| self.ranks_of[unit as usize].contains(&rank));
            test.halt = halt(&own, self.session.config.timeouts.operation, unit_of).map(Box::new);
            match &own[0].1.reply {
                _ if test.halt.is_some() => {}
                Reply::Id(made) => id.clone_from(made),
                Reply::Measured(_) => test.measured = Some(self.combine(&own)),
                _ => {}
            }
        }
        Ok(())
    }

    fn combine(&mut self, answers: &[(u32, Answer)]) -> PairMeasurement {
        let measured = answers.iter().filter_map(|(_, answer)| match &answer.reply {
            Reply::Measured(measurement) => Some(measurement),
            _ => None,
        });
        // A late rank finds its partner's data waiting, so only the slowest rank's time is the operation's.
        let times = Measurement::slowest_iterations(&measured.clone().collect_vec());
        let mut times = times.into_iter().map(|time| time.max(1e-3)).collect_vec();
        // Noise only lengthens an iteration, but a protocol's timing can favour the odd one.
        let lucky = times.len() / 8;
        let time_us = *times.select_nth_unstable_by(lucky, f64::total_cmp).1;
        let (ranks, size) = (answers.len() as u32, self.session.config.sweep.max.get());
        let mut record = self.series.record(ranks, size, Placement::OutOfPlace, time_us);
        let (_, wrong_ranks) = Measurement::wrong_data(measured);
        let wrong = *record.wrong.insert(wrong_ranks.iter().map(|rank| rank.elements).sum());
        if wrong > 0 && self.diagnosed < MOST_DIAGNOSES {
            self.diagnosed += 1;
            let again = format!("the same command with --seed {}", self.session.constants.seed);
            let name = |ranks: &[u32]| self.session.rank_map.name(ranks);
            explain(&diagnosis::explain(&record, &wrong_ranks, name, &again));
        }
        PairMeasurement { busbw_gb_s: record.busbw_gb_s, time_us, median_us: median(times), wrong }
    }

    /// A planted fault that never acted would pass for an alarm that does not fire.
    pub fn require_injections_acted(&self) -> Result<()> {
        let Some(idle) = self.idle_injections.first() else { return Ok(()) };
        Err(usage(format!(
            "--inject {idle} never acted: that pair was not tested; add --all-pairs"
        )))
    }
}

/// Why a test did not finish, if it did not, and which unit the others were waiting for.
///
/// Issuing an operation and finishing it are a step each. So a rank that is exactly one step behind
/// another has not issued what that one waits in, and is late. One that is further behind waits for
/// data itself, which anyone may have lost.
fn halt(
    answers: &[(u32, Answer)],
    timeout: Duration,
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
            Reply::Stuck(phase) => stuck.push((steps, rank, phase)),
            _ => {}
        }
    }
    let &(fewest_steps, _, phase) = stuck.iter().min_by_key(|(steps, ..)| steps)?;
    let last_ranks =
        stuck.iter().filter(|(steps, ..)| *steps == fewest_steps).map(|&(_, rank, _)| rank);
    let is_awaited =
        answers.len() == 1 || stuck.iter().any(|(steps, ..)| *steps == fewest_steps + 1);
    let late = if is_awaited {
        last_ranks.clone().filter_map(unit_of).all_equal_value().ok()
    } else {
        None
    };
    let (ranks, seconds) = (rank_list(last_ranks), timeout.as_secs_f64());
    let detail = format!("{ranks} made no progress for {seconds} s in {}", phase.description());
    Some(Halt { fault: Fault::Hung, late, detail })
}

#[cfg(test)]
mod tests {
    use control::watchdog::Phase;

    use super::*;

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
