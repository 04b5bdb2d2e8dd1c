//! The plainest loop over MPI's all_reduce and all_gather, from 1M to 256M, written as our CSV.
//!
//! It aligns its buffers, warms up and walks through them as the harness does, so that both meet
//! the same caches.

use std::time::Instant;

use anyhow::Result;
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};
use records::formats::csv_writer::CsvWriter;
use records::record::{Case, End, Placement, Record, Setup};
use verifiable::{DataType, Op};

const LARGEST: usize = (256 << 20) / size_of::<f32>();
const ITERATIONS: usize = 20;
const PAGE: usize = 4096;

fn from_a_page(floats: &mut [f32]) -> &mut [f32] {
    let start = floats.as_ptr().align_offset(PAGE);
    &mut floats[start..]
}

fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let ranks = world.size() as usize;
    let (mut send, mut recv) = (vec![1f32; LARGEST + PAGE], vec![1f32; LARGEST + PAGE]);
    let (send, recv) = (from_a_page(&mut send), from_a_page(&mut recv));
    let setup = Setup {
        run_id: std::process::id().to_string(),
        ranks: Some(ranks as u32),
        ..Setup::default()
    };
    let mut csv = (world.rank() == 0).then(|| CsvWriter::new(std::io::stdout())).transpose()?;

    for name in ["all_reduce", "all_gather"] {
        let collective = collectives::by_name(name).expect("it is one of ours");
        let count_of = |length| if collective.reduces() { length } else { length / ranks };
        let mut operate_on = |length: usize, index: usize| {
            let start = length * (index % (LARGEST / length));
            let (send, recv) = (&send[start..][..count_of(length)], &mut recv[start..][..length]);
            match collective.reduces() {
                true => world.all_reduce_into(send, recv, SystemOperation::sum()),
                false => world.all_gather_into(send, recv),
            }
        };
        let lengths = (0..=8).rev().map(|halvings| LARGEST >> halvings);
        lengths.clone().for_each(|length| operate_on(length, 0));
        for length in lengths.step_by(2) {
            let (count, mut operate) = (count_of(length), |index| operate_on(length, index));
            operate(0);
            world.barrier();
            let started = Instant::now();
            (0..ITERATIONS).for_each(&mut operate);
            let (own, mut sum) = (started.elapsed().as_secs_f64(), 0.0);
            world.all_reduce_into(&own, &mut sum, SystemOperation::sum());

            let (time_us, bytes) =
                (1e6 * sum / (ranks * ITERATIONS) as f64, length * size_of::<f32>());
            let op = collective.reduces().then_some(Op::Sum);
            let algbw_gb_s = bytes as f64 / time_us / 1e3;
            let case = Case {
                collective: name.into(),
                datatype: DataType::Float,
                op,
                root: None,
                size: bytes.into(),
                count: count as u64,
            };
            let record = Record {
                time_us: Some(time_us),
                algbw_gb_s,
                busbw_gb_s: algbw_gb_s * collective.bus_factor(ranks as u32),
                ..Record::new(case, Placement::OutOfPlace)
            };
            csv.iter_mut().try_for_each(|csv| csv.record(&setup, &record))?;
        }
    }
    Ok(csv.iter_mut().try_for_each(|csv| csv.end_run(End::Complete))?)
}
