//! The nodes of a Slurm step that has no PMI to ask.

use std::net::ToSocketAddrs;
use std::process::{Command, Stdio};

use itertools::Itertools;

use super::Launcher;

/// The nodes that may hold task 0.
pub fn nodes_for_task_0(launcher: &Launcher) -> Vec<String> {
    let nodes = launcher.variable("SLURM_STEP_NODELIST").into_iter().flat_map(expand);
    // The list is sorted, while an arbitrary distribution follows the user's order.
    let is_arbitrary = launcher.has("SLURM_HOSTFILE")
        || launcher.variable("SLURM_DISTRIBUTION").is_some_and(|it| it.starts_with("arbitrary"));
    nodes.take(if is_arbitrary { usize::MAX } else { 1 }).map(address_of).collect()
}

/// A node's name need not be a host name, and then only Slurm knows its address.
fn address_of(node: String) -> String {
    if (node.as_str(), 0).to_socket_addrs().is_ok() {
        return node;
    }
    let shown =
        Command::new("scontrol").args(["show", "node", &node]).stdin(Stdio::null()).output();
    let fields = String::from_utf8_lossy(shown.as_ref().map_or(&[], |shown| &shown.stdout));
    let address = fields.split_whitespace().find_map(|field| field.strip_prefix("NodeAddr="));
    address.map_or(node, String::from)
}

/// The hosts of a list such as `gpu[07-09,12]-ib,login`.
fn expand(list: &str) -> Vec<String> {
    let mut in_brackets = false;
    let patterns = list.split(|c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        c == ',' && !in_brackets
    });
    let hosts = patterns.flat_map(|pattern| {
        // Text and ranges take turns.
        let parts = pattern.split(['[', ']']).enumerate().map(|(index, part)| match index % 2 {
            0 => vec![part.to_owned()],
            _ => part.split(',').flat_map(numbers).collect(),
        });
        parts.multi_cartesian_product().map(|parts| parts.concat())
    });
    hosts.collect()
}

fn numbers(range: &str) -> impl Iterator<Item = String> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let bounds = first.parse::<u32>().ok().zip(last.parse().ok());
    let all = bounds.into_iter().flat_map(|(first, last)| first..=last);
    all.map(move |number| format!("{number:0width$}", width = first.len()))
}

#[test]
fn a_node_list_expands_in_order() {
    for (list, hosts) in [
        ("a", "a"),
        ("a,b[1-2]", "a b1 b2"),
        ("gpu[08-10,12]-ib,x", "gpu08-ib gpu09-ib gpu10-ib gpu12-ib x"),
        ("r[1,3]n[4-5]", "r1n4 r1n5 r3n4 r3n5"),
    ] {
        assert_eq!(expand(list).join(" "), hosts);
    }
}
