//! The rates of the fill and verify kernels for all 72 pairs, beside a plain fill, as CSV.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use backend::{Backend, Buffers, GpuSpec, Layout, Nccl, Role, Span, StreamSpec, Vendor};
use collectives::{Address, Buffer};
use itertools::iproduct;
use system::dynamic::Library;
use verifiable::{Content, DataType, Op, Pattern, Source};

const BYTES: usize = 2 << 30;
const LAUNCHES: u32 = 5;
const ROUNDS: u32 = 3;

system::functions! {
    struct Cuda {
        allocate = "cuMemAlloc_v2": extern "C" fn(&mut u64, usize) -> i32;
        set_bytes = "cuMemsetD8Async": unsafe extern "C" fn(u64, u8, usize, usize) -> i32;
        synchronize = "cuCtxSynchronize": extern "C" fn() -> i32;
    }
}

fn check(code: i32) -> Result<()> {
    ensure!(code == 0, "CUDA error {code}");
    Ok(())
}

fn main() -> Result<()> {
    let nccl = Nccl::load(&GpuSpec::new(Vendor::Nvidia, None), &Default::default())?;
    let (device, model) = (nccl.device(0)?, nccl.devices().remove(0).model);
    let pairs: Vec<_> = iproduct!(DataType::ALL, Op::ALL).collect();
    let mut stream = device.stream(&StreamSpec { checked: pairs.clone(), ..Default::default() })?;
    let buffers = Buffers::allocate(&*device, BYTES)?;
    let driver = Library::open("libcuda.so.1", 0)?;
    // SAFETY: the types above are those of the driver's header.
    let cuda = unsafe { Cuda::load(|names| driver.first_symbol(names)) };
    let cuda = cuda.map_err(|names| anyhow!("the driver lacks {}", names[0]))?;
    let gb_s = |launch: &mut dyn FnMut() -> Result<()>| -> Result<f64> {
        let mut best = Duration::MAX;
        // The best of several, with a rest between, since a card at full load soon lowers its clock.
        for _ in 0..ROUNDS {
            std::thread::sleep(Duration::from_millis(3));
            let started = Instant::now();
            (0..LAUNCHES).try_for_each(|_| launch())?;
            check((cuda.synchronize)())?;
            best = best.min(started.elapsed());
        }
        Ok(BYTES as f64 * f64::from(LAUNCHES) / best.as_secs_f64() / 1e9)
    };
    let mut address = 0;
    check((cuda.allocate)(&mut address, BYTES))?;
    // SAFETY: the memory is ours, and this long.
    let plain = gb_s(&mut || check(unsafe { (cuda.set_bytes)(address, 1, BYTES, 0) }))?;

    println!("device,type,redop,ranks,source,fill_gb_s,verify_gb_s,plain_fill_gb_s");
    let sources = [("input", Source::Input { rank: 5 }), ("result", Source::Reduced)];
    for (&(datatype, op), ranks, (name, source)) in iproduct!(&pairs, [8, 1024], sources) {
        let pattern = Pattern { encoding: datatype.into(), op, ranks, seed: 1 };
        let at = Address { buffer: Buffer::Recv, offset: 0 };
        let content = Content { source, first: 0, inverted: false };
        let spans = vec![Span { at, bytes: BYTES, content, role: Role::Output }];
        let layout = Arc::new(Layout { pattern, spans, block: BYTES });
        let fill = gb_s(&mut || stream.fill(&buffers, &layout))?;
        let verify = gb_s(&mut || stream.verify(&buffers, &layout))?;
        ensure!(stream.is_idle()? && stream.wrong() == 0, "the kernels disagree about {layout:?}");
        let (datatype, op) = (datatype.name(), op.name());
        println!("{model},{datatype},{op},{ranks},{name},{fill:.0},{verify:.0},{plain:.0}");
    }
    Ok(())
}
