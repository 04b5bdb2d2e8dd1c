//! `NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY`: each rank's bytes and rates, after each row.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use collectives::{AllToAllV, Collective, Problem, Traffic};

use super::{Heading, Sink, TableRow, print};

pub struct TrafficSummary(pub Arc<Heading>);

impl Sink for TrafficSummary {
    fn row(&mut self, row: &TableRow) -> Result<()> {
        let (config, ranks) = (&self.0.config, self.0.setup.ranks.unwrap_or(1));
        let mut text = String::new();
        for record in row
            .placements
            .iter()
            .map(|half| &half.record)
            .filter(|record| *record.case.collective == *AllToAllV.name())
        {
            let (bytes, element_bytes) = (row.asked.get(), record.case.datatype.bytes());
            let problem =
                Problem { ranks, bytes, element_bytes, traffic: &config.variables.traffic };
            let time = record.time_us.unwrap_or_default();
            let mode = match problem.traffic {
                Traffic::Spread(spread) => format!(
                    "generated nranks={ranks} total_bytes={} spread={spread:.3}",
                    problem.all_blocks()
                ),
                Traffic::Matrix(matrix) => format!(
                    "matrix nranks={ranks} matrix_dim={} scale={:.3}",
                    matrix.width(),
                    config.variables.matrix_scale
                ),
            };
            writeln!(
                text,
                "# NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY: mode={mode} time_usec={time:.2}"
            )?;
            for rank in 0..ranks {
                let (sent, received) = problem.traffic.totals(&problem, rank);
                let algbw = sent.max(received) as f64 / time / 1e3;
                let busbw = algbw * AllToAllV.bus_factor(ranks);
                writeln!(
                    text,
                    "#   rank={rank} send_bytes={sent} recv_bytes={received} alg_bw={algbw:.2} bus_bw={busbw:.2}"
                )?;
            }
        }
        print(&text)
    }
}
