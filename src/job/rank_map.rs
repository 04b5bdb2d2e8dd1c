//! Who each rank is, and which device it takes.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use backend::DeviceInfo;
use itertools::Itertools;
use records::failure::usage;
use records::units::rank_list;
use serde::{Deserialize, Serialize};

use super::split::Split;
use super::{BackendKind, ConfigFingerprint, RankLayout};

/// What a process says of itself when the job begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessInfo {
    /// With its domain.
    pub host: String,
    /// The same in all containers of a machine, whose host names may differ.
    pub machine: String,
    pub pid: u32,
    pub fingerprint: ConfigFingerprint,
    /// `NCCL_TESTS_DEVICE`, which each process has its own of.
    pub first_device: Option<u32>,
    pub visible: Vec<DeviceInfo>,
}

impl ProcessInfo {
    /// Processes that see the same devices divide them. One that sees its own takes from the start.
    fn view(&self) -> (&str, Vec<&str>) {
        (&self.machine, self.visible.iter().map(|device| device.identity.as_str()).collect())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankInfo {
    /// In the whole job, whatever groups it is split into.
    pub rank: u32,
    pub group: u32,
    pub host: String,
    pub pid: u32,
    pub device: DeviceInfo,
    /// The ranks that use the device, this one included.
    pub sharers: u32,
}

/// Successive ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankMap {
    pub ranks: Vec<RankInfo>,
}

/// Each process's host, without the domain unless that is all that tells two apart.
fn host_names(processes: &[ProcessInfo]) -> Vec<&str> {
    fn short(host: &str) -> &str {
        host.split('.').next().unwrap_or_default()
    }
    let hosts = processes.iter().map(|process| process.host.as_str());
    let needs_domains = !hosts.clone().unique().map(short).all_unique();
    hosts.map(|host| if needs_domains { host } else { short(host) }).collect()
}

fn require_one_job(
    backend: BackendKind,
    ranks_each: u32,
    processes: &[ProcessInfo],
    hosts: &[&str],
) -> Result<()> {
    for (process, (info, host)) in (0..).zip(processes.iter().zip(hosts)) {
        if let Some((name, of_root, own)) =
            processes[0].fingerprint.first_difference(&info.fingerprint)
        {
            let rank = process * ranks_each;
            return Err(usage(format!(
                "{name} is {own} for rank {rank} (host {host}), but {of_root} for rank 0 (host {}); make it the same everywhere",
                hosts[0]
            )));
        }
        if backend == BackendKind::Host && *host != hosts[0] {
            return Err(usage(format!(
                "--backend host works within one machine, but this job has hosts {} and {host}; use --backend mpi",
                hosts[0]
            )));
        }
    }
    Ok(())
}

impl RankMap {
    /// Checks that the processes make one job, and gives each rank a device.
    pub fn new(
        layout: &RankLayout,
        backend: BackendKind,
        split: Split,
        processes: &[ProcessInfo],
    ) -> Result<Self> {
        let hosts = host_names(processes);
        let ranks_each = layout.threads * layout.per_thread;
        require_one_job(backend, ranks_each, processes, &hosts)?;
        let may_share = layout.share_device || !backend.uses_gpus();
        let viewers = processes.iter().counts_by(ProcessInfo::view);
        let (mut taken, mut ranks) = (HashMap::new(), Vec::new());
        for (process, (info, host)) in (0..).zip(processes.iter().zip(hosts)) {
            let taken_so_far: &mut u32 = taken.entry(info.view()).or_default();
            let (first, needed) = match info.first_device {
                Some(first) => (first, first.saturating_add(ranks_each)),
                None => (*taken_so_far, viewers[&info.view()] as u32 * ranks_each),
            };
            *taken_so_far += ranks_each;
            ensure!(
                may_share || needed as usize <= info.visible.len(),
                "ranks of host {host} need {needed} GPUs, but only {} can be seen; lower -g, -t or the processes for each node, \
                 check CUDA_VISIBLE_DEVICES, or add --share-device",
                info.visible.len()
            );
            let group = split.group_of(process);
            for (rank, device) in
                (process * ranks_each..).zip(first as usize..).take(ranks_each as usize)
            {
                let device = info.visible[device % info.visible.len()].clone();
                ranks.push(RankInfo {
                    rank,
                    group,
                    host: host.into(),
                    pid: info.pid,
                    device,
                    sharers: 1,
                });
            }
        }
        let gpu_of = |rank: &RankInfo| {
            (&processes[(rank.rank / ranks_each) as usize].machine, rank.device.identity.clone())
        };
        let sharers = ranks.iter().counts_by(gpu_of);
        ranks.iter_mut().for_each(|rank| rank.sharers = sharers[&gpu_of(rank)] as u32);
        let map = Self { ranks };
        if !may_share && let Some(crowded) = map.ranks.iter().find(|rank| rank.sharers > 1) {
            let on_it = map.ranks.iter().filter(|rank| gpu_of(rank) == gpu_of(crowded));
            bail!(
                "{} would use one GPU; unset NCCL_TESTS_DEVICE, give them different CUDA_VISIBLE_DEVICES, or add --share-device",
                map.name(&on_it.map(|rank| rank.rank).collect_vec())
            );
        }
        Ok(map)
    }

