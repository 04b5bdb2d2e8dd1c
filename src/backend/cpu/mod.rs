//! Backends whose buffers are in host memory. They differ only in their transport.

mod host;
#[cfg(feature = "mpi")]
mod mpi;
mod queued;
mod rank;
mod segment;

use anyhow::Result;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub use self::host::Host;

#[cfg(feature = "mpi")]
pub use self::mpi::Mpi;
use super::Device;
use crate::roster::Member;

fn processor() -> Device {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let cpu = system.as_ref().ok().and_then(|system| system.cpus().first());
    let brand = cpu.map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
    Device {
        bus: "0000:00:00".into(),
        model: brand.unwrap_or("CPU").into(),
        has_fp8: true,
        ..Device::default()
    }
}

/// The longest buffer, if each rank of the machine needs `buffers` of them.
fn room(members: &[Member], buffers: usize) -> Result<usize> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )?;
    let in_cgroup = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    let usable = system.available_memory().min(in_cgroup) as usize / 10 * 8;
    Ok(usable / members[0].sharers as usize / buffers)
}
