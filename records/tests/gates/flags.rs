//! Gates written as their flags, which is the shortest way to say them.

use itertools::Itertools;
use records::failure::{Failure, Status};
use records::formats::read_runs;
use records::gate::live::{LiveJudge, LiveVerdict};
use records::gate::{Gate, GateSpec, Rule};
use records::record::Run;
use records::verdict::decide;

use crate::desk::{Answer, Desk};

impl Desk {
    pub fn spec(&self, flags: &str) -> GateSpec {
        let mut spec = GateSpec::default();
        for (flag, value) in flags.split_whitespace().tuples() {
            match flag {
                "--min-busbw" => spec.rules.push(Rule::min_busbw(value).unwrap()),
                "--max-latency" => spec.rules.push(Rule::max_latency(value).unwrap()),
                "--gate" => spec.rule_files.push(self.path(value)),
                "--baseline" => spec.baselines.push(self.path(value)),
                "--tolerance" => spec.tolerance = value.parse().unwrap(),
                "--junit" => spec.junit = Some(self.path(value)),
                "--markdown" => spec.markdown = Some(self.path(value)),
                _ => panic!("{flag} is no gate"),
            }
        }
        spec
    }

    /// Judges `new.csv`.
    pub fn check(&self, flags: &str) -> Answer {
        let runs = read_runs(&self.path("new.csv"), None);
        let judged = Gate::prepare(&self.spec(flags), None).and_then(|gate| gate.judge_saved(runs));
        let (status, text) = match judged.map_err(Failure::from) {
            Ok((_, verdict)) => (decide(verdict.outcomes()), verdict.lines().join("\n")),
            Err(failure) => (failure.status, failure.message),
        };
        answer(status, text.replace(self.path("").to_str().unwrap(), ""))
    }
}

pub fn check(runs: &[Run], flags: &str) -> Answer {
    Desk::new().save("new.csv", runs).check(flags)
}

/// Judges a run without a file, which could not hold an impossible value.
pub fn live(run: &Run, spec: &GateSpec) -> Answer {
    let mut judge = LiveJudge::prepare(spec, None, run.setup.clone()).unwrap();
    run.records.iter().for_each(|record| judge.observe(record, record.busbw_gb_s, 0));
    answer_of(judge.end_run(None).0)
}

pub fn answer_of(verdict: LiveVerdict) -> Answer {
    match verdict.failure {
        Some(failure) => answer(failure.status, failure.message),
        None => answer(Status::Passed, verdict.pass_lines.join("\n")),
    }
}

fn answer(status: Status, text: String) -> Answer {
    Answer { code: Some(status.code().into()), text }
}
