//! Flags that cannot be honoured together, or with this many ranks.

use anyhow::Result;
use collectives::{AllReduce, AllToAll, Collective, Traffic};
use records::failure::usage;
use verifiable::DataType;

use super::{
    BackendKind, Blocking, Choice, Implementation, KERNEL_BLOCKS, MemoryType, Plan, Registration,
    Selection, spelling,
};

const MOST_RANKS: u64 = 65_536;
const MOST_TIMED_ITERATIONS: u32 = 1_000_000;

macro_rules! refuse_if {
    ($condition:expr, $($message:tt)+) => {
        if $condition {
            return Err(usage(format!($($message)+)));
        }
    };
}

impl Plan {
    pub(super) fn check_flags(&self) -> Result<()> {
        self.check_total(1)?;
        self.check_sweep()?;
        self.check_method()?;
        self.check_backend()?;
        self.check_files()
    }

    fn check_sweep(&self) -> Result<()> {
        let sweep = &self.options.sweep;
        let (min, max) = (sweep.min, sweep.max);
        refuse_if!(min > max, "-b {min} is larger than -e {max}; both are 32M unless given");
        refuse_if!(
            min < max && sweep.factor < 2 && sweep.increment.0 == 0,
            "-i 0 never reaches -e; give -i a size, or use -f 2"
        );
        refuse_if!(
            sweep.duration.is_some() && sweep.cycles > 1,
            "-N and --duration both say how long to repeat; drop one"
        );
        refuse_if!(
            sweep.cycles == 0 && sweep.duration.is_none() && self.selection.collectives().len() > 1,
            "-N 0 would never get past the first collective; name only one, or use --duration"
        );
        refuse_if!(
            self.variables.matrix_file.is_some() && min != max,
            "a traffic matrix fixes the size, so -b and -e must be equal"
        );
        Ok(())
    }

    fn check_method(&self) -> Result<()> {
        let (method, gpu) = (&self.options.method, &self.options.gpu);
        let against_graphs = [
            ("-I 1", method.per_iteration),
            ("-z", method.blocking != Blocking::Never),
            ("-y 1", gpu.null_stream),
        ];
        for (flag, given) in against_graphs {
            refuse_if!(
                given && method.graph_launches > 0,
                "{flag} cannot be captured in a graph; drop it or -G"
            );
        }
        let (skipped, iterations) = (method.skipped_iterations, method.iterations);
        refuse_if!(skipped > 0 && !method.per_iteration, "-K needs -I 1");
        refuse_if!(
            skipped >= iterations,
            "-K {skipped} leaves none of the {iterations} iterations; lower it or raise -n"
        );
        refuse_if!(
            method.per_iteration && iterations > MOST_TIMED_ITERATIONS,
            "-I 1 takes at most -n {MOST_TIMED_ITERATIONS}"
        );
        refuse_if!(
            gpu.implementation != Implementation::Library
                && gpu.registration != Registration::Symmetric,
            "-D works through symmetric windows; add -R 2"
        );
        for injection in &self.options.health.inject {
            refuse_if!(
                injection.corrupts() && method.checks == 0,
                "--inject {injection} spoils checked data, and -c 0 checks none; drop -c 0"
            );
        }
        Ok(())
    }

    fn check_backend(&self) -> Result<()> {
        let (ranks, gpu) = (&self.options.ranks, &self.options.gpu);
        let backend = spelling(&ranks.backend);
        let gpu_flags = [
            ("-G", self.options.method.graph_launches > 0),
            ("-y", gpu.null_stream),
            ("-D", gpu.implementation != Implementation::Library),
            ("-V", gpu.kernel_blocks != KERNEL_BLOCKS),
            ("-R", gpu.registration != Registration::None),
            ("-x", gpu.cta_policy.is_some()),
            ("-M", gpu.memory_report),
            ("--nccl-lib", ranks.nccl_lib.is_some()),
            ("--share-device", ranks.share_device),
        ];
        for (flag, given) in gpu_flags {
            refuse_if!(
                given && !ranks.backend.uses_gpus(),
                "{flag} needs a GPU backend; drop it, or drop --backend {backend}"
            );
        }
        self.check_amd_flags()?;
        if ranks.backend == BackendKind::Mpi {
            refuse_if!(
                !cfg!(feature = "mpi"),
                "this build has no MPI; build with `--features mpi`, or use --backend host"
            );
            refuse_if!(
                self.ranks_per_process() > 1,
                "--backend mpi has one rank in each process; drop -g and -t, and start more processes"
            );
        }
        Ok(())
    }

