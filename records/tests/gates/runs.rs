//! Made-up runs, whose results a test can work out.

use collectives::{Problem, Traffic};
use records::record::{Case, End, Placement, Record, Run, Setup};
use records::units::Bytes;
use verifiable::{DataType, Op};

pub const G: u64 = 1 << 30;
pub const M: u64 = 1 << 20;

/// Takes 20 us and a further microsecond for each 250 kB: 250 GB/s of algbw at most.
pub fn sweep(collective: &str, ranks: u32, sizes: impl IntoIterator<Item = u64>) -> Run {
    let collective = collectives::by_name(collective).unwrap();
    let records = sizes.into_iter().flat_map(|bytes| {
        let traffic = Traffic::default();
        let problem = Problem { ranks, bytes: bytes as usize, element_bytes: 4, traffic: &traffic };
        let shape = collective.shape(&problem);
        let time_us = 20.0 + shape.size() as f64 / 250e3;
        let algbw_gb_s = shape.size() as f64 / time_us / 1e3;
        let case = Case {
            collective: collective.name().into(),
            datatype: DataType::Float,
            op: collective.reduces().then_some(Op::Sum).or(collective.shown_op()),
            root: collective.has_root().then_some(0),
            size: Bytes::from(shape.size()),
            count: shape.counted as u64 / 4,
        };
        Placement::BOTH.map(|placement| Record {
            time_us: Some(time_us),
            algbw_gb_s,
            busbw_gb_s: algbw_gb_s * collective.bus_factor(ranks),
            wrong: (placement == Placement::OutOfPlace || collective.checks_in_place())
                .then_some(0),
            ..Record::new(case.clone(), placement)
        })
    });
    let setup = Setup {
        ranks: Some(ranks),
        nodes: Some(1),
        device: Some("NVIDIA H200".into()),
        method: Some("n=20 m=1 z=0".into()),
        settings: Some("none".into()),
        ..Setup::default()
    };
    Run { source: "made up".into(), setup, records: records.collect(), end: End::Complete }
}

/// From 8 bytes to 8G, doubling.
pub fn doubling(collective: &str, ranks: u32) -> Run {
    sweep(collective, ranks, (3..=33).map(|power| 1 << power))
}

/// 31 cases: 20.00 us at 8 bytes, and 437.25 GB/s at 8G.
pub fn healthy() -> Run {
    doubling("all_reduce", 8)
}

pub fn healthy_but(change: impl FnOnce(&mut Run)) -> Run {
    let mut run = healthy();
    change(&mut run);
    run
}

/// The in-place record of the largest size.
pub fn last(run: &mut Run) -> &mut Record {
    run.records.last_mut().unwrap()
}

pub fn scale_speed(record: &mut Record, factor: f64) {
    record.time_us = record.time_us.map(|time| time / factor);
    record.algbw_gb_s *= factor;
    record.busbw_gb_s *= factor;
}

pub fn at_speed(mut run: Run, factor: f64) -> Run {
    run.records.iter_mut().for_each(|record| scale_speed(record, factor));
    run
}

pub fn of_type(mut run: Run, datatype: DataType) -> Run {
    for record in &mut run.records {
        record.case.count = record.case.count * 4 / datatype.bytes() as u64;
        record.case.datatype = datatype;
    }
    run
}

/// One launch that went through all these sweeps.
pub fn cycles(sweeps: impl IntoIterator<Item = Run>) -> Run {
    let join = |mut all: Run, next: Run| {
        all.records.extend(next.records);
        all
    };
    sweeps.into_iter().reduce(join).unwrap()
}

/// Every collective, and all_reduce again in another type, each with three repeats.
pub fn twelve_series() -> Vec<Run> {
    let sweeps = collectives::ALL.iter().map(|collective| doubling(collective.name(), 8));
    let sweeps = sweeps.chain([of_type(healthy(), DataType::Half)]).zip(0..);
    let repeated = |(run, place): (Run, u8)| {
        let speed = 1.0 - 0.06 * f64::from(place);
        cycles([0.96, 1.0, 1.04].map(|noise| at_speed(run.clone(), speed * noise)))
    };
    sweeps.map(repeated).collect()
}
