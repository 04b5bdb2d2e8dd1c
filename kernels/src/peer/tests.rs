use core::marker::PhantomData;

use verifiable::{Content, DataType, Op, Pattern, Source, cpu};

use super::summand::{self, Summand};
use super::transfer::Transfer;
use super::*;
use crate::simulator::{Memory, Thread};

#[derive(Clone, Copy, Debug)]
struct Case {
    datatype: DataType,
    ranks: u32,
    count: u64,
    vectors: bool,
    in_place: bool,
    /// In elements: of all send buffers, of all receive buffers, and of each rank from the last.
    misalignment: [u64; 3],
}

impl Case {
    fn all(datatype: DataType) -> impl Iterator<Item = Self> {
        // The last count takes every thread round its loop more than once.
        let shapes =
            [(1, 0), (3, 1), (8, 37), (3, 1001), (2, 1 + (80 << 10) / datatype.bytes() as u64)];
        shapes.into_iter().flat_map(move |(ranks, count)| {
            let plain = Self {
                datatype,
                ranks,
                count,
                vectors: true,
                in_place: false,
                misalignment: [0; 3],
            };
            let misaligned = [[1, 1, 0], [1, 0, 0], [0, 0, 1]]
                .map(|misalignment| Self { misalignment, ..plain });
            let others = misaligned.into_iter().chain([Self { vectors: false, ..plain }]);
            [plain].into_iter().chain(others.filter(move |_| count < 10_000))
        })
    }

    fn width(&self) -> u64 {
        self.datatype.bytes() as u64
    }

    fn data(&self, source: Source, elements: u64) -> Vec<u8> {
        let pattern =
            Pattern { encoding: self.datatype.into(), op: Op::Sum, ranks: self.ranks, seed: 3 };
        let mut data = vec![0; (elements * self.width()) as usize];
        cpu::fill(&pattern, &Content { source, first: 0, inverted: false }, &mut data);
        data
    }

    /// Runs `kernel` on every rank, and returns what each has received.
    fn run<S>(&self, inputs: &[Vec<u8>], kernel: impl Fn(Transfer<S, Thread>)) -> Vec<Vec<u8>> {
        let [send_offset, recv_offset, skew] =
            self.misalignment.map(|elements| elements * self.width());
        let (recv_buffer, recv_offset) =
            if self.in_place { (0, send_offset) } else { (1, recv_offset) };
        let peer = |rank: u64| Peer {
            buffers: [1, 2].map(|buffer| (rank << 40) + (buffer << 32) + rank * skew),
            flags: 0,
        };
        let peers: Vec<_> = (0..self.ranks.into()).map(peer).collect();
        let output = |peer: &Peer| peer.buffers[recv_buffer as usize] + recv_offset;
        let memory = Memory::default();
        for (peer, input) in peers.iter().zip(inputs) {
            memory.map(peer.buffers[0] + send_offset, input.clone());
            if !self.in_place {
                memory.map(output(peer), vec![0; input.len()]);
            }
        }
        for rank in 0..self.ranks {
            let (ranks, count) = (self.ranks, self.count);
            let exchange = &Exchange {
                peers: 0,
                rank,
                ranks,
                send_buffer: 0,
                recv_buffer,
                send_offset,
                recv_offset,
                count,
            };
            for machine in memory.grid(1 + self.ranks % 2, THREADS) {
                kernel(Transfer {
                    exchange,
                    peers: &peers,
                    machine,
                    vectors: self.vectors,
                    summand: PhantomData,
                });
            }
        }
        let (written, vector_stores) = memory.stores(output(&peers[0]));
        assert_eq!(written, inputs[0].len(), "each byte is written once: {self:?}");
        if self.count > 1000 {
            assert!(self.vectors || vector_stores == 0, "{self:?}");
            assert!(!self.vectors || self.misalignment != [0; 3] || vector_stores > 0, "{self:?}");
        }
        peers.iter().map(|peer| memory.bytes(output(peer))).collect()
    }
}

fn assert_sums<S: Summand>(datatype: DataType) {
    for case in Case::all(datatype).flat_map(|case| [case, Case { in_place: true, ..case }]) {
        let input = |rank| case.data(Source::Input { rank }, case.count);
        let inputs: Vec<_> = (0..case.ranks).map(input).collect();
        let expected = case.data(Source::Reduced, case.count);
        let outputs = case.run::<S>(&inputs, |transfer| transfer.all_reduce());
        assert!(outputs.iter().all(|output| *output == expected), "{case:?}");
    }
}

fn assert_exchanges<S: Summand>(datatype: DataType) {
    for case in Case::all(datatype) {
        let input = |rank| case.data(Source::Payload { rank }, case.count * u64::from(case.ranks));
        let inputs: Vec<_> = (0..case.ranks).map(input).collect();
        let block = (case.count * case.width()) as usize;
        let outputs = case.run::<S>(&inputs, |transfer| transfer.all_to_all());
        for (rank, output) in outputs.iter().enumerate() {
            let expected = inputs.iter().flat_map(|input| &input[rank * block..][..block]);
            assert!(output.iter().eq(expected), "{case:?}");
        }
    }
}

#[test]
fn all_reduce_sums_integers_in_and_out_of_place_at_any_alignment() {
    assert_sums::<summand::Int8>(DataType::Int8);
    assert_sums::<summand::Int32>(DataType::Uint32);
    assert_sums::<summand::Int64>(DataType::Int64);
}

#[test]
fn all_reduce_sums_floats_in_and_out_of_place_at_any_alignment() {
    assert_sums::<summand::Half>(DataType::Half);
    assert_sums::<summand::Float>(DataType::Float);
    assert_sums::<summand::Double>(DataType::Double);
    assert_sums::<summand::Bfloat16>(DataType::Bfloat16);
    assert_sums::<summand::F8e4m3>(DataType::F8e4m3);
    assert_sums::<summand::F8e5m2>(DataType::F8e5m2);
}

#[test]
fn all_to_all_delivers_every_block_at_any_width_and_alignment() {
    assert_exchanges::<summand::F8e4m3>(DataType::F8e4m3);
    assert_exchanges::<summand::Half>(DataType::Half);
    assert_exchanges::<summand::Float>(DataType::Float);
    assert_exchanges::<summand::Int64>(DataType::Int64);
}

#[test]
fn bfloat16_sums_round_as_the_half_crate_does() {
    for bits in (0..0x7f80_0000).step_by(0x1_8000).flat_map(|bits| [bits, bits + 1, bits | 1 << 31])
    {
        let value = f32::from_bits(bits);
        let expected = half::bf16::from_f32(value).to_bits();
        assert_eq!(summand::Bfloat16::narrow::<Thread>(value), expected.into(), "{value}");
    }
}

#[test]
fn each_type_gets_its_own_module_which_takes_the_hosts_exchange() {
    for datatype in DataType::ALL {
        let ptx = ptx(datatype);
        assert!(ptx.starts_with(&format!("// peer_{}:", datatype.name().trim_start_matches('u'))));
        assert_eq!(ptx.matches(&format!(".maxntid {THREADS} ")).count(), 4);
        for entry in [ALL_REDUCE_SCALAR, ALL_REDUCE_VECTOR, ALL_TO_ALL_SCALAR, ALL_TO_ALL_VECTOR] {
            let entry = entry.to_str().unwrap();
            assert!(ptx.contains(&format!(".b8 {entry}_param_0[{}]", size_of::<Exchange>())));
        }
    }
}
