//! Splitting the processes into groups that run side by side.

use super::variables::integer;

/// Applied to a process's rank; equal results form a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    And(u32),
    Or(u32),
    Mod(u32),
    Div(u32),
}

impl Split {
    pub const NONE: Self = Self::And(0);

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_uppercase();
        let operand = |word, sign| integer(text.strip_prefix(word).or(text.strip_prefix(sign))?);
        let divisor = |word, sign| operand(word, sign).filter(|&divisor| divisor > 0);
        (operand("AND", '&').map(Self::And))
            .or(operand("OR", '|').map(Self::Or))
            .or(divisor("MOD", '%').map(Self::Mod))
            .or(divisor("DIV", '/').map(Self::Div))
    }

    pub fn parse_mask(text: &str) -> Option<Self> {
        let digits = text.trim().to_ascii_lowercase();
        u32::from_str_radix(digits.strip_prefix("0x").unwrap_or(&digits), 16).ok().map(Self::And)
    }

    pub fn group_of(self, process: u32) -> u32 {
        match self {
            Self::And(mask) => process & mask,
            Self::Or(mask) => process | mask,
            Self::Mod(divisor) => process % divisor,
            Self::Div(divisor) => process / divisor,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_its_groups() {
        for (text, group_of_13) in [
            ("AND 0x7", 5),
            ("&0b11", 1),
            ("or 7", 15),
            ("| 2", 15),
            ("MOD 8", 5),
            ("%4", 1),
            ("div8", 1),
            ("/ 2", 6),
        ] {
            assert_eq!(Split::parse(text).unwrap().group_of(13), group_of_13, "{text}");
        }
        assert_eq!(Split::parse_mask("10"), Some(Split::And(16)));
        assert_eq!(Split::parse_mask("0x7"), Some(Split::And(7)));
        for text in ["XOR 1", "MOD 0", "DIV", "8", "AND x"] {
            assert_eq!(Split::parse(text), None, "{text}");
        }
    }
}
