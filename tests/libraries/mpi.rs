//! `--backend mpi`, over the real Open MPI and MPICH. Run these with `--ignored mpi::`.

use crate::launch::job::Process;
use crate::launch::{mpiexec, mpirun};

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn every_collective_passes_at_every_root() {
    let line = "busbw run --backend mpi -b 0 -e 4K -i 2000 -n 1 -w 0 -r all";
    for launcher in [mpirun, mpiexec] {
        Process::start(&mut launcher(3, line)).finish().exits(0);
    }
}
