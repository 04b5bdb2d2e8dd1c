//! What holds for any run and any rules. The seeds are fixed.

use fastrand::Rng;
use itertools::Itertools;
use records::record::Run;

use crate::desk::Desk;
use crate::flags::live;
use crate::runs::*;

const TRIALS: u64 = 300;

fn pick<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
    values[rng.usize(..values.len())]
}

fn random_run(rng: &mut Rng) -> Run {
    let (collective, ranks) =
        (pick(rng, &["all_reduce", "all_gather"]), pick(rng, &[1, 7, 8, 8, 8]));
    let mut run = sweep(collective, ranks, [1024, M, G]);
    run.records.iter_mut().for_each(|record| scale_speed(record, 0.9 + 0.2 * rng.f64()));
    if rng.u8(..20) == 0 {
        last(&mut run).wrong = Some(1);
    }
    run
}

/// `is_broad` leaves out what says which runs it is for.
fn random_rule(rng: &mut Rng, is_broad: bool) -> String {
    let limit = pick(
        rng,
        &["min_busbw = 0.01", "min_busbw = 40", "max_latency = '1s'", "max_latency = '4.4ms'"],
    );
    let size = pick(rng, &["", "size = '1G'", "size = '1M..'", "size = '..1M'"]);
    let scopes = [
        pick(rng, &["ranks = 8", "ranks = 7"]),
        "collective = 'all_reduce'",
        "device = 'H200'",
        "type = 'half'",
    ];
    let scope = scopes.into_iter().filter(|_| !is_broad && rng.u8(..6) == 0).join("\n");
    format!("[[rule]]\n{limit}\n{size}\n{scope}\noptional = {}\n", rng.bool())
}

struct Trial {
    rng: Rng,
    run: Run,
    rules: String,
    flags: &'static str,
    desk: Desk,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let run = random_run(&mut rng);
        let rules = random_rule(&mut rng, true) + &random_rule(&mut rng, false);
        let flags =
            pick(&mut rng, &["--gate g.toml", "--gate g.toml --baseline old.csv --tolerance 8%"]);
        let old = sweep(&run.records[0].case.collective, 8, [1024, M, G]);
        let desk = Desk::new().save("old.csv", &[old]).save("new.csv", std::slice::from_ref(&run));
        Self { desk: desk.write("g.toml", &rules), rng, run, rules, flags }
    }

    fn passes(&self) -> bool {
        self.desk.check(self.flags).code == Some(0)
    }
}

/// Holds `change` to it in every trial, and makes sure that there were passes and misses.
fn never_turns_a_miss_into_a_pass(change: impl Fn(Trial) -> Trial) {
    let outcomes = (0..TRIALS).map(|seed| {
        let trial = Trial::new(seed);
        let passed = trial.passes();
        assert!(passed || !change(trial).passes(), "seed {seed}");
        passed
    });
    let passes = outcomes.filter(|passed| *passed).count() as u64;
    assert!((TRIALS / 20..TRIALS * 19 / 20).contains(&passes), "{passes} passes");
}

#[test]
fn adding_a_rule_never_turns_a_miss_into_a_pass() {
    never_turns_a_miss_into_a_pass(|mut trial| {
        // Only a rule that is written for a run may supply the rule that the run lacked.
        let lacks_a_rule = trial.desk.check(trial.flags).text.contains("a rule for the run");
        let rules = trial.rules.clone() + &random_rule(&mut trial.rng, lacks_a_rule);
        Trial { desk: trial.desk.write("g.toml", &rules), ..trial }
    });
}

#[test]
fn worsening_a_time_never_turns_a_miss_into_a_pass() {
    never_turns_a_miss_into_a_pass(|mut trial| {
        let record = trial.rng.usize(..trial.run.records.len());
        scale_speed(&mut trial.run.records[record], 0.01 + 0.99 * trial.rng.f64());
        Trial { desk: trial.desk.save("new.csv", std::slice::from_ref(&trial.run)), ..trial }
    });
}

#[test]
fn removing_rows_never_leaves_a_pass() {
    for seed in 0..TRIALS {
        let mut trial = Trial::new(seed);
        let csv = trial.desk.read("new.csv");
        let mut lines = csv.lines().collect_vec();
        for _ in 0..trial.rng.usize(1..4) {
            lines.remove(trial.rng.usize(1..lines.len()));
        }
        trial.desk = trial.desk.write("new.csv", &lines.join("\n"));
        assert!(!trial.passes(), "seed {seed}");
    }
}

#[test]
fn the_status_and_every_verdict_file_agree_live_and_from_the_csv() {
    for seed in 0..TRIALS {
        let Trial { run, flags, desk, .. } = Trial::new(seed);
        let with_pages = |name| format!("{flags} --junit {name}.xml --markdown {name}.md");
        let code = live(&run, &desk.spec(&with_pages("live"))).code;
        assert_eq!(desk.check(&with_pages("saved")).code, code, "seed {seed}");
        assert_eq!(desk.read("live.md"), desk.read("saved.md"), "seed {seed}");
        assert_eq!(desk.read("live.md").starts_with("### Gate passed"), code == Some(0));
        for junit in ["live.xml", "saved.xml"] {
            assert_eq!(desk.read(junit).contains("<failure"), code != Some(0), "seed {seed}");
        }
    }
}
