//! The kernels of `-D`, among the ranks of one process. One block does the work of all.

use std::time::Duration;

use kernels::peer::{Exchange, Peer};
use verifiable::plain::Arithmetic;
use verifiable::{DataType, Op};

use super::memory;
use crate::settings::delay;

fn read(address: usize, bytes: usize) -> Vec<u8> {
    memory::read(memory::owner(address), address..address + bytes)
}

fn write(address: usize, data: &[u8]) {
    memory::write(memory::owner(address), address, data);
}

/// Each rank counts its barriers in every peer's flags, as the real kernels do.
fn barrier(peers: &[Peer], rank: usize) {
    let flag = |owner: usize, of: usize| peers[owner].flags as usize + of * size_of::<u32>();
    let count = |of| u32::from_le_bytes(read(flag(rank, of), size_of::<u32>()).try_into().unwrap());
    let reached = count(rank) + 1;
    assert!(reached < 1 << 30, "the flags were not zeroed");
    (0..peers.len()).for_each(|peer| write(flag(peer, rank), &reached.to_le_bytes()));
    while (0..peers.len()).any(|peer| count(peer) < reached) {
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// An all_reduce if it `sums`, and otherwise an alltoall.
pub fn run(device: i32, exchange: &Exchange, datatype: DataType, sums: bool) {
    let (rank, ranks) = (exchange.rank as usize, exchange.ranks as usize);
    // SAFETY: a peer is plain addresses, so any bytes are one.
    let peers = unsafe { memory::read_table::<Peer>(device, exchange.peers as usize, ranks) };
    let source =
        |peer: &Peer| (peer.buffers[exchange.send_buffer as usize] + exchange.send_offset) as usize;
    let target =
        |peer: &Peer| (peer.buffers[exchange.recv_buffer as usize] + exchange.recv_offset) as usize;
    let bytes = exchange.count as usize * datatype.bytes();
    std::thread::sleep(delay());
    barrier(&peers, rank);
    if !sums {
        for (index, peer) in peers.iter().enumerate() {
            write(target(peer) + rank * bytes, &read(source(&peers[rank]) + index * bytes, bytes));
        }
    } else if rank == 0 {
        let sum = Arithmetic { encoding: datatype.into(), op: Op::Sum, ranks: exchange.ranks };
        let mut total = read(source(&peers[0]), bytes);
        peers[1..].iter().for_each(|peer| sum.combine(&mut total, &read(source(peer), bytes)));
        peers.iter().for_each(|peer| write(target(peer), &total));
    }
    barrier(&peers, rank);
}
