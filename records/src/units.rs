//! Quantities as people write them.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

/// A length. `K`, `M`, `G` and `T` are powers of 1,024.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Bytes(pub u64);

const PREFIXES: [(char, u64); 4] = [('T', 1 << 40), ('G', 1 << 30), ('M', 1 << 20), ('K', 1 << 10)];

impl Bytes {
    const LARGEST: f64 = (1u64 << 50) as f64;

    pub fn get(self) -> usize {
        self.0 as usize
    }
}

impl From<usize> for Bytes {
    fn from(bytes: usize) -> Self {
        Self(bytes as u64)
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_uppercase();
        let text = text.strip_suffix('B').unwrap_or(&text);
        let prefixed = PREFIXES.iter().find_map(|&(prefix, unit)| {
            Some((text.strip_suffix('I').unwrap_or(text).strip_suffix(prefix)?, unit))
        });
        let (number, unit) = prefixed.unwrap_or((text, 1));
        match number.trim_end().parse::<f64>().map(|number| number * unit as f64) {
            Ok(bytes) if (0.0..=Self::LARGEST).contains(&bytes) => Ok(Self(bytes as u64)),
            _ => Err("expected a size from 0 to 1024T, such as 8, 64K, 1.5M or 8G".into()),
        }
    }
}

/// Exact, and readable by `from_str`.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let exact =
            PREFIXES.iter().find(|&&(_, unit)| self.0 >= unit && self.0.is_multiple_of(unit));
        match exact {
            Some((prefix, unit)) => f.pad(&format!("{}{prefix}", self.0 / unit)),
            None => f.pad(&format!("{}B", self.0)),
        }
    }
}

/// At least three digits, since a slow link may carry next to nothing.
pub fn rate(gb_s: f64) -> String {
    format!("{gb_s:.*}", (2.0 - gb_s.log10().floor()).clamp(0.0, 6.0) as usize)
}

/// Writes rising ranks as `rank 4` or `ranks 0-3, 7`, and stays short however many there are.
pub fn rank_list(ranks: impl IntoIterator<Item = u32>) -> String {
    const MOST_RANGES: usize = 12;
    let ranges = ranks.into_iter().map(|rank| (rank, rank));
    let ranges = ranges.coalesce(|a, b| if a.1 + 1 == b.0 { Ok((a.0, b.1)) } else { Err((a, b)) });
    let ranges = ranges.collect_vec();
    let count =
        |ranges: &[(u32, u32)]| ranges.iter().map(|(low, high)| high - low + 1).sum::<u32>();
    let (shown, rest) = ranges.split_at(ranges.len().min(MOST_RANGES));
    let spell = |&(low, high): &(u32, u32)| {
        if low == high { format!("{low}") } else { format!("{low}-{high}") }
    };
    let noun = if count(&ranges) == 1 { "rank" } else { "ranks" };
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", count(rest)) };
    format!("{noun} {}{more}", shown.iter().map(spell).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_scripts_write_them() {
        let sizes = [
            ("0", 0),
            ("8", 8),
            ("8B", 8),
            ("64k", 65536),
            ("32MB", 32 << 20),
            ("32 MiB", 32 << 20),
            ("8g", 8 << 30),
            ("1.5K", 1536),
            ("1e3", 1000),
        ];
        for (text, bytes) in sizes {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
            assert_eq!(Bytes(bytes).to_string().parse(), Ok(Bytes(bytes)));
        }
        for text in ["", "M", "-1", "8X", "8i", "1,5M", "nan", "inf", "8GG", "1e30"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn rank_lists_stay_short() {
        assert_eq!(rank_list([4]), "rank 4");
        assert_eq!(rank_list([0, 1, 2, 3, 7]), "ranks 0-3, 7");
        assert!(rank_list((0..1024).step_by(2)).ends_with("20, 22 and 500 more"));
    }
}
