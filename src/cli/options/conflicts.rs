//! Flags that cannot be honoured together.

use anyhow::Result;
use backend::{MemoryType, Registration};
use records::formats::overlap::has_suffix;

use super::{Given, Options};
use crate::job::{BackendKind, Selection, Variables, refuse_if};
use crate::measure::Blocking;

const MOST_TIMED_ITERATIONS: u32 = 1_000_000;

impl Options {
    pub(super) fn refuse_conflicts(
        &self,
        selection: &Selection,
        variables: &Variables,
        given: &Given,
    ) -> Result<()> {
        self.check_sweep(selection, variables)?;
        self.check_method()?;
        self.check_backend(given)?;
        self.check_rccl_flags()?;
        self.check_files()
    }

    fn check_sweep(&self, selection: &Selection, variables: &Variables) -> Result<()> {
        let sweep = &self.sweep;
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
            sweep.cycles == 0 && sweep.duration.is_none() && selection.collectives().len() > 1,
            "-N 0 would never get past the first collective; name only one, or use --duration"
        );
        refuse_if!(
            variables.matrix_file.is_some() && min != max,
            "a traffic matrix fixes the size, so -b and -e must be equal"
        );
        Ok(())
    }

    fn check_method(&self) -> Result<()> {
        let (method, gpu) = (&self.method, &self.gpu);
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
            gpu.device_kernel > 0 && gpu.registration != Registration::Symmetric,
            "-D works through symmetric windows; add -R 2"
        );
        refuse_if!(
            gpu.rma_contexts > 0 && gpu.registration != Registration::Symmetric,
            "-H puts data into symmetric windows; add -R 2"
        );
        refuse_if!(
            gpu.rma_contexts > 0 && gpu.device_kernel > 0,
            "-H and -D both replace the library's collective; drop one"
        );
        for injection in &self.health.inject {
            refuse_if!(
                injection.corrupts() && method.checks == 0,
                "--inject {injection} spoils checked data, and -c 0 checks none; drop -c 0"
            );
        }
        Ok(())
    }

    fn check_backend(&self, given: &Given) -> Result<()> {
        let (ranks, gpu) = (&self.ranks, &self.gpu);
        let backend = ranks.backend.name();
        let gpu_flags = [
            ("-G", self.method.graph_launches > 0),
            ("-y", gpu.null_stream),
            ("-D", gpu.device_kernel > 0),
            ("-V", given.changed("-V").is_some()),
            ("-H", gpu.rma_contexts > 0),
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
        refuse_if!(
            ranks.backend == BackendKind::Mpi && (ranks.threads > 1 || ranks.per_thread > 1),
            "--backend mpi has one rank in each process; drop -g and -t, and start more processes"
        );
        Ok(())
    }

    fn check_rccl_flags(&self) -> Result<()> {
        let (rccl, gpu) = (&self.rccl, &self.gpu);
        let is_rccl = self.ranks.backend == BackendKind::Rccl;
        let (is_coarse, mask) = (rccl.memory_type == MemoryType::Coarse, &rccl.compute_units);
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
        refuse_if!(is_rccl && gpu.device_kernel > 0, "-D has no kernels for AMD GPUs; drop it");
        Ok(())
    }

    fn check_files(&self) -> Result<()> {
        if let Some(json) = &self.output.json {
            let is_json = has_suffix(json, &["json"]);
            refuse_if!(!is_json, "-J {} must end in .json; for CSV, use --csv", json.display());
        }
        Ok(())
    }
}
