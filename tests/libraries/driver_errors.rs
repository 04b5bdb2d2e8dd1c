//! Errors of NVIDIA's driver are named, even those newer than busbw.

use crate::launch::Outcome;
use crate::stand_in::run_nccl;

fn failing_with(code: u32) -> Outcome {
    let outcome = run_nccl(&format!("STAND_IN_CUDA_ERROR={code} all_reduce_perf -g 2 -b 4K -e 4K"));
    outcome.exits(1);
    outcome
}

#[test]
fn a_fault_of_the_hardware_or_the_fabric_comes_with_its_name_and_a_remedy() {
    for (code, name, remedy) in [
        (226, "CUDA_ERROR_CONTAINED", "NVLink"),
        (220, "CUDA_ERROR_NVLINK_UNCORRECTABLE", "NVLink"),
        (214, "CUDA_ERROR_ECC_UNCORRECTABLE", "ECC"),
        (802, "CUDA_ERROR_SYSTEM_NOT_READY", "nvidia-fabricmanager"),
    ] {
        let outcome = failing_with(code);
        // The name alone is no remedy.
        assert!(outcome.explains(name).stderr.replace(name, "").contains(remedy), "{outcome}");
    }
}

#[test]
fn a_code_that_the_driver_cannot_name_is_reported_by_number() {
    failing_with(9999).explains("9999");
}
