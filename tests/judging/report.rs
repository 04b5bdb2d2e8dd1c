use itertools::Itertools;
use records::record::Run;

use crate::desk::Desk;
use crate::runs::*;

fn page(runs: &[Run], flags: &str, code: i32) -> String {
    let desk = Desk::new().save("a.csv", runs);
    desk.busbw(&format!("report a.csv -o a.html {flags}")).is(code, "");
    desk.read("a.html")
}

/// The text of one section, with a bar wherever tags were.
#[track_caller]
fn assert_in(page: &str, section: &str, words: &str) {
    let start = format!("<section id=\"{section}\">");
    let markup = page.split_once(&start).unwrap().1.split_once("</section>").unwrap().0;
    let texts = markup.split('<').filter_map(|tag| Some(tag.split_once('>')?.1));
    let text = texts.filter(|text| !text.is_empty()).join("|");
    assert!(text.contains(words), "no `{words}` in {text}");
}

#[test]
fn the_page_has_the_verdict_the_landmarks_the_set_up_and_the_results() {
    let page = page(&[healthy()], "--min-busbw 400@8G", 0);
    assert_in(&page, "verdict", "Gate passed: 3 checks");
    // Half the peak is reached at 20 us x 250 GB/s = 5 MB.
    assert_in(&page, "summary", "a.csv|20.00|8B|437.25|8G|8M|");
    assert_in(&page, "plots", "Bus bandwidth (GB/s)");
    assert_in(&page, "setup", "Ranks|8|Nodes|1|Device|NVIDIA H200");
    assert_in(&page, "tables", "8G|34379.74|437.25|0|34379.74|437.25|0");
}

#[test]
fn a_sweep_that_starts_above_half_its_peak_says_so() {
    assert_in(&page(&[sweep("all_reduce", 8, [32 * M, G])], "", 0), "summary", "32M or less");
}

#[test]
fn a_miss_or_wrong_data_is_on_the_page_and_in_the_status() {
    assert_in(&page(&[healthy()], "--min-busbw 440@8G", 4), "verdict", "MISS|busbw at least 440");
    let page = page(&[healthy_but(|run| last(run).wrong = Some(5))], "", 3);
    assert_in(&page, "verdict", "Wrong data");
    assert_in(&page, "tables", "437.25|5");
}

#[test]
fn repeats_show_their_number_and_range() {
    let page = page(&[healthy(), at_speed(healthy(), 0.5)], "", 0);
    assert_in(&page, "tables", "8G|2|51569.61|327.93|218.62 to 437.25|0");
}

#[test]
fn more_than_twelve_series_are_plotted_by_collective() {
    let mut runs = twelve_series();
    assert_eq!(page(&runs, "", 0).matches("<svg").count(), 1);
    runs.push(doubling("reduce", 4));
    assert_eq!(page(&runs, "", 0).matches("<svg").count(), 11);
}

#[test]
fn names_stay_text() {
    let run = healthy_but(|run| {
        run.setup.device = Some("\"><script>1</script>".into());
        run.setup.first_host = run.setup.device.clone();
    });
    let page = page(&[run, healthy()], "", 0);
    assert!(!page.contains("<script"));
    assert_in(&page, "setup", "&quot;&gt;&lt;script&gt;");
}

#[test]
fn a_log_is_not_taken_for_the_page() {
    let desk = Desk::new().save("a.csv", &[healthy()]).save("b.csv", &[healthy()]);
    desk.busbw("report -o a.csv b.csv").is(2, "must end in .html");
}

#[test]
fn rows_of_size_0_are_not_repeats() {
    assert!(!page(&[doubling("all_gather", 8)], "", 0).contains("Repeats"));
}

#[test]
fn a_miss_among_several_runs_names_its_run() {
    let page = page(&[healthy(), at_speed(healthy(), 0.5)], "--min-busbw 400@8G", 4);
    assert_in(&page, "verdict", "MISS|a.csv run 2|");
}
