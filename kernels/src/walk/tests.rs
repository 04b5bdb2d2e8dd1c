use fastrand::Rng;
use verifiable::{Content, DataType, Op, Pattern, Source, cpu, with_construction};

use super::Walk;
use crate::job::TILE_BYTES;
use crate::simulator::{Memory, Thread};
use crate::{FILL, Job, Span, THREADS, VERIFY, ptx};

fn pattern(datatype: DataType, op: Op) -> Pattern {
    Pattern { encoding: datatype.into(), op, ranks: 5, seed: 7 }
}

fn pairs() -> impl Iterator<Item = (DataType, Op)> {
    DataType::ALL.into_iter().flat_map(|datatype| Op::ALL.map(|op| (datatype, op)))
}

fn expected(pattern: &Pattern, content: &Content, bytes: u64) -> Vec<u8> {
    let mut data = vec![0; bytes as usize];
    cpu::fill(pattern, content, &mut data);
    data
}

fn fill<'a>(job: &Job, spans: &[Span], threads: impl Iterator<Item = Thread<'a>>) {
    with_construction!(job.recipe.method, |construction| {
        threads.for_each(|machine| Walk { job, spans, construction, machine }.fill())
    });
}

fn verify<'a>(job: &Job, spans: &[Span], threads: impl Iterator<Item = Thread<'a>>) -> u64 {
    with_construction!(job.recipe.method, |construction| {
        threads.map(|machine| Walk { job, spans, construction, machine }.verify()).sum()
    })
}

/// Fills and verifies spans of these lengths in bytes, with random sources and alignments.
fn assert_agrees_with_the_cpu(pattern: &Pattern, lengths: &[u64], random: &mut Rng) {
    let width = pattern.encoding.datatype.bytes() as u64;
    let memory = Memory::default();
    let (mut spans, mut regions) = (Vec::new(), Vec::new());
    for (index, length) in (1..).zip(lengths) {
        let rank = random.u32(..pattern.ranks);
        let sources = [Source::Input { rank }, Source::Reduced, Source::Payload { rank }];
        let source = random.choice(sources).unwrap();
        let content =
            Content { source, first: 16 * random.u64(..1 << 36), inverted: random.bool() };
        let address = (index << 32) + if random.bool() { 0 } else { width * random.u64(..16) };
        let bytes = length / width * width;
        memory.map(address, vec![0; bytes as usize]);
        spans.push(Span::new(address, bytes / width, &content));
        regions.push((address, bytes, content));
    }
    let job = Job::new(pattern, &mut spans, 0, 0, 1);
    // Few blocks, so that each takes several tiles and crosses spans.
    let grid = || memory.grid(job.blocks().min(3), THREADS);

    fill(&job, &spans, grid());
    for &(address, bytes, content) in &regions {
        assert!(memory.bytes(address) == expected(pattern, &content, bytes), "{pattern:?}");
        let vectors = if address.is_multiple_of(16) { bytes as usize / 16 } else { 0 };
        assert_eq!(memory.stores(address), (bytes as usize, vectors));
    }
    assert_eq!(verify(&job, &spans, grid()), 0, "{pattern:?}");

    let mut wrong = 0;
    for &(address, bytes, content) in regions.iter().filter(|region| region.1 > 0) {
        for offset in [0, random.u64(..bytes), random.u64(..bytes), bytes - 1] {
            memory.flip(address + offset, 1 << random.u32(..8));
        }
        wrong += cpu::count_wrong(pattern, &content, &memory.bytes(address));
    }
    assert!(wrong > 0);
    assert_eq!(verify(&job, &spans, grid()), wrong, "{pattern:?}");
}

#[test]
fn every_pair_fills_and_counts_as_the_cpu_does_at_any_alignment() {
    let mut random = Rng::with_seed(1);
    for (datatype, op) in pairs() {
        let lengths = [0, 256, TILE_BYTES + random.u64(..999), 0, 0, random.u64(..40), 256, 0];
        assert_agrees_with_the_cpu(&pattern(datatype, op), &lengths, &mut random);
    }
}

