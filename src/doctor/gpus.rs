//! The driver, its GPUs, and which of them reach each other.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::report::Report;
use super::{Request, kernel_says};
use crate::backend::gpu::cuda::Cuda;
use crate::backend::gpu::{Inventory, Vendor};
use crate::backend::{Device, nccl};
use crate::plan::Amd;

pub fn examine(request: &Request) -> Report {
    let (mut report, vendor) = (Report::default(), request.vendor());
    let (module, platform) = match vendor {
        Vendor::Nvidia => ("nvidia", "CUDA"),
        Vendor::Amd => ("amdgpu", "HIP"),
    };
    let folder = Path::new("/sys/module").join(module);
    let version = kernel_says(folder.join("version")).unwrap_or_default();
    report.fact(
        "kernel module",
        if folder.exists() { format!("{module} {version}") } else { "none seen".into() },
    );
    let found = || -> Result<_> {
        let driver = match vendor {
            Vendor::Nvidia => Arc::new(Cuda::load()?),
            // The runtime is whichever RCCL links.
            Vendor::Amd => nccl::open(vendor, request.nccl_lib.as_deref(), &Amd::default()).0?,
        };
        Ok((driver.devices().to_vec(), driver.inventory()?))
    };
    match found() {
        Ok((devices, inventory)) => {
            let (major, minor) = inventory.version;
            report.fact("driver", format!("{platform} {major}.{minor}"));
            report.driver_cuda = (vendor == Vendor::Nvidia).then_some(major);
            report.gpus = devices.iter().map(|device| device.identity.clone()).collect();
            describe(&mut report, &devices, &inventory);
        }
        Err(error) => {
            report.fact("GPUs", "none");
            report.problem(format!("{error:#}"));
        }
    }
    report
}

fn describe(report: &mut Report, devices: &[Device], inventory: &Inventory) {
    let kinds = devices.iter().zip(&inventory.devices).map(|(device, specification)| {
        let gibibytes = specification.memory as f64 / f64::from(1 << 30);
        format!("{} ({}, {gibibytes:.0} GiB)", device.model, specification.architecture)
    });
    let kinds = kinds.sorted().dedup_with_count().map(|(count, kind)| format!("{count} x {kind}"));
    let kinds = kinds.collect_vec();
    let buses = devices.iter().map(|device| &device.bus).chunks(4);
    let buses = buses.into_iter().map(|mut line| line.join(" ")).join("\n   ");
    report.detailed("GPUs", kinds.join(", "), format!("\nat {buses}"));
    if kinds.len() > 1 {
        report.warning(
            "the GPUs are of several kinds, and the slowest sets the pace; choose some with CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES",
        );
    }
    let pairs = (0..devices.len()).cartesian_product(0..devices.len()).filter(|(a, b)| a < b);
    let reaches = |from: usize, to: usize| inventory.devices[from].reaches[to];
    let (joined, apart): (Vec<_>, Vec<_>) =
        pairs.partition(|&(a, b)| reaches(a, b) && reaches(b, a));
    match (joined.len(), apart.first()) {
        (0, None) => {}
        (_, None) => report.fact("peer access", "between all pairs"),
        (joined, Some((a, b))) => {
            report
                .fact("peer access", format!("between {joined} of {} pairs", joined + apart.len()));
            report.warning(format!(
                "GPUs {a} and {b} cannot reach each other's memory, so their data goes through the host; \
                 if they are linked, check the links, and that PCIe ACS is off"
            ));
        }
    }
}
