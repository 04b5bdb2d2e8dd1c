//! Checked benchmarks of collective operations.
