//! Moving earlier outputs aside before anything can refuse the command. Otherwise last week's pass
//! would stand for a run that never started.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command, Id, value_parser};
use control::launch::Launcher;
use records::formats::destination::set_aside;
use records::formats::overlap::{has_suffix, refuse_overwrites, refuse_results_as_output};
use records::formats::{STANDARD_INPUT, files_of};

type IsAccepted = fn(&Path, &[PathBuf]) -> bool;

/// By clap's ids. A name that the command will refuse may be an input that a flag took by mistake.
const OUTPUTS: [(&str, IsAccepted); 6] = [
    ("csv", |_, _| true),
    ("exclude_file", |_, _| true),
    ("json", |path, _| has_suffix(path, &["json"])),
    ("output", |path, _| has_suffix(path, &["html", "htm"])),
    ("junit", |path, results| refuse_results_as_output(path, results).is_ok()),
    ("markdown", |path, results| refuse_results_as_output(path, results).is_ok()),
];
/// Stands for the words that belong to no flag.
const POSITIONAL: &str = "";
const GATE_INPUTS: [&str; 2] = ["baseline", "gate"];

/// `words` follow the name of `command`, and may hold any mistake.
pub fn set_aside_outputs(command: &Command, words: &[OsString]) {
    let given = flags_one_by_one(command, words);
    if !OUTPUTS.iter().any(|(id, _)| given.contains_key(*id)) {
        return;
    }
    let launcher = Launcher::detect(system::environment(), u32::MAX);
    let is_other_rank = launcher.is_ok_and(|it| it.process != 0) && !given.contains_key("local");
    if is_other_rank || given.contains_key("help") || given.contains_key("version") {
        return;
    }
    let values = |id: &str| given.get(id).into_iter().flatten();
    let matrix = std::env::var_os("NCCL_TESTS_ALLTOALLV_MATRIX_FILE").map(PathBuf::from);
    let results: Vec<_> =
        values(POSITIONAL).filter(|it| it.exists()).flat_map(|it| files_of(it)).collect();
    let of_gates = GATE_INPUTS.into_iter().flat_map(values).flat_map(|it| files_of(it));
    let others = of_gates.chain(matrix).chain([STANDARD_INPUT.into()]);
    let inputs: Vec<_> = results.iter().cloned().chain(others).collect();
    for (id, is_accepted) in OUTPUTS {
        let Some(path) = values(id).last() else { continue };
        if is_accepted(path, &results) && refuse_overwrites(&inputs, [path]).is_ok() {
            // Creating the file tries again, and reports what is wrong.
            let _ = set_aside(path);
        }
    }
}

/// The values of each flag. clap stops at the first mistake, so it gets each flag by itself.
fn flags_one_by_one(command: &Command, words: &[OsString]) -> HashMap<String, Vec<PathBuf>> {
    let lenient = |flag: &Arg| {
        let plain =
            Arg::new(flag.get_id()).short(flag.get_short()).long(flag.get_long()?.to_owned());
        let plain = plain.aliases(flag.get_all_aliases().into_iter().flatten().map(String::from));
        Some(match flag.get_action().takes_values() {
            true => plain.value_parser(value_parser!(PathBuf)),
            false => plain.action(ArgAction::SetTrue),
        })
    };
    let mut command = command.clone();
    command.build();
    let mut parser = Command::new("").args(command.get_arguments().filter_map(lenient));
    parser = parser.no_binary_name(true).infer_long_args(true).disable_help_flag(true);
    let mut given = HashMap::<String, Vec<PathBuf>>::new();
    let mut rest = words;
    while let [first, others @ ..] = rest {
        let counts = if first.as_encoded_bytes().starts_with(b"-") { 1..3 } else { 0..0 };
        let mut attempts = counts.filter_map(|count| rest.split_at_checked(count));
        let parsed = attempts
            .find_map(|(own, after)| Some((parser.try_get_matches_from_mut(own).ok()?, after)));
        let Some((matches, after)) = parsed else {
            given.entry(POSITIONAL.into()).or_default().push(first.into());
            rest = others;
            continue;
        };
        rest = after;
        let is_given = |id: &&str| matches.value_source(id) == Some(ValueSource::CommandLine);
        for id in matches.ids().map(Id::as_str).filter(is_given) {
            let values = matches.get_raw(id).into_iter().flatten().map(PathBuf::from);
            given.entry(id.into()).or_default().extend(values);
        }
    }
    given
}
