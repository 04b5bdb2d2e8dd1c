use std::fs::{self, File};
use std::os::unix::fs::symlink;

use crate::desk::Desk;
use crate::runs::*;

#[test]
fn junit_has_a_case_for_each_finding_and_lists_every_miss() {
    let desk = Desk::new().save("new.csv", &[healthy()]);
    desk.busbw("check new.csv --min-busbw 440@4G..8G --min-busbw 1 --min-busbw 1 --junit j.xml")
        .is(4, "MISS");
    let xml = desk.read("j.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let all = |tag| xml.descendants().filter(move |node| node.has_tag_name(tag));
    let suite = all("testsuite").next().unwrap();
    assert_eq!((suite.attribute("tests"), suite.attribute("failures")), (Some("5"), Some("1")));
    let names = all("testcase").map(|case| case.attribute("name"));
    assert_eq!(names.collect::<std::collections::HashSet<_>>().len(), 5);
    assert_eq!(
        all("failure").map(|it| it.text().unwrap().lines().count()).collect::<Vec<_>>(),
        [4]
    );
}

#[test]
fn names_stay_text_in_junit_and_markdown() {
    let run = healthy_but(|run| run.setup.injected = "<b>&\"|[x](y)\u{1b}\n# z".into());
    let desk = Desk::new().save("new.csv", &[run]);
    desk.busbw("check new.csv --min-busbw 1 --junit j.xml --markdown m.md")
        .is(4, "\u{fffd}\u{fffd}# z");
    let xml = desk.read("j.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let failure = xml.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(failure.attribute("message").unwrap().ends_with("<b>&\"|[x](y)\u{fffd}\u{fffd}# z"));
    let page = desk.read("m.md");
    assert!(
        page.starts_with("### Gate missed: 1 of 4 checks failed\n\n| Result | Rule |"),
        "{page}"
    );
    assert!(page.contains("\\<b\\>\\&\\\"\\|\\[x\\](y)\u{fffd}\u{fffd}\\# z |\n"), "{page}");
}

#[test]
fn no_page_of_an_earlier_pass_stands_for_a_file_that_cannot_be_read() {
    let desk = Desk::new().save("new.csv", &[healthy()]).write("empty.log", "");
    desk.busbw("report new.csv -o r.html --junit j.xml").is(0, "Passed");
    desk.busbw("report empty.log -o r.html --junit j.xml").is(1, "empty");
    assert!(
        desk.read("j.xml").contains("<failure") && desk.read("j.xml.0").contains("failures=\"0\"")
    );
    assert!(desk.read("r.html").contains("Nothing was judged"));
}

#[test]
fn no_output_overwrites_an_input_under_any_name() {
    let desk = Desk::new().save("in.html", &[healthy()]).save("other.csv", &[healthy()]);
    let original = desk.read("in.html");
    symlink("in.html", desk.path("soft.svg")).unwrap();
    fs::hard_link(desk.path("in.html"), desk.path("hard.png")).unwrap();
    let lines = [
        "check in.html --junit ./in.html",
        "check in.html --markdown soft.svg",
        "check other.csv --baseline in.html --junit hard.png",
        "check other.csv --gate soft.svg --markdown in.html",
        "plot in.html -o soft.svg",
        "plot soft.svg -o hard.png",
        "plot -o soft.svg",
        "report hard.png -o in.html",
        "report other.csv --baseline soft.svg -o in.html",
    ];
    for line in lines {
        let input = File::open(desk.path("in.html")).unwrap();
        desk.busbw_reading(line, input).is(2, "would overwrite the input");
        assert_eq!(desk.read("in.html"), original, "{line}");
    }
}

#[test]
fn two_outputs_cannot_be_one_file() {
    let desk = Desk::new().save("new.csv", &[healthy()]);
    desk.busbw("check new.csv --junit a --markdown ./a").is(2, "would overwrite the output");
    desk.busbw("report new.csv -o a.html --junit a.html").is(2, "would overwrite the output");
}

#[test]
fn an_output_that_cannot_be_written_is_found_before_judging() {
    let desk = Desk::new().save("new.csv", &[healthy()]);
    desk.busbw("check new.csv --junit absent/j.xml").is(2, "cannot write absent/j.xml");
}
