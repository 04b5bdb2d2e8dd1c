//! One core's rate of filling, checking and combining for every type and op, beside `memcpy`.
//!
//! `cargo bench -p busbw-verifiable --features cpu` prints CSV.

use std::hint::black_box;
use std::time::Instant;

use verifiable::plain::Arithmetic;
use verifiable::{Content, DataType, Op, Pattern, Source, cpu};

/// Beyond the caches, as the buffers are whose check takes noticeable time.
const BYTES: usize = 256 << 20;
const RANKS: u32 = 8;

/// The best of a few runs, in GB/s.
fn rate(mut work: impl FnMut()) -> f64 {
    let runs = (0..3).map(|_| {
        let start = Instant::now();
        work();
        BYTES as f64 / start.elapsed().as_secs_f64() / 1e9
    });
    runs.fold(0.0, f64::max)
}

fn main() {
    let (mut input, mut reduced) = (vec![1u8; BYTES], vec![2u8; BYTES]);
    println!(
        "type,redop,memcpy_gb_s,fill_input_gb_s,verify_input_gb_s,\
         fill_reduced_gb_s,verify_reduced_gb_s,combine_gb_s"
    );
    for datatype in DataType::ALL {
        for op in Op::ALL {
            let encoding = datatype.into();
            let pattern = Pattern { encoding, op, ranks: RANKS, seed: 1 };
            let mut rates = vec![rate(|| black_box(&mut reduced).copy_from_slice(&input))];
            for (source, buffer) in
                [(Source::Input { rank: 1 }, &mut input), (Source::Reduced, &mut reduced)]
            {
                let content = Content { source, first: 0, inverted: false };
                rates.push(rate(|| cpu::fill(&pattern, &content, buffer)));
                rates.push(rate(|| assert_eq!(cpu::count_wrong(&pattern, &content, buffer), 0)));
            }
            let arithmetic = Arithmetic { encoding, op, ranks: RANKS };
            rates.push(rate(|| arithmetic.combine(&mut reduced, &input)));
            let rates: Vec<_> = rates.iter().map(|rate| format!("{rate:.2}")).collect();
            println!("{},{},{}", datatype.name(), op.name(), rates.join(","));
        }
    }
}
