//! The examinations of a whole job, told briefly however many there are.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Write;

use itertools::Itertools;
use records::units::rank_list;

use super::examination::{Examination, Fact, Trouble};
use super::libraries::CHOSEN;
use crate::job::BackendKind;

const MOST_DIFFERENCES: usize = 12;
const MOST_VALUES: usize = 4;
const MOST_TROUBLES: usize = 12;
const MOST_HOSTS: usize = 4;

/// Each value of a fact, the commonest first, with the ranks that have it.
type Values<'a> = Vec<(&'a str, Vec<u32>)>;

/// The differences and troubles, and whether the backend can run.
pub fn review(backend: BackendKind, exams: &[Examination]) -> (String, bool) {
    let (mut text, differences) = (String::new(), differences(exams));
    let hosts = exams.iter().map(|exam| &exam.host).unique().count();
    if exams.len() > 1 {
        let verb = if differences.is_empty() { "are alike." } else { "differ:" };
        let noun = if hosts == 1 { "host" } else { "hosts" };
        let _ = writeln!(text, "\nThe {} ranks on {hosts} {noun} {verb}", exams.len());
    }
    text += &at_most(MOST_DIFFERENCES, "  ", &differences, |(name, values)| {
        let line =
            |(value, ranks): &(&str, Vec<u32>)| format!("{value}: {}\n", name_ranks(exams, ranks));
        format!("{name}\n{}", at_most(MOST_VALUES, "    ", values, line))
    });

    let joint = joint_troubles(backend, exams, &differences, hosts);
    let held = (0..).zip(exams.iter().zip(&joint)).flat_map(|(rank, (own, joint))| {
        own.troubles.iter().chain(&joint.troubles).map(move |trouble| (trouble, rank))
    });
    let troubles = held.into_group_map().into_iter();
    let troubles = troubles
        .sorted_by_key(|(trouble, ranks)| (!trouble.is_fatal, ranks[0], &trouble.text))
        .collect_vec();
    if !troubles.is_empty() {
        text.push('\n');
    }
    text += &at_most(MOST_TROUBLES, "", &troubles, |(Trouble { is_fatal, text }, ranks)| {
        let place = match ranks.len() == exams.len() {
            true => String::new(),
            false => format!(" on {}", name_ranks(exams, ranks)),
        };
        format!("{}{place}: {text}\n", if *is_fatal { "Problem" } else { "Warning" })
    });
    (text, troubles.iter().all(|(trouble, _)| !trouble.is_fatal))
}

/// For each rank, what no process can see by itself.
fn joint_troubles(
    backend: BackendKind,
    exams: &[Examination],
    differences: &[(&str, Values)],
    hosts: usize,
) -> Vec<Examination> {
    let libraries_differ = differences.iter().any(|&(name, _)| name == CHOSEN);
    let viewers = exams.iter().counts_by(|exam| (&exam.host, &exam.gpus));
    let judge = |Examination { host, gpus, .. }: &Examination| {
        let mut joint = Examination::default();
        if libraries_differ {
            joint.problem("the ranks' libraries differ; install one version everywhere, or name it with --nccl-lib");
        }
        if backend == BackendKind::Host && hosts > 1 {
            joint.problem("--backend host works within one machine; use --backend mpi");
        }
        if (1..viewers[&(host, gpus)]).contains(&gpus.len()) {
            joint.warning("there are more ranks than GPUs; start one for each GPU, or give the benchmark --share-device");
        }
        joint
    };
    exams.iter().map(judge).collect()
}

fn differences(exams: &[Examination]) -> Vec<(&str, Values<'_>)> {
    fn compared(exam: &Examination) -> impl Iterator<Item = &Fact> {
        exam.facts.iter().filter(|fact| !fact.value.is_empty())
    }
    let mut holders: HashMap<&str, HashMap<&str, Vec<u32>>> = HashMap::new();
    for (rank, exam) in (0..).zip(exams) {
        for fact in compared(exam) {
            holders.entry(&fact.name).or_default().entry(&fact.value).or_default().push(rank);
        }
    }
    let names = exams.iter().flat_map(compared).map(|fact| fact.name.as_str()).unique();
    let differing =
        names.filter(|name| holders[name].values().any(|ranks| ranks.len() < exams.len()));
    let tell = |(index, name): (usize, _)| {
        // Each host may have interfaces of its own, so only those that are shown are worked out.
        if index >= MOST_DIFFERENCES {
            return (name, Vec::new());
        }
        let mut has = vec![false; exams.len()];
        holders[name].values().flatten().for_each(|&rank| has[rank as usize] = true);
        let without = has.iter().positions(|has| !has).map(|rank| rank as u32).collect_vec();
        let values = holders[name].clone().into_iter().chain([("absent", without)]);
        let values = values.filter(|(_, ranks)| !ranks.is_empty());
        (name, values.sorted_by_key(|(_, ranks)| (Reverse(ranks.len()), ranks[0])).collect())
    };
    differing.enumerate().map(tell).collect()
}

fn at_most<T>(most: usize, indent: &str, items: &[T], tell: impl Fn(&T) -> String) -> String {
    let more = (items.len() > most).then(|| format!("and {} more\n", items.len() - most));
    items.iter().take(most).map(tell).chain(more).map(|text| indent.to_owned() + &text).collect()
}

fn name_ranks(exams: &[Examination], ranks: &[u32]) -> String {
    let hosts = ranks.iter().map(|&rank| &exams[rank as usize].host).unique().collect_vec();
    match hosts.len() {
        count if count > MOST_HOSTS => {
            let some = hosts[..MOST_HOSTS].iter().join(", ");
            format!("{} ranks ({some} and {} more hosts)", ranks.len(), count - MOST_HOSTS)
        }
        _ => format!("{} ({})", rank_list(ranks.iter().copied()), hosts.iter().join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(mut alter: impl FnMut(u32, &mut Examination)) -> Vec<Examination> {
        let exam = |rank: u32| {
            let mut exam = Examination { host: format!("n{}", rank / 8), ..Examination::default() };
            exam.detailed("interface eth0", "mtu 9000", rank / 8);
            alter(rank, &mut exam);
            exam
        };
        (0..1024).map(exam).collect()
    }

    #[test]
    fn details_are_no_difference() {
        let (text, can_run) = review(BackendKind::Nccl, &job(|_, _| {}));
        assert_eq!((text.as_str(), can_run), ("\nThe 1024 ranks on 128 hosts are alike.\n", true));
    }

    #[test]
    fn the_odd_host_is_named_and_another_library_stops_the_job() {
        let exams = job(|rank, exam| exam.fact(CHOSEN, if rank / 8 == 5 { "old" } else { "new" }));
        let (text, can_run) = review(BackendKind::Nccl, &exams);
        let expected = "  library\n    new: 1016 ranks (n0, n1, n2, n3 and 123 more hosts)\n    old: ranks 40-47 (n5)\n";
        assert!(
            text.contains(expected) && text.contains("Problem: the ranks' libraries"),
            "{text}"
        );
        assert!(!can_run);
    }

    #[test]
    fn a_job_in_which_all_differs_is_told_briefly_and_its_problem_comes_first() {
        let exams = job(|rank, exam| {
            exam.fact("driver", rank);
            exam.fact(format!("interface veth{rank}"), "mtu 1500");
            exam.warning(rank);
            if rank == 1000 {
                exam.problem("no GPU");
            }
        });
        let (text, can_run) = review(BackendKind::Nccl, &exams);
        assert!(text.lines().count() < 60 && !can_run, "{text}");
        assert!(text.contains("\n\nProblem on rank 1000 (n125): no GPU\n"), "{text}");
    }
}
