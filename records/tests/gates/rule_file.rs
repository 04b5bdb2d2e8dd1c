use records::record::{Placement, Run};
use verifiable::DataType;

use crate::desk::{Answer, Desk};
use crate::runs::*;

fn gated(rules: &str, runs: &[Run]) -> Answer {
    let desk = Desk::new().write("gate.toml", rules).save("new.csv", runs);
    desk.check("--gate gate.toml")
}

const SITE: &str = r#"
[[rule]]
collective = "all_reduce"
type = "float"
op = "sum"
ranks = 8
nodes = 1
device = "h200"
size = "1G..8G"
min_busbw = 400

[[rule]]
collective = "all_gather_perf"
size = 1024
max_latency = "25us"
optional = true
"#;

#[test]
fn each_rule_judges_its_own_runs() {
    let gather = |speed| at_speed(doubling("all_gather", 8), speed);
    gated(SITE, &[healthy(), gather(1.0)])
        .is(0, "for all_reduce, float, sum, 8 ranks, 1 node, h200");
    gated(SITE, &[healthy(), gather(0.5)])
        .is(4, "MISS  latency at most 25 us at 1K for all_gather: 40.01");
    gated(SITE, &[at_speed(healthy(), 0.5)]).is(4, "MISS  busbw at least 400");
}

#[test]
fn a_rule_that_no_run_is_for_misses_unless_it_is_optional() {
    gated(SITE, &[healthy()]).is(0, "Gate passed");
    gated(SITE, &[doubling("all_gather", 8)]).is(4, "h200: no row matches");
}

#[test]
fn optional_rules_alone_pass_nothing() {
    let rules = "[[rule]]\ncollective = 'reduce'\nmin_busbw = 1\noptional = true";
    gated(rules, &[healthy()]).is(4, "no row matches");
}

#[test]
fn a_run_cannot_slip_between_the_rules_of_its_collective() {
    let strays = [
        doubling("all_reduce", 7),
        of_type(healthy(), DataType::Half),
        healthy_but(|run| run.setup.nodes = Some(2)),
        healthy_but(|run| run.setup.device = Some("NVIDIA GH200".into())),
        healthy_but(|run| {
            run.records.iter_mut().for_each(|it| it.case.collective = "unknown".into())
        }),
    ];
    for stray in strays {
        gated(SITE, &[healthy(), stray]).is(4, "MISS  a rule for the run: none is for");
    }
    gated(SITE, &[healthy(), doubling("reduce", 8)]).is(0, "note  a rule for the run");
}

#[test]
fn a_run_must_state_what_a_rule_asks_about() {
    gated(SITE, &[healthy_but(|run| run.setup.ranks = None)])
        .is(4, "does not state its rank count");
    gated(SITE, &[healthy_but(|run| run.setup.device = None)]).is(4, "does not state its device");
}

#[test]
fn a_device_is_matched_by_whole_words() {
    let rules = |device| format!("[[rule]]\ndevice = '{device}'\nmin_busbw = 1");
    let run = [healthy_but(|run| run.setup.device = Some("NVIDIA A100-SXM4-40GB".into()))];
    gated(&rules("a100 sxm4"), &run).is(0, "Gate passed");
    gated(&rules("A10"), &run).is(4, "no row matches");
}

#[test]
fn a_rule_may_have_two_limits_and_one_placement() {
    let run = [healthy_but(|run| scale_speed(last(run), 0.5))];
    let rules = |placement| {
        format!(
            "[[rule]]\nplacement = '{placement}'\nsize = '8G'\nmin_busbw = 400.5\nmax_latency = '40ms'"
        )
    };
    gated(&rules("out_of_place"), &run).is(0, "4 checks");
    gated(&rules("in-place"), &run).is(4, "2 of 4 checks");
}

#[test]
fn checked_data_can_be_required() {
    let rules = "require_checked_data = true\n[[rule]]\nmin_busbw = 1";
    gated(rules, &[doubling("alltoall", 8)]).is(0, "pass  right data");
    let run = healthy_but(|run| run.records[..2].iter_mut().for_each(|it| it.wrong = None));
    gated(rules, &[run]).is(4, "only 30 of 31 cases were checked");
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", SITE.replace('\n', "\r\n"));
    assert_eq!(gated(&saved, &[healthy()]).text, gated(SITE, &[healthy()]).text);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let mistakes = [
        ("min_busbww = 4", "min_busbww"),
        ("size = '8G'", "no limit"),
        ("min_busbw = 0", "above 0"),
        ("min_busbw = nan", "above 0"),
        ("min_busbw = [4]", "no array"),
        ("min_busbw = 4\nsize = 8G", "8G"),
        ("min_busbw = 4\nsize = ''", "expected a size"),
        ("min_busbw = 4\nranks = 0", "nonzero"),
        ("min_busbw = 4\ndevice = ' '", "device is empty"),
        ("min_busbw = 4\ncollective = 'all_red'", "is none of all_reduce,"),
        ("min_busbw = 4\ntype = 'fp33'", "is none of int8,"),
    ];
    for (lines, why) in mistakes {
        gated(&format!("# ours\n[[rule]]\n{lines}"), &[healthy()])
            .is(2, why)
            .says("gate.toml")
            .says("line ");
    }
    gated("# nothing yet", &[healthy()]).is(2, "no rules");
    gated("[[rules]]\nmin_busbw = 4", &[healthy()]).is(2, "`rule`");
}

#[test]
fn a_rule_for_a_placement_that_the_run_lacks_misses() {
    let run = healthy_but(|run| run.records.retain(|it| it.placement == Placement::OutOfPlace));
    gated("[[rule]]\nplacement = 'in_place'\nmin_busbw = 1", &[run])
        .is(4, "no row of all_reduce matches");
}

#[test]
fn a_rule_without_a_limit_is_named_by_its_first_line() {
    gated("# ours\n\n[[rule]]\nsize = '8G'", &[healthy()]).is(2, "the rule at line 3:");
}
