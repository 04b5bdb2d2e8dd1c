//! What to do about the library's usual errors.

/// Words of the library's last error, in lower case, and their remedy.
const REMEDIES: [(&[&str], &str); 11] = [
    (
        &["/dev/shm", "shared memory"],
        "Shared memory is too small or unwritable: give the container more (--shm-size=1g, or a memory emptyDir at /dev/shm).",
    ),
    (
        &["duplicate gpu", "same gpu"],
        "Two ranks have the same GPU: start one rank for each GPU, or add --share-device.",
    ),
    (
        &["ibv_reg_mr", "ibv_create_cq", "ibv_create_qp"],
        "InfiniBand could not pin memory: set `ulimit -l unlimited` for every rank.",
    ),
    (
        &["out of memory", "failed to cuda calloc", "failed to cuda malloc"],
        "The GPU is out of memory: lower -e, or stop what else uses it.",
    ),
    (
        &["driver version is insufficient", "unsupported toolchain", "newer driver"],
        "The driver is too old for this library: update it, or pass --nccl-lib a build for an older CUDA.",
    ),
    (
        &["over nvlink", "nvlink error"],
        "An NVLink or a peer GPU failed: see `nvidia-smi nvlink -e`, and the Xid lines in every node's kernel log.",
    ),
    (
        &["ecc error"],
        "A GPU's memory has an uncorrectable ECC error: see `nvidia-smi -q -d ECC,ROW_REMAPPER`, and reset or replace it.",
    ),
    (
        &["system not yet initialized", "fabric manager"],
        "The NVSwitch fabric is not ready: start nvidia-fabricmanager, in the same version as the driver.",
    ),
    (
        &["host rma is not supported"],
        "These GPUs or their network have no host RMA, which needs peer access or GIN: drop -H.",
    ),
    (
        &["no socket interface", "no usable listening interface", "no interface found"],
        "No network interface is usable: set NCCL_SOCKET_IFNAME to one that `busbw doctor` lists.",
    ),
    (
        &[
            "no route to host",
            "connection timed out",
            "connection refused",
            "network is unreachable",
        ],
        "The ranks cannot reach each other: set NCCL_SOCKET_IFNAME to an interface that all hosts share, and check firewalls.",
    ),
];

pub fn for_error(last_error: &str) -> &'static str {
    let error = last_error.to_lowercase();
    let known = REMEDIES.iter().find(|(signs, _)| signs.iter().any(|sign| error.contains(sign)));
    known.map_or("Run again with NCCL_DEBUG=INFO for the library's own account.", |&(_, remedy)| {
        remedy
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_errors_have_their_remedies() {
        for (error, remedy) in [
            (
                "Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)",
                "--shm-size",
            ),
            ("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 6", "--share-device"),
            ("Cuda failure 2 'out of memory'", "lower -e"),
            (
                "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'",
                "too old",
            ),
            ("Bootstrap : no socket interface found", "NCCL_SOCKET_IFNAME"),
            (
                "Cuda failure 220 'uncorrectable NVLink error detected during the execution'",
                "nvlink -e",
            ),
            ("Cuda failure 802 'system not yet initialized'", "nvidia-fabricmanager"),
            ("something new", "NCCL_DEBUG"),
        ] {
            assert!(for_error(error).contains(remedy), "{error}");
        }
    }
}
