//! Gates, comparisons, plots and reports, on made-up runs.

mod browser;
mod check;
mod command;
mod compare;
#[path = "../../records/tests/gates/desk.rs"]
mod desk;
mod noise;
mod outputs;
mod plot;
mod report;
#[path = "../../records/tests/gates/runs.rs"]
mod runs;
