//! The files of simulated fleets. The records crate tests the verdict on them.

#[allow(dead_code)]
#[path = "../../records/tests/scan/fleet.rs"]
mod fleet;

use crate::files::{Folder, csv_of};

#[test]
fn a_scan_that_lost_lines_does_not_pass() {
    let whole = csv_of(&fleet::scan(fleet::nodes(8), false, 0, |_, _| 400.0));
    Folder::holding(&whole).run("report scan.csv -o page.html").exits(0);
    for lost in [5, whole.lines().count() - 1] {
        let mut lines: Vec<_> = whole.lines().collect();
        lines.remove(lost);
        Folder::holding(&lines.join("\n"))
            .run("report scan.csv -o page.html")
            .exits(4)
            .prints("cut off");
    }
}

#[test]
fn the_map_of_4096_nodes_is_small_and_names_the_faulty() {
    let folder = Folder::holding(&csv_of(&fleet::large_faulty_fleet(2)));
    folder.run("plot scan.csv -o map.svg").exits(0);
    let map = folder.read("map.svg");
    let picture = roxmltree::Document::parse(&map).unwrap();
    let says = |words| picture.descendants().any(|node| node.text().map(str::trim) == Some(words));
    assert!(says("gpu2500") && says("SLOW link gpu1000 – gpu3095"));
    assert!(map.len() < 1 << 20);
}
