use std::fs::File;
use std::io::BufReader;

use itertools::Itertools;
use records::record::{End, Run};

use crate::desk::Desk;
use crate::runs::*;

struct Picture {
    texts: Vec<String>,
    /// The heights of each curve's points, from the top.
    curves: Vec<Vec<i32>>,
    bands: usize,
}

fn picture(desk: &Desk, arguments: &str) -> Picture {
    desk.busbw(&format!("plot {arguments} -o out.svg")).is(0, "");
    let svg = desk.read("out.svg");
    let svg = roxmltree::Document::parse(&svg).unwrap();
    let all = |tag| svg.descendants().filter(move |node| node.has_tag_name(tag));
    let heights = |line: roxmltree::Node| {
        let points = line.attribute("points").unwrap().split_whitespace();
        points.map(|point| point.split_once(',').unwrap().1.parse().unwrap()).collect_vec()
    };
    Picture {
        texts: all("text").map(|text| text.text().unwrap().trim().into()).collect(),
        curves: all("polyline").map(heights).filter(|points| points.len() > 2).collect(),
        bands: all("polygon").filter(|it| it.attribute("opacity") == Some("0.2")).count(),
    }
}

fn drawn(runs: &[Run], flags: &str) -> Picture {
    picture(&Desk::new().save("a.csv", runs), &format!("a.csv {flags}"))
}

impl Picture {
    #[track_caller]
    fn shows(&self, texts: &[&str]) {
        for text in texts {
            assert!(self.texts.iter().any(|it| it == text), "no `{text}` in {:?}", self.texts);
        }
    }
}

#[test]
fn one_run_is_a_curve_in_each_panel_with_units_on_the_axes() {
    let picture = drawn(&[healthy()], "");
    picture.shows(&[
        "all_reduce, out of place",
        "float, sum, 8 ranks, 1 node, NVIDIA H200",
        "a.csv",
    ]);
    picture.shows(&["1 KiB", "1 MiB", "1 GiB", "400", "10 µs", "1 ms"]);
    assert_eq!(
        (picture.curves.iter().map(Vec::len).collect_vec(), picture.bands),
        (vec![31, 31], 0)
    );
}

#[test]
fn heights_follow_the_results() {
    let mut run = sweep("all_reduce", 8, [M, 2 * M, 4 * M]);
    for (record, power) in run.records.iter_mut().zip([0, 0, 1, 0, 2, 0]) {
        (record.busbw_gb_s, record.time_us) = (3f64.powi(power), Some(10f64.powi(power)));
    }
    let steps = |flags, panel: usize| {
        let heights = &drawn(&[run.clone()], flags).curves[panel];
        (heights[0] - heights[1], heights[1] - heights[2])
    };
    for ((first, second), ratio) in
        [(steps("", 0), 3), (steps("", 1), 1), (steps("--log-busbw", 0), 1)]
    {
        assert!(first > 100 && (second - first * ratio).abs() <= 4, "{first}, {second}");
    }
    assert_eq!(steps("--in-place", 0), (0, 0));
}

#[test]
fn twelve_series_have_a_curve_a_band_and_a_name_each() {
    let picture = drawn(&twelve_series(), "");
    assert_eq!((picture.curves.len(), picture.bands), (24, 24));
    picture.shows(&["all_reduce, float", "all_reduce, half", "hypercube, float"]);
}

#[test]
fn files_are_lines_of_their_own_unless_merged() {
    let desk = Desk::new().save("a.csv", &[healthy()]).save("b.csv", &[at_speed(healthy(), 0.9)]);
    let (apart, merged) =
        (picture(&desk, "./a.csv ./b.csv"), picture(&desk, "a.csv b.csv --merge"));
    apart.shows(&["a.csv", "b.csv"]);
    assert_eq!(
        [(apart.curves.len(), apart.bands), (merged.curves.len(), merged.bands)],
        [(4, 0), (2, 2)]
    );
}

#[test]
fn unlike_runs_in_a_file_are_not_repeats() {
    drawn(&[healthy(), doubling("all_reduce", 16)], "--merge").shows(&["8 ranks", "16 ranks"]);
}

#[test]
fn a_line_that_cannot_be_trusted_says_so() {
    let desk = Desk::new()
        .save("a", &[healthy_but(|run| last(run).wrong = Some(1))])
        .save("b", &[healthy_but(|run| run.end = End::CutOff)])
        .save("c", &[healthy_but(|run| run.setup.injected = "slow".into())]);
    picture(&desk, "a b c").shows(&["a (wrong data)", "b (incomplete)", "c (injected)"]);
    assert!(picture(&desk, "a").texts[1].starts_with("wrong data, float"));
}

#[test]
fn names_stay_text_and_long_ones_keep_their_ends() {
    let at = |host: &str| healthy_but(|run| run.setup.first_host = Some(host.into()));
    let picture = drawn(&[at("</text><script>&\u{1}"), at(&format!("a{}z", "n".repeat(9000)))], "");
    picture.shows(&["</text><script>&\u{fffd}"]);
    assert!(
        picture
            .texts
            .iter()
            .any(|it| it.starts_with("an") && it.contains('…') && it.ends_with("nz"))
    );
}

#[test]
fn runs_with_little_to_show_are_drawn_or_explained() {
    drawn(&[sweep("all_reduce", 8, [32 * M])], "").shows(&["32 MiB"]);
    drawn(&[doubling("all_reduce", 1)], "--log-busbw")
        .shows(&["Bus bandwidth (GB/s): not in these results"]);
    let untimed =
        healthy_but(|run| run.records.iter_mut().for_each(|it| it.cpu_time_us = it.time_us.take()));
    drawn(&[untimed], "").shows(&["Latency: not in these results"]);
    let desk = Desk::new().save("a.csv", &[sweep("all_gather", 8, [8])]);
    desk.busbw("plot a.csv -o a.png").is(1, "nothing to draw");
    desk.busbw("plot a.csv -o a.pdf").is(2, ".svg or .png");
}

#[test]
fn a_png_has_its_title_and_its_curve() {
    let desk = Desk::new().save("a.csv", &[healthy()]);
    desk.busbw("plot a.csv -o a.PNG").is(0, "");
    let file = BufReader::new(File::open(desk.path("a.PNG")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut dots = vec![0; reader.output_buffer_size().unwrap()];
    let line = reader.next_frame(&mut dots).unwrap().line_size;
    let (title, rest) = dots.split_at(80 * line);
    assert!(title.chunks(3).filter(|dot| dot[0] < 100).count() > 1000);
    assert!(rest.chunks(3).filter(|dot| *dot == [0x00, 0x6b, 0xb8]).count() > 5000);
}
