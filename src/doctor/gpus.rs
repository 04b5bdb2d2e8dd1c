//! The driver, its GPUs, and which of them reach each other.

use std::path::Path;

use anyhow::Result;
use backend::gpu::{DeviceDetails, Driver};
use backend::{DeviceInfo, GpuSpec, Vendor, nccl};
use itertools::Itertools;

use super::examination::Examination;
use super::{Request, kernel_says};

pub fn examine(request: &Request) -> Examination {
    let (mut exam, vendor) = (Examination::default(), request.vendor());
    let (module, platform) = match vendor {
        Vendor::Nvidia => ("nvidia", "CUDA"),
        Vendor::Amd => ("amdgpu", "HIP"),
    };
    let folder = Path::new("/sys/module").join(module);
    let version = kernel_says(folder.join("version")).unwrap_or_default();
    exam.fact(
        "kernel module",
        if folder.exists() { format!("{module} {version}") } else { "none seen".into() },
    );
    let found = || -> Result<_> {
        let driver = match vendor {
            Vendor::Nvidia => Driver::cuda()?,
            // The runtime is whichever RCCL links.
            Vendor::Amd => nccl::open(&GpuSpec::new(vendor, request.nccl_lib.clone()))?.0?,
        };
        let devices = driver.devices()?;
        let details: Vec<_> =
            devices.iter().map(|device| driver.details(device.index)).try_collect()?;
        Ok((driver.version()?, devices, details))
    };
    match found() {
        Ok(((major, minor), devices, details)) => {
            exam.fact("driver", format!("{platform} {major}.{minor}"));
            exam.driver_cuda = (vendor == Vendor::Nvidia).then_some(major);
            exam.gpus = devices.iter().map(|device| device.identity.clone()).collect();
            describe(&mut exam, &devices, &details);
        }
        Err(error) => {
            exam.fact("GPUs", "none");
            exam.problem(format!("{error:#}"));
        }
    }
    exam
}

fn describe(exam: &mut Examination, devices: &[DeviceInfo], details: &[DeviceDetails]) {
    let kinds = devices.iter().zip(details).map(|(device, details)| {
        let gibibytes = details.memory as f64 / f64::from(1 << 30);
        format!("{} ({}, {gibibytes:.0} GiB)", device.model, details.architecture)
    });
    let kinds = kinds.sorted().dedup_with_count().map(|(count, kind)| format!("{count} x {kind}"));
    let kinds = kinds.collect_vec();
    let buses = devices.iter().map(|device| &device.bus).chunks(4);
    let buses = buses.into_iter().map(|mut line| line.join(" ")).join("\n   ");
    exam.detailed("GPUs", kinds.join(", "), format!("\nat {buses}"));
    if kinds.len() > 1 {
        exam.warning(
            "the GPUs are of several kinds, and the slowest sets the pace; choose some with CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES",
        );
    }
    let pairs = (0..devices.len()).cartesian_product(0..devices.len()).filter(|(a, b)| a < b);
    let reaches = |from: usize, to: usize| details[from].reaches[to];
    let (joined, apart): (Vec<_>, Vec<_>) =
        pairs.partition(|&(a, b)| reaches(a, b) && reaches(b, a));
    match (joined.len(), apart.first()) {
        (0, None) => {}
        (_, None) => exam.fact("peer access", "between all pairs"),
        (joined, Some((a, b))) => {
            exam.fact("peer access", format!("between {joined} of {} pairs", joined + apart.len()));
            exam.warning(format!(
                "GPUs {a} and {b} cannot reach each other's memory, so their data goes through the host; \
                 if they are linked, check the links, and that PCIe ACS is off"
            ));
        }
    }
}
