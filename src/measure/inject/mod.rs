//! Planted faults, for proving that alarms fire. The diagnosis knows nothing of them.

mod faults;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

pub(super) use faults::Fault;
use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Flip,
    Drop,
    Stale,
    Swap,
    Overrun,
    Hang,
    Exit,
    Slow,
}

const KINDS: [(Kind, &str); 8] = [
    (Kind::Flip, "flip"),
    (Kind::Drop, "drop"),
    (Kind::Stale, "stale"),
    (Kind::Swap, "swap"),
    (Kind::Overrun, "overrun"),
    (Kind::Hang, "hang"),
    (Kind::Exit, "exit"),
    (Kind::Slow, "slow"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Injection {
    kind: Kind,
    pub rank: u32,
    /// Makes it the fault of a pair: it acts only in a communicator that has this rank too.
    partner: Option<u32>,
    delay: Option<Duration>,
}

impl Injection {
    pub fn corrupts(&self) -> bool {
        !matches!(self.kind, Kind::Hang | Kind::Exit | Kind::Slow)
    }

    pub fn highest_rank(&self) -> u32 {
        self.rank.max(self.partner.unwrap_or(0))
    }

    pub fn applies(&self, rank: u32, ranks: &[u32]) -> bool {
        rank == self.rank && self.partner.is_none_or(|partner| ranks.contains(&partner))
    }
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (name, rest) = text.split_once('@')?;
            let (kind, _) = KINDS.into_iter().find(|&(_, known)| known == name)?;
            let (ranks, delay) = match rest.split_once(':') {
                Some((ranks, delay)) => (ranks, Some(humantime::parse_duration(delay).ok()?)),
                None => (rest, None),
            };
            let (rank, partner) = match ranks.split_once('-') {
                Some((rank, partner)) => (rank, Some(partner.parse().ok()?)),
                None => (ranks, None),
            };
            let injection = Self { kind, rank: rank.parse().ok()?, partner, delay };
            (delay.is_some() == (kind == Kind::Slow)).then_some(injection)
        };
        let kinds = KINDS.iter().map(|(_, name)| name).join(", ");
        parse().ok_or_else(|| format!("expected KIND@RANK, as in flip@2 or slow@2:20ms; the kinds are {kinds}, and only slow takes a time"))
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", KINDS[self.kind as usize].1, self.rank)?;
        self.partner.map_or(Ok(()), |partner| write!(f, "-{partner}"))?;
        self.delay.map_or(Ok(()), |delay| {
            write!(f, ":{}", humantime::format_duration(delay).to_string().replace(' ', ""))
        })
    }
}
