//! What each collective does, as plain data: its buffers, their contents and the calls to issue.
//!
//! Lengths and offsets are in bytes throughout.

mod call;
mod operation;
mod traffic;

pub use call::{Call, Native};
pub use operation::{Address, Buffer, Operation, Placement, Problem, Region, Seat, Shape};
pub use traffic::{Matrix, Traffic};

pub trait Collective: Sync {
    /// The binary's name without `_perf`.
    fn name(&self) -> &'static str;

    fn shape(&self, problem: &Problem) -> Shape;

    /// One rank's part. Every rank has the same number of steps.
    fn operation(&self, problem: &Problem, seat: &Seat) -> Operation;

    /// Bus bandwidth over algorithm bandwidth.
    fn bus_factor(&self, ranks: u32) -> f64;

    /// The bytes that algorithm bandwidth counts.
    fn counted_bytes(&self, shape: &Shape) -> usize {
        shape.size()
    }

    fn reduces(&self) -> bool {
        false
    }

    fn has_root(&self) -> bool {
        false
    }

    /// Whether its lengths come from [`Problem::traffic`], as one step of sends and receives.
    fn has_traffic(&self) -> bool {
        false
    }

    /// False where sends and receives overlap in place, so that no result is defined.
    fn checks_in_place(&self) -> bool {
        true
    }

    /// The `redop` column of a collective that does not reduce.
    fn shown_op(&self) -> Option<verifiable::Op> {
        None
    }

    /// The most peers that a rank talks to, where the library can use a promise of that.
    fn peer_limit(&self) -> Option<u32> {
        None
    }

    /// Why this many ranks cannot run it.
    fn refuses(&self, _ranks: u32) -> Option<&'static str> {
        None
    }
}

macro_rules! collectives {
    ($($module:ident::$name:ident,)*) => {
        $(mod $module; pub use $module::$name;)*

        pub const ALL: &[&dyn Collective] = &[$(&$name),*];
    };
}

collectives! {
    all_reduce::AllReduce,
    all_gather::AllGather,
    reduce_scatter::ReduceScatter,
    broadcast::Broadcast,
    reduce::Reduce,
    alltoall::AllToAll,
    alltoallv::AllToAllV,
    gather::Gather,
    scatter::Scatter,
    sendrecv::SendRecv,
    hypercube::Hypercube,
}

/// Finds a collective by its name or its binary's, in any case and with any separators, as in
/// `AllReduce` and `all-to-all`.
pub fn by_name(name: &str) -> Option<&'static dyn Collective> {
    let letters = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let name = letters(name.trim_end_matches("_mpi").trim_end_matches("_perf"));
    ALL.iter().copied().find(|collective| letters(collective.name()) == name)
}

/// The share of a buffer that belongs to the other ranks.
fn remote_share(ranks: u32) -> f64 {
    f64::from(ranks - 1) / f64::from(ranks)
}
