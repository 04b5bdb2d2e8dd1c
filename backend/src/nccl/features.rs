//! What a library can do, from its symbols and version.

use anyhow::{Context, Result};

use super::api::{Api, Flavour};
use crate::{CommOptions, CtaPolicy, Implementation, Registration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Config,
    Allocation,
    Registration,
    Fp8,
    Windows,
    CtaPolicy,
    ZeroCtaPolicy,
    AllToAll,
    GatherAndScatter,
    PeerPointers,
    HostRma,
    RanksSharingAGpu,
    HostRmaContexts,
}

impl Feature {
    /// Each with its name, and the minor version of NCCL 2 that brought it.
    pub const ALL: [(Self, &str, i32); 13] = [
        (Self::Config, "communicator settings", 14),
        (Self::Allocation, "ncclMemAlloc", 19),
        (Self::Registration, "registered buffers (-R 1)", 19),
        (Self::Fp8, "fp8", 24),
        (Self::Windows, "symmetric windows (-R 2)", 27),
        (Self::CtaPolicy, "CTA policies (-x)", 27),
        (Self::ZeroCtaPolicy, "the zero CTA policy (-x 2)", 28),
        (Self::AllToAll, "its own alltoall", 28),
        (Self::GatherAndScatter, "its own gather and scatter", 28),
        (Self::PeerPointers, "peer pointers (-D)", 29),
        (Self::HostRma, "host RMA (-H)", 29),
        (Self::RanksSharingAGpu, "ranks of one process sharing a GPU", 30),
        (Self::HostRmaContexts, "several RMA contexts (-H 2)", 31),
    ];
}

impl Api {
    pub fn has(&self, feature: Feature) -> bool {
        let functions = &self.functions;
        match feature {
            Feature::Config => functions.init_rank_config.is_some(),
            Feature::Allocation => functions.allocate.is_some() && functions.free.is_some(),
            Feature::Registration => functions.register.is_some() && functions.deregister.is_some(),
            Feature::Windows => {
                functions.register_window.is_some() && functions.deregister_window.is_some()
            }
            Feature::AllToAll => functions.all_to_all.is_some(),
            Feature::GatherAndScatter => functions.gather.is_some() && functions.scatter.is_some(),
            Feature::PeerPointers => functions.peer_pointer.is_some(),
            Feature::HostRma => functions.put_signal.is_some() && functions.wait_signal.is_some(),
            Feature::Fp8 if self.flavour == Flavour::Msccl => true,
            Feature::Fp8
            | Feature::CtaPolicy
            | Feature::ZeroCtaPolicy
            | Feature::HostRmaContexts
            | Feature::RanksSharingAGpu => self.version >= 20_000 + 100 * self.first_minor(feature),
        }
    }

    /// No release of NCCL has it, so only RCCL's is known to take these arguments.
    pub fn has_all_to_all_v(&self) -> bool {
        self.flavour == Flavour::Rccl && self.functions.all_to_all_v.is_some()
    }

    fn first_minor(&self, feature: Feature) -> i32 {
        match (self.flavour, feature) {
            (Flavour::Rccl, Feature::Config) => 15,
            (Flavour::Rccl, Feature::Allocation | Feature::Registration | Feature::Fp8) => 20,
            _ => Feature::ALL[feature as usize].2,
        }
    }

    /// Such as `NCCL 2.19`.
    pub fn first_release(&self, feature: Feature) -> String {
        let line = if self.flavour == Flavour::Rccl { Flavour::Rccl } else { Flavour::Nccl };
        format!("{} 2.{}", line.name(), self.first_minor(feature))
    }

    /// Why the library cannot do this, if it cannot.
    pub(super) fn unsupported(&self, feature: Feature) -> Option<String> {
        let (_, name, _) = Feature::ALL[feature as usize];
        (!self.has(feature)).then(|| self.lacks(name, &self.first_release(feature)))
    }

    fn lacks(&self, what: &str, first_release: &str) -> String {
        let (name, version) = (self.flavour.name(), self.version_text());
        format!("{name} {version} lacks {what}, which came with {first_release}")
    }

    fn with_remedy(&self, reason: &str) -> String {
        format!(
            "{reason}; do without, or name a newer library than {} with --nccl-lib",
            self.file.display()
        )
    }

    /// An optional function, or an error that names the release of NCCL 2 that brought it.
    pub(super) fn need<F>(&self, function: Option<F>, name: &str, minor: i32) -> Result<F> {
        function.with_context(|| self.with_remedy(&self.lacks(name, &format!("NCCL 2.{minor}"))))
    }

    pub(super) fn require(&self, options: &CommOptions) -> Result<()> {
        let implementation = &options.implementation;
        let wanted = [
            (Feature::PeerPointers, matches!(implementation, Implementation::PeerKernels { .. })),
            (
                Feature::HostRmaContexts,
                matches!(implementation, Implementation::HostRma { contexts: 2.. }),
            ),
            (Feature::HostRma, matches!(implementation, Implementation::HostRma { .. })),
            (Feature::Registration, options.registration == Registration::Local),
            (Feature::Windows, options.registration == Registration::Symmetric),
            (Feature::ZeroCtaPolicy, options.cta_policy == Some(CtaPolicy::Zero)),
            (Feature::CtaPolicy, options.cta_policy.is_some()),
        ];
        let mut wanted = wanted.into_iter().filter(|&(_, is_wanted)| is_wanted);
        match wanted.find_map(|(feature, _)| self.unsupported(feature)) {
            Some(reason) => anyhow::bail!(self.with_remedy(&reason)),
            None => Ok(()),
        }
    }
}
