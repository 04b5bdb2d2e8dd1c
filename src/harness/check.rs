//! Fill, run once, verify.

use std::sync::Arc;

use anyhow::Result;
use collectives::{Address, Buffer};
use itertools::{Itertools, izip};
use verifiable::{Content, Pattern, Source};

use super::layout::before_and_after;
use super::{Lane, Series, Trial};
use crate::backend::{Layout, Role, Span, Work};
use crate::diagnosis::{Finding, Scene, diagnose};
use crate::supervisor::Phase;

#[derive(Clone, Copy)]
pub struct Check {
    pub seed: u64,
    pub as_graph: bool,
    /// Whether to look into wrong data, or only to count it.
    pub diagnoses: bool,
}

impl Check {
    /// One finding for each of the lane's ranks that holds wrong data.
    pub fn run(self, lane: &mut Lane, trial: &Trial) -> Result<Vec<Finding>> {
        lane.enter(Phase::Checking);
        let pattern = Pattern {
            encoding: trial.encoding,
            op: trial.op,
            ranks: lane.team.size(),
            seed: self.seed,
        };
        let layouts = (lane.first_rank..)
            .zip(&trial.operations)
            .map(|(rank, operation)| before_and_after(trial, operation, rank, pattern));
        let layouts =
            layouts.map(|(before, after)| (Arc::new(before), Arc::new(after))).collect_vec();

        for (rank, (before, _)) in lane.ranks.iter_mut().zip(&layouts) {
            rank.submit(&Work::Fill(before.clone()))?;
        }
        let issue = |lane: &mut Lane| lane.issue(trial, [trial.checked_shift()].into_iter());
        if self.as_graph {
            lane.capture(issue)?;
            lane.submit(&Work::Replay)?;
        } else {
            issue(lane)?;
        }
        for (rank, (_, after)) in lane.ranks.iter_mut().zip(&layouts) {
            rank.submit(&Work::Verify(after.clone()))?;
        }
        lane.wait()?;

        let mut findings = Vec::new();
        for (own, rank, pulse, (_, after)) in
            izip!(lane.first_rank.., &mut lane.ranks, &lane.pulses, &layouts)
        {
            let wrong = rank.wrong();
            if wrong > 0 {
                let scene = Scene {
                    layout: after,
                    start: trial.checked_shift(),
                    own,
                    team: &lane.team.ranks,
                };
                let read = |at, out: &mut [u8]| rank.read(at, out).inspect(|()| pulse.beat());
                let diagnosis = self.diagnoses.then(|| diagnose(&scene, read)).transpose()?;
                findings.push(Finding { rank: lane.team.ranks[own as usize], wrong, diagnosis });
            }
        }
        Ok(findings)
    }
}

/// Fills the start of both buffers, so that no timed loop moves memory that was never written.
pub fn give_data(lane: &mut Lane, series: &Series, bytes: usize) -> Result<()> {
    let pattern =
        Pattern { encoding: series.encoding, op: series.op, ranks: lane.team.size(), seed: 0 };
    let bytes = bytes - bytes % series.encoding.datatype.bytes();
    (lane.first_rank..).zip(&mut lane.ranks).try_for_each(|(rank, stream)| {
        let content = Content { source: Source::Input { rank }, first: 0, inverted: false };
        let span =
            |buffer| Span { at: Address { buffer, offset: 0 }, bytes, content, role: Role::Guard };
        let spans =
            [Buffer::Send, Buffer::Recv].into_iter().filter(|_| bytes > 0).map(span).collect();
        stream.submit(&Work::Fill(Arc::new(Layout { pattern, spans, block: 0 })))
    })
}
