//! Naming the pattern in wrong results. A pattern is named only if it gives every sampled
//! element exactly, and a rank only if no other would do as well.

use itertools::Itertools;
use verifiable::plain::Arithmetic;
use verifiable::{Pattern, Source};

use super::Scene;
use super::damage::{Damage, Element, bits, element_at};

/// Fewer wrong bytes than this can fit one of many explanations by chance.
const ENOUGH_BYTES: usize = 8;

pub fn name(scene: &Scene, damage: &Damage) -> String {
    let source = damage.span.content.source;
    let evidence = Evidence { scene, damage, pattern: scene.layout.pattern, source };
    let has_enough = damage.wrong_sample.len() * evidence.width() >= ENOUGH_BYTES;
    let substantial = || {
        (evidence.previous_check())
            .or_else(|| evidence.missing_contribution())
            .or_else(|| evidence.another_block())
            .or_else(|| evidence.moved_block())
            .or_else(|| evidence.own_input())
            .or_else(|| evidence.shifted())
    };
    let lone_flip = if damage.wrong == 1 { evidence.flipped_bit() } else { None };
    (evidence.never_written())
        .or(lone_flip)
        .or_else(|| has_enough.then(substantial).flatten())
        .or_else(|| evidence.flipped_bit())
        .unwrap_or_else(|| "no known pattern fits".into())
}

struct Evidence<'a> {
    scene: &'a Scene<'a>,
    damage: &'a Damage,
    pattern: Pattern,
    source: Source,
}

impl Evidence<'_> {
    fn width(&self) -> usize {
        self.pattern.encoding.datatype.bytes()
    }

    fn sample(&self) -> impl Iterator<Item = &Element> + Clone {
        self.damage.wrong_sample.iter().chain(&self.damage.right_sample)
    }

    fn matches(&self, element: &Element, predicted: u64) -> bool {
        self.pattern.accepts(self.source, predicted, element.found)
    }

    fn fits(&self, predict: impl Fn(u64) -> u64) -> bool {
        self.sample().all(|element| self.matches(element, predict(element.index)))
    }

    fn job_rank(&self, rank: u32) -> u32 {
        self.scene.ranks[rank as usize]
    }

    fn never_written(&self) -> Option<String> {
        let all_bits = u64::MAX >> (64 - 8 * self.width());
        let is_poison = |element: &Element| element.found ^ element.expected == all_bits;
        self.damage.wrong_sample.iter().all(is_poison).then(|| "never written".into())
    }

    fn own_input(&self) -> Option<String> {
        let input =
            |index| element_at(&self.pattern, Source::Input { rank: self.scene.own }, index);
        (self.source == Source::Reduced && self.fits(input))
            .then(|| "never written: it still holds the rank's own input".into())
    }

    fn flipped_bit(&self) -> Option<String> {
        let differences =
            self.damage.wrong_sample.iter().map(|element| element.found ^ element.expected);
        differences.clone().all(u64::is_power_of_two).then(|| {
            match differences.map(u64::ilog2).all_equal_value() {
                Ok(bit) => format!("a flipped bit (bit {bit})"),
                Err(_) => "a flipped bit in each wrong element".into(),
            }
        })
    }

    fn previous_check(&self) -> Option<String> {
        let previous = Pattern { seed: self.pattern.seed.wrapping_sub(1), ..self.pattern };
        self.fits(|index| element_at(&previous, self.source, index))
            .then(|| "the previous check's data".into())
    }

    fn shifted(&self) -> Option<String> {
        let fits = |by| {
            self.sample().all(|element| {
                element.index.checked_add_signed(by).is_none_or(|index| {
                    self.matches(element, element_at(&self.pattern, self.source, index))
                })
            })
        };
        (fits(1) || fits(-1)).then(|| "the right data, shifted by one element".into())
    }

    fn missing_contribution(&self) -> Option<String> {
        let missing = match self.source {
            Source::Payload { rank } => self.fits(|_| 0).then_some(rank)?,
            _ => self.ranks_whose_absence_fits().into_iter().exactly_one().ok()?,
        };
        Some(format!("the contribution of rank {} is missing", self.job_rank(missing)))
    }

    /// Reduces the sampled elements without each rank in turn, from running totals in both directions.
    fn ranks_whose_absence_fits(&self) -> Vec<u32> {
        let Pattern { encoding, op, ranks, .. } = self.pattern;
        let (arithmetic, width) = (Arithmetic { encoding, op, ranks }, self.width());
        let packed = |value: &dyn Fn(u64) -> u64| {
            self.sample()
                .flat_map(|element| value(element.index).to_le_bytes().into_iter().take(width))
                .collect_vec()
        };
        let input = |rank| {
            let mut input =
                packed(&|index| element_at(&self.pattern, Source::Input { rank }, index));
            arithmetic.scale(rank, &mut input);
            input
        };
        let inputs = (0..ranks).map(input).collect_vec();
        let nothing = packed(&|_| arithmetic.identity());
        let running_total = |total: &mut Vec<u8>, input: &Vec<u8>| {
            let before = total.clone();
            arithmetic.combine(total, input);
            Some(before)
        };
        let later = inputs.iter().rev().scan(nothing.clone(), running_total).collect_vec();
        let earlier = inputs.iter().scan(nothing, running_total);
        let fits = |(mut total, later): (Vec<u8>, &Vec<u8>)| {
            arithmetic.combine(&mut total, later);
            arithmetic.finish(&mut total);
            self.sample()
                .zip(total.chunks(width))
                .all(|(element, predicted)| self.matches(element, bits(predicted)))
        };
        earlier.zip(later.iter().rev()).positions(fits).map(|rank| rank as u32).collect()
    }

    fn another_block(&self) -> Option<String> {
        let sent_by = |&rank: &u32| {
            self.source != Source::Reduced
                && self.fits(|index| element_at(&self.pattern, Source::Payload { rank }, index))
        };
        let sender = (0..self.pattern.ranks).filter(sent_by).exactly_one().ok()?;
        Some(format!("another rank's block: the one from rank {}", self.job_rank(sender)))
    }

    /// The right source, read from the start of another of its blocks.
    fn moved_block(&self) -> Option<String> {
        let (span, block) = (self.damage.span, self.scene.layout.block);
        // A result of many blocks is all this rank's, so no other rank is concerned.
        let is_whole = span.bytes > block;
        let origin = if is_whole { span.content.first } else { 0 };
        let block = (block / self.width()) as u64;
        let spoiled = (self.damage.wrong_sample[0].index - origin).checked_div(block)?;
        let is_within = |element: &&Element| (element.index - origin) / block == spoiled;
        if self.damage.wrong_sample.iter().filter(is_within).count() * self.width() < ENOUGH_BYTES {
            return None;
        }
        let fits = |&other: &u32| {
            self.sample().filter(is_within).all(|element| {
                let moved = element.index - spoiled * block + u64::from(other) * block;
                self.matches(element, element_at(&self.pattern, self.source, moved))
            })
        };
        let other = (0..self.pattern.ranks).filter(fits).exactly_one().ok()?;
        Some(if is_whole {
            format!(
                "blocks out of order: block {other} of the result stands where block {spoiled} belongs"
            )
        } else {
            format!("another rank's block: the one meant for rank {}", self.job_rank(other))
        })
    }
}