    /// The ranks of each group.
    pub fn groups(&self) -> BTreeMap<u32, Vec<u32>> {
        self.ranks.iter().map(|it| (it.group, it.rank)).into_group_map().into_iter().collect()
    }

    /// Such as `rank 4 (host a, device 0)`, or `ranks 0-15 (hosts a, b)`. The ranks must rise.
    pub fn name(&self, ranks: &[u32]) -> String {
        self.try_name(ranks).unwrap_or_else(|| rank_list(ranks.iter().copied()))
    }

    pub fn try_name(&self, ranks: &[u32]) -> Option<String> {
        const MOST_HOSTS: usize = 4;
        let member = |rank: &u32| self.ranks.get(rank.checked_sub(self.ranks[0].rank)? as usize);
        let members: Vec<_> = ranks.iter().map(member).collect::<Option<_>>()?;
        let hosts = members.iter().map(|member| &member.host).unique().collect_vec();
        let place = match (&members[..], &hosts[..]) {
            ([member], _) => format!("host {}, device {}", member.host, member.device.index),
            (_, [host]) => format!("host {host}"),
            _ if hosts.len() <= MOST_HOSTS => format!("hosts {}", hosts.iter().join(", ")),
            _ => format!(
                "hosts {} and {} more",
                hosts[..MOST_HOSTS].iter().join(", "),
                hosts.len() - MOST_HOSTS
            ),
        };
        Some(format!("{} ({place})", rank_list(ranks.iter().copied())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each process is a host and the GPUs that it sees, with `>` before the one that
    /// `NCCL_TESTS_DEVICE` picks; the result is each rank's GPU.
    fn gpus_taken(per_thread: u32, processes: &[(&str, &str)]) -> Result<String> {
        let layout = RankLayout { threads: 1, per_thread, ..RankLayout::default() };
        taken_with(&layout, BackendKind::Nccl, processes)
    }

    fn taken_with(
        layout: &RankLayout,
        backend: BackendKind,
        processes: &[(&str, &str)],
    ) -> Result<String> {
        let device = |(index, id): (usize, char)| DeviceInfo {
            index,
            identity: id.into(),
            ..DeviceInfo::default()
        };
        let introduce = |&(host, gpus): &(&str, &str)| ProcessInfo {
            host: host.into(),
            machine: host[..1].into(),
            pid: 1,
            fingerprint: ConfigFingerprint::default(),
            first_device: gpus.find('>').map(|index| index as u32),
            visible: gpus.replace('>', "").chars().enumerate().map(device).collect(),
        };
        let map = RankMap::new(
            layout,
            backend,
            Split::NONE,
            &processes.iter().map(introduce).collect_vec(),
        )?;
        Ok(map.ranks.into_iter().map(|member| member.device.identity).collect())
    }

    #[test]
    fn ranks_divide_the_gpus_that_they_see() {
        assert_eq!(
            gpus_taken(2, &[("a", "ABCD"), ("b", "EFGH"), ("a", "ABCD")]).unwrap(),
            "ABEFCD"
        );
        assert_eq!(gpus_taken(1, &[("a", "C"), ("a", "A"), ("a", "B")]).unwrap(), "CAB");
        assert_eq!(
            gpus_taken(1, &[("a", "AB"), ("a", "CD"), ("a", "AB"), ("a", "CD")]).unwrap(),
            "ACBD"
        );
        let sharing =
            RankLayout { threads: 1, per_thread: 5, share_device: true, ..RankLayout::default() };
        assert_eq!(taken_with(&sharing, BackendKind::Nccl, &[("a", "AB")]).unwrap(), "ABABA");
    }

    #[test]
    fn each_process_picks_its_own_first_device() {
        assert_eq!(gpus_taken(1, &[("a", "AB>CD"), ("a", "A>BCD")]).unwrap(), "CB");
    }

    #[test]
    fn containers_of_one_machine_divide_its_gpus() {
        assert_eq!(gpus_taken(1, &[("a-pod1", "AB"), ("a-pod2", "AB")]).unwrap(), "AB");
    }

    #[test]
    fn hosts_that_differ_only_in_their_domain_stay_apart() {
        let error = taken_with(
            &RankLayout::default(),
            BackendKind::Host,
            &[("n.east", "A"), ("n.west", "A")],
        )
        .unwrap_err();
        assert!(error.to_string().contains("hosts n.east and n.west"), "{error}");
    }

    #[test]
    fn too_few_gpus_is_an_error_with_both_counts() {
        let error = gpus_taken(2, &[("a", "ABC"), ("a", "ABC")]).unwrap_err().to_string();
        assert!(error.contains("need 4 GPUs, but only 3"), "{error}");
        let error = gpus_taken(1, &[("a", "AB"), ("a", "A")]).unwrap_err().to_string();
        assert!(error.contains("ranks 0-1 (host a) would use one GPU"), "{error}");
    }
}
