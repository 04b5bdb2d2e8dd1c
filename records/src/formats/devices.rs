//! The set-up that follows from a list of ranks and their devices.

use itertools::Itertools;

use crate::record::Setup;

pub struct Device<'a> {
    pub rank: u32,
    pub group: u32,
    pub host: &'a str,
    pub index: &'a str,
    pub bus: &'a str,
    pub model: &'a str,
}

impl Device<'_> {
    /// Old logs print only the bus number, which distinct GPUs of a virtual machine share.
    fn has_full_address(&self) -> bool {
        self.bus.contains(':')
    }
}

/// Each device stands for `stride` ranks. A list with gaps tells nothing about their number.
pub fn setup_of(devices: &[Device], stride: u32) -> Setup {
    let Some(first) = devices.first() else { return Setup::default() };
    let models = devices.iter().map(|device| device.model).filter(|model| !model.is_empty());
    let described = Setup {
        device: Some(models.unique().join(" + ")).filter(|models| !models.is_empty()),
        first_host: (first.rank == 0).then(|| first.host.into()),
        ..Setup::default()
    };
    let mut listed = devices.iter().zip(0u64..);
    if !listed.all(|(device, place)| u64::from(device.rank) == place * u64::from(stride)) {
        return described;
    }
    let group_sizes = devices.iter().counts_by(|device| device.group);
    Setup {
        ranks: group_sizes.values().min().and_then(|&size| (size as u32).checked_mul(stride)),
        groups: Some(group_sizes.len() as u32),
        hosts: Some(devices.iter().map(|device| device.host).unique().join(" ")),
        nodes: Some(devices.iter().unique_by(|device| device.host).count() as u32),
        shared_device: are_shared(devices),
        ..described
    }
}

/// rccl-tests prints much as nccl-tests does, but only it runs on these GPUs.
pub fn backend_of(setup: &Setup) -> &'static str {
    let is_amd = |model: &str| model.contains("Instinct") || model.contains("Radeon");
    if setup.device.as_deref().is_some_and(is_amd) { "rccl" } else { "nccl" }
}

fn are_shared(devices: &[Device]) -> Option<bool> {
    if devices.iter().all(Device::has_full_address) {
        return Some(!devices.iter().map(|device| (device.host, device.bus)).all_unique());
    }
    let mut places = devices.iter().map(|device| (device.host, device.bus, device.index));
    places.all_unique().then_some(false)
}
