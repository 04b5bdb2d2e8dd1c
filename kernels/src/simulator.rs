//! Runs kernels on the CPU, one thread after another, over memory at made-up addresses.

use std::cell::RefCell;

use half::f16;
use verifiable::recipe::Vector;

use crate::machine::{Machine, join, split};

/// The only bytes that a kernel may touch. It panics on any other, and on a misaligned access.
#[derive(Default)]
pub(crate) struct Memory {
    /// In the order of their addresses.
    regions: RefCell<Vec<Region>>,
}

struct Region {
    address: u64,
    bytes: Vec<u8>,
    written: usize,
    vector_stores: usize,
}

impl Memory {
    pub fn map(&self, address: u64, bytes: Vec<u8>) {
        let mut regions = self.regions.borrow_mut();
        let index = regions.partition_point(|region| region.address < address);
        regions.insert(index, Region { address, bytes, written: 0, vector_stores: 0 });
    }

    fn with<T>(&self, address: u64, access: impl FnOnce(&mut Region, usize) -> T) -> T {
        let mut regions = self.regions.borrow_mut();
        let index = regions.partition_point(|region| region.address <= address);
        let region = &mut regions[index.checked_sub(1).expect("an address below all memory")];
        access(region, (address - region.address) as usize)
    }

    /// The bytes of the region that was mapped at `address`.
    pub fn bytes(&self, address: u64) -> Vec<u8> {
        self.with(address, |region, _| region.bytes.clone())
    }

    /// How many bytes were stored to that region, and how many whole vectors among them.
    pub fn stores(&self, address: u64) -> (usize, usize) {
        self.with(address, |region, _| (region.written, region.vector_stores))
    }

    pub fn flip(&self, address: u64, bits: u8) {
        self.with(address, |region, offset| region.bytes[offset] ^= bits);
    }

    /// Every thread of a grid.
    pub fn grid(&self, blocks: u32, threads: u32) -> impl Iterator<Item = Thread<'_>> {
        (0..blocks).flat_map(move |block| self.block(block, blocks, threads))
    }

    pub fn block(&self, block: u32, blocks: u32, threads: u32) -> impl Iterator<Item = Thread<'_>> {
        (0..threads).map(move |thread| Thread { memory: self, thread, block, blocks })
    }
}

pub(crate) struct Thread<'a> {
    memory: &'a Memory,
    thread: u32,
    block: u32,
    blocks: u32,
}

impl Machine for Thread<'_> {
    fn thread(&self) -> u32 {
        self.thread
    }

    fn block(&self) -> u32 {
        self.block
    }

    fn blocks(&self) -> u32 {
        self.blocks
    }

    fn load(&self, address: u64, bytes: u64) -> Vector {
        assert!(address.is_multiple_of(bytes), "a load of {bytes} bytes at {address:#x}");
        let (mut value, bytes) = ([0; 16], bytes as usize);
        self.memory.with(address, |region, offset| {
            value[..bytes].copy_from_slice(&region.bytes[offset..][..bytes]);
        });
        split(u128::from_le_bytes(value))
    }

    fn store(&self, address: u64, bytes: u64, value: Vector) {
        assert!(address.is_multiple_of(bytes), "a store of {bytes} bytes at {address:#x}");
        let (value, bytes) = (join(value).to_le_bytes(), bytes as usize);
        self.memory.with(address, |region, offset| {
            region.bytes[offset..][..bytes].copy_from_slice(&value[..bytes]);
            region.written += bytes;
            region.vector_stores += usize::from(bytes == value.len());
        });
    }

    fn half_to_f32(bits: u16) -> f32 {
        f16::from_bits(bits).to_f32()
    }

    fn f32_to_half(value: f32) -> u16 {
        f16::from_f32(value).to_bits()
    }
}
