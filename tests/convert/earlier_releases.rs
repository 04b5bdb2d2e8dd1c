//! The files in `fixtures/a731311` were written by that release, and are never regenerated.

use records::scan::file;

use crate::launch::{Outcome, command};
use crate::*;

#[test]
fn results_keep_their_values() {
    let csv = run(include_str!("../fixtures/a731311/run.csv"));
    let json = run(include_str!("../fixtures/a731311/run.json"));
    for run in [&csv, &json] {
        let times = run.records.iter().map(|record| record.time_us.unwrap()).collect_vec();
        assert_eq!((times, run.end), (vec![1365.7946, 16.3344, 16.2983, 70.3274], End::Complete));
        let last = &run.records[3];
        assert_eq!(last.case.with_placement(last.placement), "all_reduce 4K float sum, in place");
        assert!((last.busbw_gb_s - 0.058241880120692646).abs() < 1e-16);
        assert_eq!((last.case.count, last.wrong), (1024, Some(0)));
    }
    assert_eq!(csv.records[3].rank_times_us, [70.327; 2]);
    assert_eq!(csv.records[3].measured_at.unwrap().to_string(), "2027-01-02T13:37:06.821Z");
    assert_eq!((csv.setup.ranks, csv.setup.backend.as_deref()), (Some(2), Some("host")));
    assert_eq!(in_format_1(json).setup, csv.setup);
    assert_eq!(in_format_1(run(include_str!("../fixtures/a731311/run.log"))).setup, csv.setup);
}

#[test]
fn a_scan_keeps_its_values() {
    let scan = file::read(include_str!("../fixtures/a731311/scan.csv")).unwrap();
    assert_eq!((scan.units.len(), scan.tests.len(), scan.end), (4, 10, End::Complete));
    assert_eq!((&*scan.setup.injected, &*scan.units[2].host), ("flip@2", "node-a"));
    let second = scan.tests[1].measured.unwrap();
    assert_eq!((second.time_us, second.median_us, second.wrong), (4226.868, 11242.882, 1));
    assert_eq!(second.busbw_gb_s, 0.0009690390142299215);
}

#[test]
fn a_gate_file_keeps_its_limits() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/a731311");
    let outcome = Outcome::of(command("busbw check run.csv --gate gate.toml").current_dir(folder));
    outcome.exits(0).prints("0.25 GB/s").prints("71 us");
}
