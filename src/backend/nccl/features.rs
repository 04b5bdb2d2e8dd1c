//! What a library can do, from its symbols and version.

use super::api::{Api, Flavour};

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
    RanksSharingAGpu,
}

impl Feature {
    /// Each with its name, and the minor version of NCCL 2 that brought it.
    pub const ALL: [(Self, &str, i32); 11] = [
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
        (Self::RanksSharingAGpu, "ranks of one process sharing a GPU", 30),
    ];
}

impl Api {
    pub fn has(&self, feature: Feature) -> bool {
        let functions = &self.functions;
        match feature {
            Feature::Config => functions.init_rank_config.is_some(),
            Feature::Allocation => functions.allocate.is_some() && functions.release.is_some(),
            Feature::Registration => functions.register.is_some() && functions.deregister.is_some(),
            Feature::Windows => {
                functions.register_window.is_some() && functions.deregister_window.is_some()
            }
            Feature::AllToAll => functions.all_to_all.is_some(),
            Feature::GatherAndScatter => functions.gather.is_some() && functions.scatter.is_some(),
            Feature::PeerPointers => functions.peer_pointer.is_some(),
            Feature::Fp8 if self.flavour == Flavour::Msccl => true,
            Feature::Fp8
            | Feature::CtaPolicy
            | Feature::ZeroCtaPolicy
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
    pub fn lacks(&self, feature: Feature) -> Option<String> {
        let (_, name, _) = Feature::ALL[feature as usize];
        (!self.has(feature)).then(|| {
            format!(
                "{} {} lacks {name}, which came with {}",
                self.flavour.name(),
                self.version_text(),
                self.first_release(feature)
            )
        })
    }
}
