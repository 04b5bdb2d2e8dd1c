//! The backend for NCCL, and for libraries that speak its interface.

pub mod api;
mod connect;
pub mod features;
mod rank;
mod remedy;
pub mod search;
mod uneven;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use verifiable::{DataType, Op};

use self::api::{Api, Flavour, UniqueId, nccl};
use self::features::Feature;
use super::gpu::cuda::Cuda;
use super::gpu::hip::{Hip, Rccl};
use super::gpu::{Driver, Vendor};
use super::{Backend, Device, Invitation, Library, Rank, Team};
use crate::plan::{Amd, CtaPolicy, Implementation, Plan, Registration};
use crate::roster::Member;
use crate::threads::{both, in_parallel};
use crate::world::{environment, host_name};

/// Lets NCCL put several ranks on one GPU. Whatever the user has set stays.
pub fn allow_shared_devices(ranks_in_process: u32) {
    // NCCL takes processes for separate hosts, and then does not mind that their GPU is the same.
    let mut settings = vec![("NCCL_HOSTID", format!("{}-{}", host_name(), std::process::id()))];
    if ranks_in_process > 1 {
        // The ranks wait for each other, so all their kernels must fit on the GPU at once.
        let blocks_each = (64 / ranks_in_process).clamp(1, 8);
        settings.extend([
            ("NCCL_MULTI_RANK_GPU_ENABLE", "1".into()),
            ("NCCL_MAX_CTAS", blocks_each.to_string()),
            ("CUDA_DEVICE_MAX_CONNECTIONS", "32".into()),
        ]);
    }
    for (name, value) in settings.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()) {
        // SAFETY: the caller runs no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
}

pub struct Nccl {
    api: Arc<Api>,
    driver: Arc<dyn Driver>,
    devices: Vec<Device>,
    plan: Plan,
}

/// The vendor's driver, and its collective library.
pub fn open(
    vendor: Vendor,
    named: Option<&Path>,
    amd: &Amd,
) -> (Result<Arc<dyn Driver>>, Result<Api>) {
    let find = || search::find(vendor, named);
    match vendor {
        Vendor::Nvidia => both(|| Ok(Arc::new(Cuda::load()?) as _), find),
        Vendor::Amd => {
            let api = find();
            let rccl = api.as_ref().ok().map(|api| Rccl { file: &api.file, version: api.version });
            (Hip::load(rccl, amd).map(|hip| Arc::new(hip) as _), api)
        }
    }
}

impl Nccl {
    pub fn load(plan: &Plan) -> Result<Self> {
        let ranks = &plan.options.ranks;
        let vendor = ranks.backend.vendor().expect("it is a GPU backend");
        let (driver, api) = open(vendor, ranks.nccl_lib.as_deref(), &plan.options.amd);
        // What the library lacks is said even without a GPU: one run then shows all that is wrong.
        let api = api.and_then(|api| require_features(&api, plan).map(|()| api));
        let (driver, api) = match (driver, api) {
            (Err(driver), Err(library)) => bail!("{driver:#}\n{library:#}"),
            (driver, api) => (driver?, api?),
        };
        let mut devices = driver.devices().to_vec();
        devices.iter_mut().for_each(|device| device.has_fp8 |= api.flavour == Flavour::Msccl);
        Ok(Self { api: Arc::new(api), driver, devices, plan: plan.clone() })
    }
}

fn require_features(api: &Api, plan: &Plan) -> Result<()> {
    let gpu = &plan.options.gpu;
    let wanted = [
        (Feature::PeerPointers, gpu.implementation != Implementation::Library),
        (Feature::Registration, gpu.registration == Registration::Local),
        (Feature::Windows, gpu.registration == Registration::Symmetric),
        (Feature::ZeroCtaPolicy, gpu.cta_policy == Some(CtaPolicy::Zero)),
        (Feature::CtaPolicy, gpu.cta_policy.is_some()),
    ];
    require(api, wanted.into_iter().filter(|&(_, is_wanted)| is_wanted).map(|(feature, _)| feature))
}

fn require(api: &Api, features: impl IntoIterator<Item = Feature>) -> Result<()> {
    match features.into_iter().find_map(|feature| api.lacks(feature)) {
        Some(reason) => bail!(
            "{reason}; do without, or name a newer library than {} with --nccl-lib",
            api.file.display()
        ),
        None => Ok(()),
    }
}

impl Backend for Nccl {
    fn library(&self) -> Library {
        let api = &self.api;
        Library {
            name: api.flavour.name().into(),
            version: api.version_text(),
            nccl_code: Some(api.version),
            file: Some(api.file.clone()),
        }
    }

    fn devices(&self) -> &[Device] {
        &self.devices
    }

    fn lacks(&self, datatype: DataType, op: Op) -> Option<String> {
        if self.plan.options.gpu.implementation != Implementation::Library && op != Op::Sum {
            return Some("the kernels of -D only sum".into());
        }
        self.api.lacks(Feature::Fp8).filter(|_| datatype.is_fp8())
    }

    fn room(&self, members: &[Member]) -> Result<usize> {
        const GIB: usize = 1 << 30;
        let devices = members.iter().unique_by(|member| member.device.index).collect_vec();
        require(&self.api, (devices.len() < members.len()).then_some(Feature::RanksSharingAGpu))?;
        let rooms = in_parallel(devices, |member| {
            self.driver.bind(member.device.index)?;
            let ((free, total), sharers) = (self.driver.memory()?, member.sharers as usize);
            // The library takes more as it connects, and more on larger machines.
            let reserve = (total / 16).min(4 * GIB) + sharers * (total / 64).min(GIB);
            Ok(free.saturating_sub(reserve) / sharers / 2)
        })?;
        Ok(rooms.into_iter().min().unwrap_or(0))
    }

    fn invite(&self) -> Result<Invitation> {
        let mut id = UniqueId([0; 128]);
        nccl!(self.api, unique_id(&mut id))?;
        Ok(Invitation { ticket: id.0.into(), _kept: None })
    }

    fn connect(&self, team: &Team, members: &[Member]) -> Result<Vec<Box<dyn Rank>>> {
        self.set_up(team, members).inspect(|_| self.api.forget_last_error())
    }

    /// NCCL idles for half a second in teardown. That is worth it only if something records it.
    fn must_close(&self) -> bool {
        let is_observer = |(name, value): &(String, String)| {
            ["PLUGIN", "INJECTION", "LD_PRELOAD"].iter().any(|sign| name.contains(sign))
                || (name == "NCCL_DEBUG" && !value.eq_ignore_ascii_case("VERSION"))
        };
        let mapped = std::fs::read_to_string("/proc/self/maps");
        self.api.flavour != Flavour::Nccl
            || environment().into_iter().any(|variable| is_observer(&variable))
            || !mapped.is_ok_and(|files| !files.contains("libnccl-"))
    }

    fn group_start(&self) -> Result<()> {
        nccl!(self.api, group_start())
    }

    fn group_end(&self) -> Result<()> {
        nccl!(self.api, group_end())
    }
}
