//! The rates of the fill and verify kernels for all 72 pairs, beside a plain fill, as CSV.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use busbw::backend::gpu::cuda::Cuda;
use busbw::backend::gpu::{Buffers, Driver};
use busbw::backend::{Layout, Role, Span};
use collectives::{Address, Buffer};
use cudarc::driver::result::memset_d8_async;
use itertools::iproduct;
use verifiable::{Content, DataType, Op, Pattern, Source};

const BYTES: usize = 2 << 30;
const LAUNCHES: u32 = 5;
const ROUNDS: u32 = 3;

fn main() -> Result<()> {
    let cuda = Cuda::load()?;
    cuda.bind(0)?;
    let pairs: Vec<_> = iproduct!(DataType::ALL, Op::ALL).collect();
    let (stream, mut checker) = (cuda.new_stream()?, cuda.checker(0, &pairs, 1)?);
    let buffers = Buffers { bases: [cuda.allocate(BYTES)?; 2], bytes: BYTES };
    let gb_s = |launch: &mut dyn FnMut() -> Result<()>| -> Result<f64> {
        let mut best = Duration::MAX;
        // The best of several, with a rest between, since a card at full load soon lowers its clock.
        for _ in 0..ROUNDS {
            std::thread::sleep(Duration::from_millis(3));
            let started = Instant::now();
            (0..LAUNCHES).try_for_each(|_| launch())?;
            cuda.synchronize(stream)?;
            best = best.min(started.elapsed());
        }
        Ok(BYTES as f64 * f64::from(LAUNCHES) / best.as_secs_f64() / 1e9)
    };
    // SAFETY: the buffer is ours, and this long.
    let plain =
        gb_s(&mut || Ok(unsafe { memset_d8_async(buffers.bases[0], 1, BYTES, stream.0.cast()) }?))?;

    println!("device,type,redop,ranks,source,fill_gb_s,verify_gb_s,plain_fill_gb_s");
    let sources = [("input", Source::Input { rank: 5 }), ("result", Source::Reduced)];
    for (&(datatype, op), ranks, (name, source)) in iproduct!(&pairs, [8, 1024], sources) {
        let pattern = Pattern { encoding: datatype.into(), op, ranks, seed: 1 };
        let (at, content) = (
            Address { buffer: Buffer::Recv, offset: 0 },
            Content { source, first: 0, inverted: false },
        );
        let layout = Layout {
            pattern,
            spans: vec![Span { at, bytes: BYTES, content, role: Role::Output }],
            block: BYTES,
        };
        let fill = gb_s(&mut || checker.fill(stream, &buffers, &layout))?;
        let verify = gb_s(&mut || checker.verify(stream, &buffers, &layout))?;
        ensure!(checker.wrong() == 0, "the kernels disagree about {layout:?}");
        let device = &cuda.devices()[0].model;
        println!(
            "{device},{},{},{ranks},{name},{fill:.0},{verify:.0},{plain:.0}",
            datatype.name(),
            op.name()
        );
    }
    Ok(())
}
