use crate::*;

fn with_decimal_commas(csv: &str) -> String {
    edit(&csv.replace(',', ";").replace('.', ","), "2,28,3", "2.28.3")
}

#[test]
fn what_a_spreadsheet_saves_reads_like_the_original() {
    let saved = [
        with_decimal_commas(CSV),
        format!("sep=;\n{}", edit(CSV, ",", ";")),
        edit(CSV, ",", "\t"),
        edit(CSV, "\n", "\r"),
        edit(&edit(CSV, ",0,", ",0.0,"), ",-1,", ",-1.00,"),
        edit(CSV, "false", "FALSE"),
        edit(CSV, ",,", ",NA,"),
        format!("```csv\n{CSV}```\n"),
        edit(CSV, ",1,\n", ",1\n"),
        edit(CSV, "42896.1", "4.28961E+04"),
        format!("Acceptance run,,\n\n{CSV},,,\n"),
        map_lines(CSV, |line| line.rsplit(',').join(",")),
        map_lines(CSV, |line| format!("note,{line},,")),
        map_lines(CSV, |line| line.split(',').map(|cell| format!("\"{cell}\"")).join(",")),
    ];
    for text in saved {
        assert_eq!(run(&text), run(CSV), "{text}");
    }
}

#[test]
fn sorted_rows_find_their_runs() {
    let killed = edit(&edit(CSV, "r-fixture", "killed"), "complete", "");
    let rows = CSV.lines().skip(1).chain(killed.lines().skip(1)).sorted();
    let sorted = runs(&CSV.lines().take(1).chain(rows.rev()).join("\n"));
    let found = sorted.iter().map(|run| (&*run.setup.run_id, run.records.len(), run.end));
    assert_eq!(found.collect_vec(), [("r-fixture", 6, End::Complete), ("killed", 6, End::CutOff)]);
}

#[test]
fn an_edited_setup_splits_a_run_with_a_warning() {
    let edited = CSV.replacen("Model X", "Model Y", 1);
    assert_eq!(ends(&edited), [End::CutOff, End::Complete]);
    assert_warns(&edited, "differ in set-up");
}

#[test]
fn joined_files_keep_their_own_ends() {
    let header = keep_lines(CSV, |line| line.starts_with("collective"));
    let cut = edit(CSV, "complete", "");
    assert_eq!(ends(&CSV.repeat(2)), [End::Complete; 2]);
    assert_eq!(ends(&format!("{CSV}{cut}")), [End::Complete, End::CutOff]);
    assert_eq!(ends(&format!("{CSV}\u{feff}{CSV}")), [End::Complete; 2]);
    assert_eq!(ends(&format!("{header}{CSV}")), [End::CutOff, End::Complete]);
    assert_refused(&format!("{}{CSV}", cut.trim_end()), "line 7");
    assert_refused(&header, "no rows");
}

#[test]
fn a_rewritten_date_is_read_if_it_has_one_meaning() {
    let dated = |date| edit(CSV, ",0,,,,2", &format!(",0,,,{date},2"));
    let read = run(&dated("2027-01-02 09:00:00")).records[0].measured_at;
    assert_eq!(read.unwrap().to_string(), "2027-01-02T09:00:00Z");
    assert_eq!(run(&dated("01/02/2027 09:00")), run(CSV));
    assert_warns(&dated("01/02/2027 09:00"), "measured_at");
}

#[test]
fn damage_is_refused_with_its_line_and_cause() {
    let damage = [
        ("8589934592", "8.59E+09", "line 6: size: \"8.59E+09\" was rounded by a spreadsheet"),
        ("262144", "\"262,144\"", "line 4: size"),
        ("42896.1", "\"42,896.1\"", "line 6: time_us: \"42,896.1\" has a thousands separator"),
        ("42896.1", "\"42,896\"", "thousands separator"),
        ("20.5", "", "line 2: time_us is empty"),
        ("262144", "262.000", "line 4: size"),
        ("20.5", "20-May", "line 2: time_us"),
        ("300.75", "inf", "line 7: busbw_gb_s"),
        ("300.75", "", "line 7: busbw_gb_s"),
        (",1,complete", ",3,complete", "upgrade"),
        (",1,complete", ",2,complete", "the header lacks record"),
        ("complete\n", "comp", "line 7: run_end"),
        (",node-a,,r-fixture,1,complete\n", ",no", "line 7: it has 22 cells"),
        (",wrong,", ",bad,", "lacks wrong"),
        (",algbw_gb_s,", ",busbw_gb_s,", "twice"),
    ];
    for (old, new, cause) in damage {
        assert_refused(&edit(CSV, old, new), cause);
        assert_refused(&edit(CSV, old, new).replace('\n', "\r\n"), cause);
    }
}
