//! The GPU's kernels against the CPU's code.

use std::sync::Arc;

use backend::{Backend, Buffers, GpuSpec, Layout, Nccl, Role, Span, Stream, StreamSpec, Vendor};
use collectives::{Address, Buffer};
use itertools::iproduct;
use verifiable::{Content, DataType, Op, Pattern, Source, cpu};

struct Card {
    stream: Box<dyn Stream>,
    buffers: Buffers,
}

fn at(offset: usize) -> Address {
    Address { buffer: Buffer::Recv, offset }
}

impl Card {
    fn with(bytes: usize) -> Self {
        let nccl = Nccl::load(&GpuSpec::new(Vendor::Nvidia, None), &Default::default()).unwrap();
        let (device, checked) =
            (nccl.device(0).unwrap(), iproduct!(DataType::ALL, Op::ALL).collect());
        let stream = device.stream(&StreamSpec { checked, ..StreamSpec::default() }).unwrap();
        Self { stream, buffers: Buffers::allocate(&*device, bytes).unwrap() }
    }

    fn fill(&mut self, layout: &Arc<Layout>) {
        self.stream.fill(&self.buffers, layout).unwrap();
    }

    fn wrong(&mut self, layout: &Arc<Layout>) -> u64 {
        self.stream.verify(&self.buffers, layout).unwrap();
        while !self.stream.is_idle().unwrap() {}
        self.stream.wrong()
    }

    fn read(&mut self, offset: usize, bytes: usize) -> Vec<u8> {
        let mut data = vec![0; bytes];
        self.stream.read(&self.buffers, at(offset), &mut data).unwrap();
        data
    }

    fn write(&mut self, offset: usize, data: &[u8]) {
        self.stream.write(&self.buffers, at(offset), data).unwrap();
    }

    fn corrupt(&mut self, offset: usize) {
        let byte = self.read(offset, 1)[0];
        self.write(offset, &[byte ^ 0x10]);
    }
}

fn one_span(pattern: Pattern, offset: usize, bytes: usize, content: Content) -> Arc<Layout> {
    let span = Span { at: at(offset), bytes, content, role: Role::Output };
    Arc::new(Layout { pattern, spans: vec![span], block: bytes })
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_fills_as_the_cpu_does_and_counts_each_corrupted_element() {
    const BYTES: usize = 300_000;
    let (mut card, mut random) = (Card::with(BYTES), fastrand::Rng::with_seed(1));
    for (datatype, op, ranks) in iproduct!(DataType::ALL, Op::ALL, [1, 3, 8, 1024, 65_535]) {
        let rank = random.u32(..ranks);
        for source in [Source::Input { rank }, Source::Reduced, Source::Payload { rank }] {
            let width = datatype.bytes();
            let pattern = Pattern { encoding: datatype.into(), op, ranks, seed: random.u64(..) };
            let content = Content { source, first: 16 * random.u64(..1 << 32), inverted: false };
            let offset = if random.bool() { 64 } else { width * random.usize(..32) };
            let bytes = width * random.usize(2..(BYTES - 512) / width);
            let layout = one_span(pattern, offset, bytes, content);
            let mut expected = vec![0xa5; BYTES];
            card.write(0, &expected);
            card.fill(&layout);
            cpu::fill(&pattern, &content, &mut expected[offset..][..bytes]);
            assert!(card.read(0, BYTES) == expected, "{layout:?}");
            assert_eq!(card.wrong(&layout), 0, "{layout:?}");
            card.corrupt(offset);
            card.corrupt(offset + bytes - 1);
            assert_eq!(card.wrong(&layout), 2, "{layout:?}");
            card.fill(&one_span(pattern, offset, bytes, Content { inverted: true, ..content }));
            assert_eq!(card.wrong(&layout), (bytes / width) as u64, "{layout:?}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn indices_go_past_two_to_the_thirty_second() {
    let (start, bytes) = (1 << 32, (1 << 32) + 100_003);
    let mut card = Card::with(bytes);
    let pattern = Pattern { encoding: DataType::Int8.into(), op: Op::Sum, ranks: 8, seed: 5 };
    let content = Content { source: Source::Input { rank: 3 }, first: 0, inverted: false };
    let layout = one_span(pattern, 0, bytes, content);
    card.fill(&layout);
    let mut tail = vec![0; bytes - start];
    cpu::fill(&pattern, &Content { first: start as u64, ..content }, &mut tail);
    assert!(card.read(start, tail.len()) == tail);
    assert!(card.read(0, tail.len()) != tail);
    card.corrupt(bytes - 1);
    assert_eq!(card.wrong(&layout), 1);
    card.fill(&one_span(pattern, 0, bytes, Content { inverted: true, ..content }));
    assert_eq!(card.wrong(&layout), bytes as u64);
}
