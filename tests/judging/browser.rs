//! The report as Chromium lays it out. Run with `cargo test --test judging browser -- --ignored`.

use std::process::Command;

use records::record::Run;
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::runs::*;

/// What `inspect.html` finds in the report of these runs.
fn inspect(runs: &[Run], flags: &str, code: i32) -> Value {
    let desk = Desk::new().save("a.csv", runs).write("inspect.html", include_str!("inspect.html"));
    desk.busbw(&format!("report a.csv -o report.html {flags}")).is(code, "");
    let output = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", desk.path("profile").display()))
        .arg(desk.path("inspect.html"))
        .output()
        .expect("chromium is on PATH, or CHROMIUM names it");
    let page = String::from_utf8_lossy(&output.stdout);
    let found = page.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let (found, _) = found.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    serde_json::from_str(found).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn one_series_is_legible_on_a_desk_and_on_a_phone() {
    let expected = json!({
        "banner": "Gate passed: 3 checks", "curves": 2, "colours": 1,
        "tableRows": 31, "tableRowsAfterClick": 0, "faults": [],
    });
    assert_eq!(inspect(&[healthy()], "--min-busbw 400@8G", 0), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn twelve_series_are_legible_and_their_names_stay_text() {
    let mut runs = twelve_series();
    for run in &mut runs {
        run.setup.device = Some("</text></svg><img src=x><script>1</script>".repeat(9));
    }
    let expected = json!({
        "banner": "Gate missed: 11 of 36 checks failed", "curves": 24, "colours": 12,
        "tableRows": 0, "tableRowsAfterClick": 31, "faults": [],
    });
    assert_eq!(inspect(&runs, "--min-busbw 400@8G", 4), expected);
}
