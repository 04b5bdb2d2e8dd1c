//! Collectives in which a kernel reads and writes its peers' memory itself.
//!
//! Every rank launches the same kernel with the same number of blocks. A block waits for its
//! namesakes on all other ranks, so ranks that share a GPU must all fit on it at once.

#[cfg(any(test, target_arch = "nvptx64"))]
pub(crate) mod summand;
#[cfg(test)]
mod tests;
#[cfg(any(test, target_arch = "nvptx64"))]
pub(crate) mod transfer;

use core::ffi::CStr;

use verifiable::DataType;

/// Sums element by element. Like the other three, it takes one [`Exchange`] by value.
pub const ALL_REDUCE_SCALAR: &CStr = c"all_reduce_scalar";
/// Sums in 16-byte vectors where the addresses allow.
pub const ALL_REDUCE_VECTOR: &CStr = c"all_reduce_vector";
pub const ALL_TO_ALL_SCALAR: &CStr = c"all_to_all_scalar";
pub const ALL_TO_ALL_VECTOR: &CStr = c"all_to_all_vector";
pub const THREADS: u32 = 512;
pub const MAX_BLOCKS: u32 = 128;

/// Where this rank sees one peer's memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Peer {
    /// The send buffer and the receive buffer.
    pub buffers: [u64; 2],
    /// [`flag_bytes`] bytes, zeroed once before the first launch on any rank.
    pub flags: u64,
}

/// One collective. Only `peers` and `rank` differ between ranks.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Exchange {
    /// The device address of a [`Peer`] for each rank, this one included.
    pub peers: u64,
    pub rank: u32,
    pub ranks: u32,
    /// Indices into [`Peer::buffers`].
    pub send_buffer: u32,
    pub recv_buffer: u32,
    /// In bytes.
    pub send_offset: u64,
    pub recv_offset: u64,
    /// In elements, and per peer for alltoall.
    pub count: u64,
}

/// The size of a rank's flag area: for each block, how many barriers each rank has reached.
#[cfg(not(target_arch = "nvptx64"))]
pub fn flag_bytes(ranks: u32) -> usize {
    flag_offset(ranks, MAX_BLOCKS, 0) as usize
}

#[inline(always)]
pub(crate) fn flag_offset(ranks: u32, block: u32, rank: u32) -> u64 {
    (u64::from(block) * u64::from(ranks) + u64::from(rank)) * size_of::<u32>() as u64
}

/// The module with the four kernels for a type. fp8 is OCP.
#[cfg(not(target_arch = "nvptx64"))]
pub fn ptx(datatype: DataType) -> &'static str {
    match datatype {
        DataType::Int8 | DataType::Uint8 => include_str!("../../ptx/peer_int8.ptx"),
        DataType::Int32 | DataType::Uint32 => include_str!("../../ptx/peer_int32.ptx"),
        DataType::Int64 | DataType::Uint64 => include_str!("../../ptx/peer_int64.ptx"),
        DataType::Half => include_str!("../../ptx/peer_half.ptx"),
        DataType::Float => include_str!("../../ptx/peer_float.ptx"),
        DataType::Double => include_str!("../../ptx/peer_double.ptx"),
        DataType::Bfloat16 => include_str!("../../ptx/peer_bfloat16.ptx"),
        DataType::F8e4m3 => include_str!("../../ptx/peer_f8e4m3.ptx"),
        DataType::F8e5m2 => include_str!("../../ptx/peer_f8e5m2.ptx"),
    }
}
