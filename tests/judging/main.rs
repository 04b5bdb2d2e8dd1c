//! Gates, comparisons, plots and reports, on made-up runs.

mod baseline;
mod browser;
mod compare;
mod desk;
mod limits;
mod noise;
mod outputs;
mod plot;
mod report;
mod rule_file;
mod runs;
