//! Reading the value of one flag.

use std::ops::RangeInclusive;

use clap::ValueEnum;
use itertools::Itertools;
use verifiable::{DataType, Op};

use super::options::Implementation;

/// One value, or `all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice<T> {
    One(T),
    All,
}

impl<T: Copy> Choice<T> {
    pub fn among(self, all: impl IntoIterator<Item = T>) -> Vec<T> {
        match self {
            Self::One(value) => vec![value],
            Self::All => all.into_iter().collect(),
        }
    }

    pub fn is_all(self) -> bool {
        matches!(self, Self::All)
    }
}

/// How a value is spelled on the command line.
pub fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}

/// A decimal, `0x` or `0b` number.
pub fn integer(text: &str) -> Option<u32> {
    let text = text.trim().to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((&text, 10));
    u32::from_str_radix(digits, radix).ok()
}

pub fn count(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> + Clone {
    move |text| {
        let count = integer(text).filter(|count| range.contains(count));
        count.ok_or_else(|| {
            format!("expected a whole number from {} to {}", range.start(), range.end())
        })
    }
}

pub fn switch(text: &str) -> Result<bool, String> {
    count(0..=1)(text).map(|value| value == 1)
}

fn choice<T>(text: &str, one: Option<T>, valid: &str) -> Result<Choice<T>, String> {
    let all = text.eq_ignore_ascii_case("all").then_some(Choice::All);
    one.map(Choice::One).or(all).ok_or_else(|| format!("expected {valid} or all"))
}

pub fn datatype(text: &str) -> Result<Choice<DataType>, String> {
    choice(
        text,
        DataType::from_name(text),
        &DataType::ALL.iter().map(|datatype| datatype.name()).join(", "),
    )
}

pub fn op(text: &str) -> Result<Choice<Op>, String> {
    choice(text, Op::from_name(text), &Op::ALL.iter().map(|op| op.name()).join(", "))
}

pub fn root(text: &str) -> Result<Choice<u32>, String> {
    if text == "-1" { Ok(Choice::All) } else { choice(text, integer(text), "a rank, -1") }
}

pub fn implementation(text: &str) -> Result<Implementation, String> {
    match count(0..=4)(text)? {
        0 => Ok(Implementation::Library),
        1 => Ok(Implementation::ScalarKernel),
        2 => Ok(Implementation::VectorKernel),
        _ => {
            Err("3 and 4 need multimem or GIN hardware and NCCL's C++ device API, which a library \
                  loaded at run time does not offer; use 0, 1 or 2"
                .into())
        }
    }
}
