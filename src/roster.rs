//! Who each rank is, and which device it takes.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use records::failure::usage;
use records::units::rank_list;
use serde::{Deserialize, Serialize};

use crate::backend::Device;
use crate::plan::{BackendKind, Plan, Terms};

/// What a process says of itself when the job begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Introduction {
    /// With its domain.
    pub host: String,
    /// The same in all containers of a machine, whose host names may differ.
    pub machine: String,
    pub pid: u32,
    pub terms: Terms,
    /// `NCCL_TESTS_DEVICE`, which each process has its own of.
    pub first_device: Option<u32>,
    pub visible: Vec<Device>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// In the whole job, whatever groups it is split into.
    pub rank: u32,
    pub group: u32,
    pub host: String,
    pub pid: u32,
    pub device: Device,
    /// The ranks that use the device, this one included.
    pub sharers: u32,
}

/// Successive ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Roster {
    pub members: Vec<Member>,
}

impl Roster {
    /// Checks that the processes make one job, and gives each rank a device.
    pub fn draw_up(plan: &Plan, processes: &[Introduction]) -> Result<Self> {
        let (ranks_each, kind) = (plan.ranks_per_process(), plan.options.ranks.backend);
        let may_share = plan.options.ranks.share_device || !kind.uses_gpus();
        let first = &processes[0];
        let hosts = processes.iter().map(|process| &process.host).unique();
        let needs_domains = !hosts.map(|host| host.split('.').next()).all_unique();
        let shown = |host: &str| {
            host.split(|c| c == '.' && !needs_domains).next().unwrap_or_default().to_string()
        };
        // Processes that see the same devices divide them. One that sees its own takes from the start.
        fn view(process: &Introduction) -> (&str, Vec<&str>) {
            (
                &process.machine,
                process.visible.iter().map(|device| device.identity.as_str()).collect(),
            )
        }
        let (viewers, mut seated) = (processes.iter().counts_by(view), HashMap::new());
        let mut members = Vec::new();
        for (process, introduction) in (0..).zip(processes) {
            let Introduction { pid, terms, first_device, visible, .. } = introduction;
            let host = shown(&introduction.host);
            let rank = process * ranks_each;
            if let Some((name, own, other)) = first.terms.first_difference(terms) {
                return Err(usage(format!(
                    "{name} is {other} for rank {rank} (host {host}), but {own} for rank 0 (host {}); make it the same everywhere",
                    shown(&first.host)
                )));
            }
            if kind == BackendKind::Host && introduction.host != first.host {
                return Err(usage(format!(
                    "--backend host works within one machine, but this job has hosts {} and {host}; use --backend mpi",
                    shown(&first.host)
                )));
            }
            let earlier: &mut u32 = seated.entry(view(introduction)).or_default();
            let start = first_device.unwrap_or(*earlier);
            *earlier += ranks_each;
            let needed = first_device
                .map_or(viewers[&view(introduction)] as u32 * ranks_each, |first| {
                    first.saturating_add(ranks_each)
                });
            ensure!(
                may_share || needed as usize <= visible.len(),
                "ranks of host {host} need {needed} GPUs, but only {} can be seen; lower -g, -t or the processes for each node, \
                 check CUDA_VISIBLE_DEVICES, or add --share-device",
                visible.len()
            );
            let group = plan.variables.split.group_of(process);
            members.extend((0..ranks_each).map(|local| {
                let device = visible[(start as usize + local as usize) % visible.len()].clone();
                Member {
                    rank: rank + local,
                    group,
                    host: host.clone(),
                    pid: *pid,
                    device,
                    sharers: 1,
                }
            }));
        }
        let machine_of = |member: &Member| &processes[(member.rank / ranks_each) as usize].machine;
        let place = |member: &Member| (machine_of(member), member.device.identity.clone());
        let sharers = members.iter().counts_by(place);
        members.iter_mut().for_each(|member| member.sharers = sharers[&place(member)] as u32);
        let roster = Self { members };
        if let Some(crowded) = roster.members.iter().find(|member| member.sharers > 1 && !may_share)
        {
            let ranks = roster
                .members
                .iter()
                .filter(|member| place(member) == place(crowded))
                .map(|member| member.rank);
            bail!(
                "{} would use one GPU; unset NCCL_TESTS_DEVICE, give them different CUDA_VISIBLE_DEVICES, or add --share-device",
                roster.name(&ranks.collect_vec())
            );
        }
        Ok(roster)
    }

