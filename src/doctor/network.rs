//! Network interfaces and RDMA ports.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use system::Environment;

use super::examination::Examination;
use super::kernel_says;

struct Interface {
    name: String,
    /// Such as `mtu 9000, 100000 Mb/s`.
    settings: String,
    addresses: Vec<IpAddr>,
}

/// Of InfiniBand, RoCE or EFA.
struct Port {
    adapter: String,
    number: String,
    is_active: bool,
    description: String,
}

pub struct Network {
    interfaces: Vec<Interface>,
    ports: Vec<Port>,
    has_device_files: bool,
    has_peer_memory: bool,
}

pub fn addresses() -> Vec<(String, IpAddr)> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.into_iter().map(|interface| (interface.name.clone(), interface.ip())).collect()
}

fn entries(folder: PathBuf) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path())).sorted()
}

impl Network {
    pub fn read(root: &Path, addresses: Vec<(String, IpAddr)>) -> Self {
        let by_name = addresses.into_iter().into_group_map().into_iter().sorted();
        let interfaces = by_name.map(|(name, addresses)| {
            let read = |file| kernel_says(root.join("sys/class/net").join(&name).join(file));
            let mtu = read("mtu").map(|mtu| format!("mtu {mtu}"));
            let speed = read("speed").filter(|speed| speed != "-1").map(|speed| speed + " Mb/s");
            Interface { settings: mtu.into_iter().chain(speed).join(", "), name, addresses }
        });
        let ports = entries(root.join("sys/class/infiniband")).flat_map(|(adapter, folder)| {
            let firmware =
                kernel_says(folder.join("fw_ver")).map(|text| format!("firmware {text}"));
            entries(folder.join("ports")).map(move |(number, folder)| {
                let read = |file| kernel_says(folder.join(file));
                // As in `4: ACTIVE`.
                let state =
                    read("state").and_then(|state| Some(state.split_once(": ")?.1.to_lowercase()));
                let is_active = state.as_deref() == Some("active");
                let facts = [state, read("link_layer"), read("rate"), firmware.clone()];
                let description = facts.into_iter().flatten().join(", ");
                Port { adapter: adapter.clone(), number, is_active, description }
            })
        });
        Self {
            interfaces: interfaces.collect(),
            ports: ports.collect(),
            has_device_files: entries(root.join("dev/infiniband")).next().is_some(),
            has_peer_memory: root.join("sys/module/nvidia_peermem").exists(),
        }
    }

    pub fn describe(&self, exam: &mut Examination) {
        for Interface { name, settings, addresses } in &self.interfaces {
            let addresses = format!("({})", addresses.iter().join(", "));
            exam.detailed(format!("interface {name}"), settings, addresses);
        }
        let active = self.ports.iter().filter(|port| port.is_active).count();
        match self.ports.len() {
            0 => return exam.fact("InfiniBand and RoCE", "no ports"),
            all => exam.fact("InfiniBand and RoCE", format!("{active} of {all} ports active")),
        }
        for port in &self.ports {
            exam.fact(format!("port {}:{}", port.adapter, port.number), &port.description);
        }
        exam.fact("nvidia_peermem", if self.has_peer_memory { "loaded" } else { "not loaded" });
    }

    pub fn judge(&self, exam: &mut Examination, env: &Environment, locked_memory: Option<u64>) {
        const AMPLE_LOCKED_MEMORY: u64 = 1 << 30;
        const FALLBACK: &str = "so traffic between nodes would go over TCP";
        if let Some(list) = env.get("NCCL_SOCKET_IFNAME")
            && !self.interfaces.iter().any(|interface| selects(list, &interface.name, ""))
        {
            let names = self.interfaces.iter().map(|interface| &interface.name).join(", ");
            exam.problem(format!(
                "NCCL_SOCKET_IFNAME selects no interface that has an address; unset it, or choose from {names}"
            ));
        }
        let active = self.ports.iter().filter(|port| port.is_active).collect_vec();
        if let Some(list) = env.get("NCCL_IB_HCA")
            && !active.iter().any(|port| selects(list, &port.adapter, &port.number))
        {
            exam.warning(format!(
                "NCCL_IB_HCA selects no active port, {FALLBACK}; unset or correct it"
            ));
        }
        if active.is_empty() {
            if !self.ports.is_empty() {
                exam.warning(format!(
                    "no RDMA port is active, {FALLBACK}; check the cables and the subnet manager"
                ));
            }
            return;
        }
        if !self.has_device_files {
            exam.warning(format!(
                "/dev/infiniband is missing, {FALLBACK}; give the container the RDMA devices, or load ib_uverbs"
            ));
        }
        if locked_memory.is_some_and(|bytes| bytes < AMPLE_LOCKED_MEMORY) {
            exam.warning(
                "RDMA pins memory, and the limit on that is low; set `ulimit -l unlimited` for every rank",
            );
        }
    }
}

/// NCCL's lists: prefixes with optional ports, which `^` excludes and `=` makes whole names.
fn selects(list: &str, name: &str, port: &str) -> bool {
    let (excludes, list) = list.strip_prefix('^').map_or((false, list), |rest| (true, rest));
    let (is_exact, list) = list.strip_prefix('=').map_or((false, list), |rest| (true, rest));
    let is_listed = list.split(',').filter(|entry| !entry.is_empty()).any(|entry| {
        let mut parts = entry.split(':');
        let wanted = parts.next().unwrap_or_default();
        let wanted_port = parts.next().unwrap_or_default();
        let is_port = port.is_empty() || wanted_port.is_empty() || wanted_port == port;
        is_port && if is_exact { name == wanted } else { name.starts_with(wanted) }
    });
    is_listed != excludes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_select_as_nccl_reads_them() {
        for (list, expected) in [
            ("mlx5", true),
            ("eth,mlx5_1", true),
            ("=mlx5_1", false),
            ("=mlx5_10:1", true),
            ("mlx5_10:2", false),
            ("^mlx5_1", false),
            ("^=mlx5_1", true),
        ] {
            assert_eq!(selects(list, "mlx5_10", "1"), expected, "{list}");
        }
    }

    #[test]
    fn ports_are_read_from_the_kernel_and_what_would_spoil_them_is_told() {
        let root = tempfile::tempdir().unwrap();
        for (adapter, state) in [("mlx5_0", "4: ACTIVE\n"), ("mlx5_1", "1: DOWN\n")] {
            let port = root.path().join("sys/class/infiniband").join(adapter).join("ports/1");
            std::fs::create_dir_all(&port).unwrap();
            std::fs::write(port.join("state"), state).unwrap();
            std::fs::write(port.join("rate"), "400 Gb/sec (4X NDR)\n").unwrap();
        }
        let (network, mut exam) = (Network::read(root.path(), Vec::new()), Examination::default());
        network.describe(&mut exam);
        let table = exam.table();
        assert!(
            table.contains("1 of 2 ports active") && table.contains("down, 400 Gb/sec"),
            "{table}"
        );
        network.judge(&mut exam, &[("NCCL_IB_HCA".into(), "mlx5_1".into())].into(), Some(65536));
        assert_eq!(exam.troubles.len(), 3);
        for (trouble, cause) in
            exam.troubles.iter().zip(["NCCL_IB_HCA", "/dev/infiniband", "ulimit -l"])
        {
            assert!(trouble.text.contains(cause) && !trouble.is_fatal, "{trouble:?}");
        }
    }
}
