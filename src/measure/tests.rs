//! The core by itself: ranks of the `host` backend, behind a spy that sees each call.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use backend::{Backend, CommSpec, Communicator, Host, Init, Step, Stream, StreamSpec};
use collectives::{Address, AllReduce, AllToAll, Buffer, Collective, Placement, Traffic};
use itertools::iproduct;
use verifiable::{DataType, Op};

use super::*;

const MAX_SIZE: usize = 4096;
const SIZE: usize = 1024;
const METHOD: Method = Method {
    iterations: 3,
    aggregated: 1,
    warmup: 0,
    checks: 1,
    average: Average::Mean,
    blocking: Blocking::Never,
    graph_launches: 0,
    per_iteration: false,
    skipped_iterations: 0,
    unalign: 0,
    per_rank: false,
};

/// What rank 0 did, in order: the offset of each operation, `|` for a barrier and `!` for a start.
#[derive(Clone, Default)]
struct Trace {
    events: Arc<Mutex<Vec<String>>>,
    barrier_takes: Duration,
}

impl Trace {
    fn note(&self, event: impl ToString, takes: Duration) -> Result<()> {
        self.events.lock().unwrap().push(event.to_string());
        std::thread::sleep(takes);
        Ok(())
    }
}

impl Barrier for Trace {
    fn wait(&mut self) -> Result<()> {
        self.note("|", self.barrier_takes)
    }

    fn start_together(&mut self) -> Result<()> {
        self.note("!", self.barrier_takes)
    }

    fn common_start(&mut self) -> Result<Instant> {
        Ok(Instant::now())
    }
}

struct Spy(Box<dyn Communicator>, Trace);

impl Communicator for Spy {
    fn enqueue(&mut self, stream: &mut dyn Stream, step: &Step) -> Result<()> {
        self.1.note(step.shift, Duration::ZERO).and(self.0.enqueue(stream, step))
    }
}

struct Setting {
    method: Method,
    collective: &'static dyn Collective,
    placement: Placement,
    faults: &'static [&'static str],
    trace: Trace,
    diagnoses: bool,
}

impl Setting {
    fn of(method: Method) -> Self {
        Self {
            method,
            collective: &AllReduce,
            placement: Placement::OutOfPlace,
            faults: &[],
            trace: Trace::default(),
            diagnoses: true,
        }
    }

    /// Warms up and measures with two ranks, which hold a second communicator all the while.
    fn run(mut self) -> (Measurement, String, Checks) {
        let (device, method) = (Host.device(0).unwrap(), &self.method);
        let stream =
            StreamSpec { shares_thread: true, events: method.events(), ..StreamSpec::default() };
        let mut ranks = [0, 1].map(|rank| {
            Rank::new(rank, &*device, MAX_SIZE, method, &stream, Arc::default()).unwrap()
        });
        let faults: Vec<Injection> = self.faults.iter().map(|text| text.parse().unwrap()).collect();
        let [(spec, mut comms), _other] = [(); 2].map(|()| {
            let id = Host.unique_id().unwrap();
            let spec = CommSpec {
                ranks: vec![0, 1],
                init: Init::Rank(id.bytes.clone()),
                ..CommSpec::default()
            };
            let comms = Comm::connect(&Host, &spec, &ranks, &faults).unwrap();
            (spec, comms)
        });
        let spied = Box::new(Spy(comms.remove(0).communicator, self.trace.clone()));
        comms.insert(0, Comm::new(spied, &spec, &ranks[0], &faults));

        let mut local = LocalRanks::new(&Host, method, &spec, &mut ranks, &mut comms).unwrap();
        let (encoding, traffic) = (DataType::Int32.into(), &Traffic::default());
        let series =
            Series { collective: self.collective, encoding, op: Op::Sum, root: 0, traffic };
        let experiment = Experiment::new(&local, &series, SIZE, self.placement);
        let mut checks = Checks { next_seed: 7, diagnoses: self.diagnoses };
        local.give_data(&series).unwrap();
        for (rank, buffer) in iproduct!(0..2, [Buffer::Send, Buffer::Recv]) {
            let (rank, mut last) = (&mut local.ranks[rank], [0; 16]);
            let at = Address { buffer, offset: MAX_SIZE - last.len() };
            rank.stream.read(&rank.buffers, at, &mut last).unwrap();
            assert_ne!(last, [0; 16], "a timed loop would move memory that was never written");
        }
        local.warm_up(&experiment).unwrap();
        let measurement = local.measure(&experiment, &mut self.trace, &mut checks).unwrap();
        (measurement, self.trace.events.lock().unwrap().join(" "), checks)
    }
}

