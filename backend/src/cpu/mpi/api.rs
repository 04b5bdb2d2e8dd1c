//! The calls and constants of MPI that the backend uses.

use std::ffi::{c_int, c_void};

use anyhow::{Result, anyhow};
use system::mpi::{Abi, Handle, Mpi};
use verifiable::{DataType, Op};

pub type Combine = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut Handle);
type Data = *mut u8;
pub type Exchange = unsafe extern "C" fn(Data, c_int, Handle, Data, c_int, Handle, Handle) -> c_int;
pub type Rooted =
    unsafe extern "C" fn(Data, c_int, Handle, Data, c_int, Handle, c_int, Handle) -> c_int;
type Reduction = unsafe extern "C" fn(Data, Data, c_int, Handle, Handle, Handle) -> c_int;
pub type Post =
    unsafe extern "C" fn(Data, c_int, Handle, c_int, c_int, Handle, &mut Handle) -> c_int;
type Update = unsafe extern "C" fn(&mut Handle) -> c_int;

system::functions! {
    pub struct Functions {
        comm_group = "MPI_Comm_group": unsafe extern "C" fn(Handle, &mut Handle) -> c_int;
        group_incl = "MPI_Group_incl": unsafe extern "C" fn(Handle, c_int, *const u32, &mut Handle) -> c_int;
        group_free = "MPI_Group_free": Update;
        comm_create_group = "MPI_Comm_create_group": unsafe extern "C" fn(Handle, Handle, c_int, &mut Handle) -> c_int;
        comm_free = "MPI_Comm_free": Update;
        type_contiguous = "MPI_Type_contiguous": unsafe extern "C" fn(c_int, Handle, &mut Handle) -> c_int;
        type_commit = "MPI_Type_commit": Update;
        type_free = "MPI_Type_free": Update;
        op_create = "MPI_Op_create": unsafe extern "C" fn(Combine, c_int, &mut Handle) -> c_int;
        op_free = "MPI_Op_free": Update;
        isend = "MPI_Isend": Post;
        irecv = "MPI_Irecv": Post;
        wait = "MPI_Wait": unsafe extern "C" fn(&mut Handle, &mut [u64; 8]) -> c_int;
        all_gather = "MPI_Allgather": Exchange;
        all_to_all = "MPI_Alltoall": Exchange;
        gather = "MPI_Gather": Rooted;
        scatter = "MPI_Scatter": Rooted;
        bcast = "MPI_Bcast": unsafe extern "C" fn(Data, c_int, Handle, c_int, Handle) -> c_int;
        all_reduce = "MPI_Allreduce": Reduction;
        reduce_scatter = "MPI_Reduce_scatter_block": Reduction;
        reduce = "MPI_Reduce": unsafe extern "C" fn(Data, Data, c_int, Handle, Handle, c_int, Handle) -> c_int;
    }
}

/// Each with its name in Open MPI and its value in MPICH. The first four are by width.
const TYPES: [(&str, usize); 8] = [
    ("uint8_t", 0x4c00_013b),
    ("uint16_t", 0x4c00_023c),
    ("uint32_t", 0x4c00_043d),
    ("uint64_t", 0x4c00_083e),
    ("int32_t", 0x4c00_0439),
    ("int64_t", 0x4c00_083a),
    ("float", 0x4c00_040a),
    ("double", 0x4c00_080b),
];
const OPS: [(&str, usize); 4] = [
    ("op_sum", 0x5800_0003),
    ("op_prod", 0x5800_0004),
    ("op_max", 0x5800_0001),
    ("op_min", 0x5800_0002),
];

pub struct Api {
    pub mpi: &'static Mpi,
    pub functions: Functions,
    types: Vec<Handle>,
    ops: Vec<Handle>,
}

impl Api {
    pub fn new(mpi: &'static Mpi) -> Result<Self> {
        // SAFETY: the MPI standard fixes these signatures, and no status is longer than 64 bytes.
        let functions = unsafe { Functions::load(|names| mpi.library.first_symbol(names)) }
            .map_err(|names| anyhow!("this MPI lacks {}; name another in BUSBW_MPI", names[0]))?;
        let constants = |all: &[(&str, usize)]| -> Result<Vec<Handle>> {
            all.iter().map(|&(name, value)| mpi.constant(name, value)).collect()
        };
        Ok(Self { mpi, functions, types: constants(&TYPES)?, ops: constants(&OPS)? })
    }

    pub fn in_place(&self) -> Data {
        std::ptr::without_provenance_mut(if self.mpi.abi == Abi::Mpich { usize::MAX } else { 1 })
    }

    /// MPICH 4.0 takes `MPI_IN_PLACE` for an address, and crashes, unless the root is rank 0.
    pub fn reduces_in_place_at(&self, root: u32) -> bool {
        root == 0 || self.mpi.name != "MPICH" || !self.mpi.version.starts_with("4.0")
    }

    /// The unsigned integer of this many bytes.
    pub fn carrier(&self, bytes: usize) -> Handle {
        self.types[bytes.ilog2() as usize]
    }

    /// The library's own type and op, where it has them and can be trusted with them.
    pub fn reduction(&self, datatype: DataType, op: Op) -> Option<(Handle, Handle)> {
        let compares = matches!(op, Op::Max | Op::Min);
        let datatype = match datatype {
            // MPICH 4.0 compares unsigned values as signed, and Open MPI 4.1's 8-bit sums saturate.
            DataType::Uint32 if !compares => self.types[2],
            DataType::Uint64 if !compares => self.types[3],
            DataType::Int32 => self.types[4],
            DataType::Int64 => self.types[5],
            DataType::Float => self.types[6],
            DataType::Double => self.types[7],
            _ => return None,
        };
        let op = match op {
            Op::Sum | Op::Avg | Op::MulSum => self.ops[0],
            Op::Prod => self.ops[1],
            Op::Max => self.ops[2],
            Op::Min => self.ops[3],
        };
        Some((datatype, op))
    }
}