#[test]
fn spans_around_a_tile_or_a_vector_long_are_covered_exactly() {
    let edges = [16, TILE_BYTES - 4096, TILE_BYTES, 4 * TILE_BYTES];
    let lengths: Vec<_> =
        edges.iter().flat_map(|edge| [edge - 16, edge - 1, *edge, edge + 1]).collect();
    for seed in 0..4 {
        let pattern = pattern(DataType::Int8, Op::Sum);
        assert_agrees_with_the_cpu(&pattern, &lengths, &mut Rng::with_seed(seed));
    }
}

#[test]
fn one_launch_covers_thousands_of_spans() {
    let mut random = Rng::with_seed(2);
    let lengths: Vec<_> = (0..2000).map(|_| random.u64(..200) >> random.u32(..8)).collect();
    assert_agrees_with_the_cpu(&pattern(DataType::Half, Op::Max), &lengths, &mut random);
}

#[test]
fn each_vector_of_a_tile_is_compared() {
    let pattern = pattern(DataType::Float, Op::Sum);
    let content = Content { source: Source::Reduced, first: 0, inverted: false };
    let mut spans = [Span::new(0, TILE_BYTES / 4, &content)];
    let job = Job::new(&pattern, &mut spans, 0, 0, 1);
    let memory = Memory::default();
    memory.map(0, expected(&pattern, &content, TILE_BYTES));
    for offset in (0..TILE_BYTES).step_by(257) {
        memory.flip(offset, 1);
        assert_eq!(verify(&job, &spans, memory.grid(job.blocks(), THREADS)), 1, "byte {offset}");
        memory.flip(offset, 1);
    }
}

#[test]
fn a_span_is_right_past_two_to_the_32_vectors() {
    const ADDRESS: u64 = 1 << 44;
    let pattern = pattern(DataType::Int8, Op::Sum);
    let content = Content { source: Source::Input { rank: 2 }, first: 32, inverted: false };
    let bytes = (1 << 37) + 100;
    let mut spans = [Span::new(ADDRESS, bytes, &content)];
    let job = Job::new(&pattern, &mut spans, 0, 0, u32::MAX);
    // With a block for each tile, a few of them can run alone.
    for start in [1 << 32, 1 << 36, 1 << 37] {
        let length = TILE_BYTES.min(bytes - start);
        let memory = Memory::default();
        memory.map(ADDRESS + start, vec![0; length as usize]);
        let block = || memory.block((start / TILE_BYTES) as u32, job.blocks(), THREADS);
        fill(&job, &spans, block());
        let there = Content { first: content.first + start, ..content };
        assert!(memory.bytes(ADDRESS + start) == expected(&pattern, &there, length));
        assert!(memory.bytes(ADDRESS + start) != expected(&pattern, &content, length));
        memory.flip(ADDRESS + start + length - 1, 1);
        assert_eq!(verify(&job, &spans, block()), 1);
    }
}

#[test]
fn empty_spans_need_no_launch() {
    let content = Content { source: Source::Reduced, first: 0, inverted: false };
    let pattern = pattern(DataType::Float, Op::Sum);
    assert_eq!(Job::new(&pattern, &mut [Span::new(64, 0, &content)], 0, 0, 132).blocks(), 0);
    assert_eq!(Job::new(&pattern, &mut [], 0, 0, 132).blocks(), 0);
}

#[test]
fn each_pair_gets_the_module_of_its_construction_which_takes_the_hosts_job() {
    use verifiable::construction::Method;
    for (datatype, op) in pairs() {
        let module = match Job::new(&pattern(datatype, op), &mut [], 0, 0, 1).recipe.method {
            Method::IntegerSum(_) => "integer_sum",
            Method::IntegerProduct(_) => "integer_product",
            Method::FloatSum(_) => "float_sum",
            Method::FloatProduct(_) => "float_product",
            Method::Extreme(_) => "extreme",
        };
        let ptx = ptx(datatype, op);
        assert!(ptx.starts_with(&format!("// {module}:")), "{datatype:?} {op:?}");
        for entry in [FILL, VERIFY].map(|entry| entry.to_str().unwrap()) {
            assert!(ptx.contains(&format!(".b8 {entry}_param_0[{}]", size_of::<Job>())));
        }
    }
}