    fn check_amd_flags(&self) -> Result<()> {
        let (amd, gpu) = (&self.options.amd, &self.options.gpu);
        let is_rccl = self.options.ranks.backend == BackendKind::Rccl;
        let (is_coarse, mask) = (amd.memory_type == MemoryType::Coarse, &amd.compute_units);
        refuse_if!(!is_rccl && !is_coarse, "--memory_type needs --backend rccl");
        refuse_if!(!is_rccl && !mask.is_empty(), "--cumask needs --backend rccl");
        refuse_if!(
            gpu.null_stream && !mask.is_empty(),
            "the null stream takes no --cumask; drop it or -y 1"
        );
        refuse_if!(mask.iter().max() == Some(&0), "--cumask leaves no compute unit; set a bit");
        refuse_if!(
            !is_coarse && gpu.registration == Registration::Symmetric,
            "-R 2 needs the library's own memory; drop it or --memory_type"
        );
        refuse_if!(
            is_rccl && gpu.implementation != Implementation::Library,
            "-D has no kernels for AMD GPUs; drop it"
        );
        Ok(())
    }

    fn check_files(&self) -> Result<()> {
        if let Some(json) = &self.options.output.json {
            let is_json =
                json.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("json"));
            refuse_if!(!is_json, "-J {} must end in .json; for CSV, use --csv", json.display());
        }
        Ok(())
    }

    fn check_total(&self, processes: u32) -> Result<u64> {
        let total = u64::from(processes) * u64::from(self.ranks_per_process());
        refuse_if!(total > MOST_RANKS, "{total} ranks are more than the limit of {MOST_RANKS}");
        Ok(total)
    }

    /// Checks what depends on the size of the job. `groups` holds each group's rank count.
    pub fn check_ranks(&self, processes: u32, groups: &[u32]) -> Result<()> {
        let total = self.check_total(processes)?;
        for injection in &self.options.health.inject {
            let last = total - 1;
            refuse_if!(
                u64::from(injection.highest_rank()) > last,
                "--inject {injection} names no rank of this job; its ranks are 0 to {last}"
            );
        }
        for &ranks in groups {
            for &collective in self.selection.collectives() {
                if let Choice::One(root) = self.options.sweep.root {
                    refuse_if!(
                        collective.has_root() && root >= ranks,
                        "-r {root} is no rank; give 0 to {}, or all",
                        ranks - 1
                    );
                }
                if let Some(reason) = self.obstacle(collective, ranks) {
                    refuse_if!(!matches!(self.selection, Selection::Every), "{reason}");
                }
            }
            self.check_matrix(ranks)?;
        }
        Ok(())
    }

    /// Why `collective` cannot run with these flags and this many ranks.
    pub fn obstacle(&self, collective: &dyn Collective, ranks: u32) -> Option<String> {
        let name = collective.name();
        let has_kernel = [AllReduce.name(), AllToAll.name()].contains(&name);
        if self.options.gpu.implementation != Implementation::Library && !has_kernel {
            return Some(format!(
                "-D has kernels for all_reduce and alltoall, and none for {name}"
            ));
        }
        collective
            .refuses(ranks)
            .map(|reason| format!("{name} cannot run with {ranks} ranks: {reason}"))
    }

    pub fn check_matrix(&self, ranks: u32) -> Result<()> {
        if let traffic @ Traffic::Matrix(matrix) = &self.variables.traffic {
            let width = matrix.width();
            refuse_if!(
                width < ranks as usize,
                "the traffic matrix has {width} rows, and {ranks} ranks need one each"
            );
            let (needed, max) = (
                traffic.largest_total(&self.problem(ranks, 0, DataType::Int8)),
                self.options.sweep.max,
            );
            refuse_if!(
                needed > max.get(),
                "the traffic matrix needs buffers of {needed} bytes, more than -e {max}; raise -b and -e"
            );
        }
        Ok(())
    }
}
