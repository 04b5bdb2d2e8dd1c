//! Reading the value of one flag.

use std::ops::RangeInclusive;
use std::time::Duration;

use backend::{CtaPolicy, Registration};
use clap::Arg;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use verifiable::{DataType, Op};

use crate::job::{BackendKind, Choice, integer};
use crate::measure::{Average, Blocking};

pub const DEFAULT_TIMEOUT: &str = "600";

/// Each value of a flag, with its spelling and its help.
type Values<T> = &'static [(&'static str, T, &'static str)];

pub const BACKENDS: Values<BackendKind> = &[
    (BackendKind::Nccl.name(), BackendKind::Nccl, "NCCL or MSCCL, with NVIDIA GPUs"),
    (BackendKind::Rccl.name(), BackendKind::Rccl, "RCCL, with AMD GPUs"),
    (
        BackendKind::Host.name(),
        BackendKind::Host,
        "Shared memory between one machine's CPUs; needs nothing installed",
    ),
    (BackendKind::Mpi.name(), BackendKind::Mpi, "The MPI library's collectives, with host buffers"),
];
pub const AVERAGES: Values<Average> = &[
    ("0", Average::First, "Rank 0's"),
    ("1", Average::Mean, "The mean over all threads"),
    ("2", Average::Min, "The shortest"),
    ("3", Average::Max, "The longest"),
];
pub const BLOCKING: Values<Blocking> = &[
    ("0", Blocking::Never, "None"),
    ("1", Blocking::WaitAndBarrier, "A wait and a barrier after each operation"),
    ("2", Blocking::Wait, "A wait after each operation"),
    ("3", Blocking::UntimedBarrier, "A wait and an untimed barrier after each iteration"),
];
pub const REGISTRATIONS: Values<Registration> = &[
    ("0", Registration::None, "No"),
    ("1", Registration::Local, "As local buffers"),
    ("2", Registration::Symmetric, "As symmetric windows"),
];
pub const CTA_POLICIES: Values<CtaPolicy> = &[
    ("0", CtaPolicy::Default, "Default"),
    ("1", CtaPolicy::Efficiency, "Efficiency"),
    ("2", CtaPolicy::Zero, "Zero CTAs"),
];

/// What scripts write for 0 and for 1.
const TRUTHS: [[&str; 3]; 2] = [["false", "False", "FALSE"], ["true", "True", "TRUE"]];

pub fn one_of<T: Copy + Send + Sync>(values: Values<T>) -> impl TypedValueParser<Value = T> {
    let possible = |&(name, _, help): &(&'static str, T, &'static str)| {
        let truths = name.parse().ok().and_then(|number: usize| TRUTHS.get(number));
        PossibleValue::new(name).help(help).aliases(truths.into_iter().flatten())
    };
    PossibleValuesParser::new(values.iter().map(possible)).map(move |text| {
        values
            .iter()
            .find(|value| possible(value).matches(&text, true))
            .expect("it is one of them")
            .1
    })
}

/// Lets `--warmup-iters` stand for `--warmup_iters`, and the reverse.
pub fn with_either_separator(flag: Arg) -> Arg {
    let long = flag.get_long().unwrap_or_default().to_owned();
    let spellings = [long.replace('_', "-"), long.replace('-', "_")];
    flag.aliases(spellings.into_iter().filter(|other| *other != long))
}

pub fn count(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> + Clone {
    move |text| {
        let count = integer(text).filter(|count| range.contains(count));
        count.ok_or_else(|| {
            format!("expected a whole number from {} to {}", range.start(), range.end())
        })
    }
}

pub fn count_or_truth(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> + Clone {
    move |text| match TRUTHS.iter().position(|words| words.contains(&text)) {
        Some(number) => Ok(number as u32),
        None => count(range.clone())(text),
    }
}

/// It stands on one line of the log, and on every line of the CSV.
pub fn label(text: &str) -> Result<String, &'static str> {
    let is_fit =
        (1..=200).contains(&text.trim().chars().count()) && !text.contains(char::is_control);
    is_fit.then(|| text.trim().into()).ok_or("expected one line of 1 to 200 characters")
}

pub fn switch(text: &str) -> Result<bool, String> {
    count_or_truth(0..=1)(text).map(|value| value == 1)
}

/// 0 is for ever.
pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    let in_seconds = integer(text).map(|seconds| Duration::from_secs(seconds.into()));
    match in_seconds.or(humantime::parse_duration(text).ok()) {
        Some(Duration::ZERO) => Ok(Duration::MAX),
        Some(time) => Ok(time),
        None => Err("expected a whole number of seconds, or a time such as 90s or 5m"),
    }
}

fn choice<T>(text: &str, one: Option<T>, valid: &str) -> Result<Choice<T>, String> {
    let all = text.eq_ignore_ascii_case("all").then_some(Choice::All);
    one.map(Choice::One).or(all).ok_or_else(|| format!("expected {valid} or all"))
}

pub fn datatype(text: &str) -> Result<Choice<DataType>, String> {
    choice(text, DataType::from_name(text), &DataType::ALL.map(DataType::name).join(", "))
}

pub fn op(text: &str) -> Result<Choice<Op>, String> {
    choice(text, Op::from_name(text), &Op::ALL.iter().map(|op| op.name()).join(", "))
}

pub fn root(text: &str) -> Result<Choice<u32>, String> {
    if text == "-1" { Ok(Choice::All) } else { choice(text, integer(text), "a rank, -1") }
}

pub fn device_kernel(text: &str) -> Result<u32, String> {
    match count(0..=4)(text)? {
        kernel @ 0..=2 => Ok(kernel),
        _ => {
            Err("3 and 4 need multimem or GIN hardware and NCCL's C++ device API, which a library \
                  loaded at run time does not offer; use 0, 1 or 2"
                .into())
        }
    }
}