    /// Such as `rank 4 (host a, device 0)`, or `ranks 0-15 (hosts a, b)`. The ranks must rise.
    pub fn name(&self, ranks: &[u32]) -> String {
        self.try_name(ranks).unwrap_or_else(|| rank_list(ranks.iter().copied()))
    }

    pub fn try_name(&self, ranks: &[u32]) -> Option<String> {
        const MOST_HOSTS: usize = 4;
        let member =
            |rank: &u32| self.members.get(rank.checked_sub(self.members[0].rank)? as usize);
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
    use crate::plan::Selection;

    /// Each process is a host and the GPUs that it sees, with `>` before the one that
    /// `NCCL_TESTS_DEVICE` picks; the result is each rank's GPU.
    fn gpus_taken(flags: &str, processes: &[(&str, &str)]) -> Result<String> {
        let options = crate::cli::benchmark::options_from(flags);
        let plan = Plan::new(Selection::Binary(&collectives::AllReduce), options)?;
        let device =
            |(index, id): (usize, char)| Device { index, identity: id.into(), ..Device::default() };
        let introduce = |&(host, gpus): &(&str, &str)| Introduction {
            host: host.into(),
            machine: host[..1].into(),
            pid: 1,
            terms: plan.terms(),
            first_device: gpus.find('>').map(|index| index as u32),
            visible: gpus.replace('>', "").chars().enumerate().map(device).collect(),
        };
        let roster = Roster::draw_up(&plan, &processes.iter().map(introduce).collect_vec())?;
        Ok(roster.members.into_iter().map(|member| member.device.identity).collect())
    }

    #[test]
    fn ranks_divide_the_gpus_that_they_see() {
        assert_eq!(
            gpus_taken("-g 2", &[("a", "ABCD"), ("b", "EFGH"), ("a", "ABCD")]).unwrap(),
            "ABEFCD"
        );
        assert_eq!(gpus_taken("", &[("a", "C"), ("a", "A"), ("a", "B")]).unwrap(), "CAB");
        assert_eq!(
            gpus_taken("", &[("a", "AB"), ("a", "CD"), ("a", "AB"), ("a", "CD")]).unwrap(),
            "ACBD"
        );
        assert_eq!(gpus_taken("-g 5 --share-device", &[("a", "AB")]).unwrap(), "ABABA");
    }

    #[test]
    fn each_process_picks_its_own_first_device() {
        assert_eq!(gpus_taken("", &[("a", "AB>CD"), ("a", "A>BCD")]).unwrap(), "CB");
    }

    #[test]
    fn containers_of_one_machine_divide_its_gpus() {
        assert_eq!(gpus_taken("", &[("a-pod1", "AB"), ("a-pod2", "AB")]).unwrap(), "AB");
    }

    #[test]
    fn hosts_that_differ_only_in_their_domain_stay_apart() {
        let error = gpus_taken("--backend host", &[("n.east", "A"), ("n.west", "A")]).unwrap_err();
        assert!(error.to_string().contains("hosts n.east and n.west"), "{error}");
    }

    #[test]
    fn too_few_gpus_is_an_error_with_both_counts() {
        let error = gpus_taken("-g 2", &[("a", "ABC"), ("a", "ABC")]).unwrap_err().to_string();
        assert!(error.contains("need 4 GPUs, but only 3"), "{error}");
        let error = gpus_taken("", &[("a", "AB"), ("a", "A")]).unwrap_err().to_string();
        assert!(error.contains("ranks 0-1 (host a) would use one GPU"), "{error}");
    }
}