#[test]
fn operations_and_barriers_come_in_the_order_of_nccl_tests() {
    for (method, expected) in [
        (METHOD, "0 ! 0 1024 2048 | 1024"),
        (Method { warmup: 3, checks: 0, ..METHOD }, "0 1024 2048 0 ! 0 1024 2048 |"),
        (Method { aggregated: 2, checks: 2, ..METHOD }, "0 ! 0 1024 2048 3072 0 1024 | 1024 1024"),
        (Method { unalign: 3, iterations: 2, ..METHOD }, "12 ! 12 1036 | 1036"),
        (Method { blocking: Blocking::Wait, ..METHOD }, "0 ! 0 1024 2048 | 1024"),
        (Method { blocking: Blocking::WaitAndBarrier, ..METHOD }, "0 ! 0 | 1024 | 2048 | | 1024"),
        (Method { blocking: Blocking::UntimedBarrier, ..METHOD }, "0 ! 0 ! 1024 ! 2048 ! | 1024"),
    ] {
        assert_eq!(Setting::of(method.clone()).run().1, expected, "{method:?}");
    }
}

#[test]
fn a_long_warm_up_runs_each_operation_once() {
    let (_, trace, _) = Setting::of(Method { warmup: 70, ..METHOD }).run();
    assert_eq!(trace.split(' ').position(|event| event == "!"), Some(71));
}

/// The times are microseconds, and sleeps never end early. So only lower bounds are asserted, and
/// that the parts do not exceed the whole.
#[test]
fn a_time_covers_its_operations_and_no_untimed_barrier() {
    const DELAY_US: f64 = 2e3;
    const BARRIER: Duration = Duration::from_millis(5);
    for (blocking, barriers_outside, barrier_us_in_each) in [
        (Blocking::Never, 2, 0.0),
        (Blocking::WaitAndBarrier, 2, 2.5e3),
        (Blocking::UntimedBarrier, 5, 0.0),
    ] {
        let method = Method { blocking, aggregated: 2, per_iteration: true, checks: 0, ..METHOD };
        let trace = Trace { barrier_takes: BARRIER, ..Trace::default() };
        let started = Instant::now();
        let timing =
            Setting { faults: &["slow@1:2ms"], trace, ..Setting::of(method) }.run().0.timing;
        let available_us = (started.elapsed() - BARRIER * barriers_outside).as_secs_f64() * 1e6;
        assert!(timing.time_to_issue >= DELAY_US + barrier_us_in_each, "{blocking:?} {timing:?}");
        assert!(
            timing.time >= timing.time_to_issue && timing.time * 6.0 <= available_us,
            "{blocking:?} {timing:?}"
        );
        let iterations_us: f64 = timing.iterations.iter().sum();
        assert!(
            timing.iterations.len() == 3 && iterations_us >= DELAY_US,
            "{blocking:?} {timing:?}"
        );
        let longest_us = timing.iterations.iter().copied().fold(0.0, f64::max);
        assert!(longest_us <= 3.0 * timing.time, "{blocking:?} {timing:?}");
    }
}

#[test]
fn the_rank_that_is_late_is_the_one_whose_lateness_shows_it() {
    let setting =
        Setting { faults: &["slow@1:3ms"], ..Setting::of(Method { per_rank: true, ..METHOD }) };
    let lateness = setting.run().0.timing.lateness;
    assert!(lateness.len() == 2 && lateness[1] >= 3e3, "{lateness:?}");
}

#[test]
fn the_first_check_that_fails_is_reported_and_every_check_takes_a_new_seed() {
    let setting = Setting { faults: &["flip@1"], ..Setting::of(Method { checks: 3, ..METHOD }) };
    let (measurement, _, checks) = setting.run();
    let (number, found) = measurement.first_failure.as_ref().unwrap();
    assert_eq!((*number, found.len(), found[0].rank, found[0].elements), (0, 1, 1, 1));
    assert!(found[0].diagnosis.as_ref().unwrap().pattern.starts_with("a flipped bit"));
    assert_eq!(checks.next_seed, 10);
    let healthy = Setting::of(METHOD).run().0;
    let (threads, all) = Measurement::wrong_data([&measurement, &healthy].into_iter());
    assert_eq!((threads, all.len()), (1, 1));
}

#[test]
fn wrong_data_is_only_counted_once_enough_has_been_explained() {
    let setting = Setting { faults: &["flip@1"], diagnoses: false, ..Setting::of(METHOD) };
    let (_, found) = setting.run().0.first_failure.unwrap();
    assert_eq!((found[0].elements, found[0].diagnosis.is_none()), (1, true));
}

#[test]
fn an_exchange_in_place_is_timed_and_not_checked() {
    let setting =
        Setting { collective: &AllToAll, placement: Placement::InPlace, ..Setting::of(METHOD) };
    let (measurement, trace, _) = setting.run();
    assert_eq!((measurement.first_failure.is_none(), trace.as_str()), (true, "0 ! 0 1024 2048 |"));
}

#[test]
fn each_average_picks_its_time() {
    let averages = [Average::First, Average::Mean, Average::Min, Average::Max];
    assert_eq!(averages.map(|average| average.of(&[3.0, 1.0, 8.0])), [3.0, 4.0, 1.0, 8.0]);
}
