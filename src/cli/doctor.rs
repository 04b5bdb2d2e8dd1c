//! `busbw doctor`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use records::failure::{Status, usage};

use super::options::values::{BACKENDS, one_of, timeout};
use crate::doctor::{self, Probe, Request};
use crate::job::BackendKind;

#[derive(Args)]
#[command(after_help = "Under a launcher, rank 0 also shows how the ranks differ.\n\n\
                  Exit status: 0 the backend can run, 1 it cannot, 2 usage, 5 a rank hangs.")]
pub struct Doctor {
    /// The backend that must be able to run
    #[arg(long, default_value = BACKENDS[0].0, value_parser = one_of(BACKENDS))]
    backend: BackendKind,
    /// The library, or its folder, as for a benchmark
    #[arg(long, value_name = "PATH")]
    nccl_lib: Option<PathBuf>,
    /// How long the driver, a library or another rank may take to answer
    #[arg(short = 'T', long, value_name = "TIME", default_value = "30", value_parser = timeout)]
    timeout: Duration,
    /// Examine this machine alone, whatever launcher variables are set
    #[arg(long)]
    local: bool,
    /// Answers one question for the doctor that started this process
    #[arg(long, hide = true, value_parser = |text: &str| serde_json::from_str::<Probe>(text))]
    probe: Option<Probe>,
}

impl Doctor {
    pub fn run(self) -> Result<Status> {
        let Self { backend, nccl_lib, timeout, local, probe } = self;
        if nccl_lib.is_some() && !backend.uses_gpus() {
            return Err(usage(format!(
                "--nccl-lib needs a GPU backend; drop it, or drop --backend {}",
                backend.name()
            )));
        }
        let request = Request { backend, nccl_lib, limit: timeout, is_local: local };
        match probe {
            Some(probe) => probe.answer(&request),
            None => doctor::run(&request),
        }
    }
}
