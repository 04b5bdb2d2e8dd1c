//! A simulated job: every rank's input, and their reduction in plain arithmetic.

use half::{bf16, f16};
use verifiable::plain::Arithmetic;
use verifiable::{Content, DataType, Encoding, Float8, Fp8, Op, Pattern, Source, cpu};

pub fn encodings() -> impl Iterator<Item = Encoding> {
    let fnuz =
        [DataType::F8e4m3, DataType::F8e5m2].map(|datatype| Encoding { datatype, fp8: Fp8::Fnuz });
    DataType::ALL.into_iter().map(Encoding::from).chain(fnuz)
}

/// A job for each of the 14 encodings and 6 ops, at a random seed and a random 64-bit index.
pub fn jobs(ranks: u32, elements: usize) -> impl Iterator<Item = Job> {
    let mut random = fastrand::Rng::with_seed(ranks.into());
    let pairs = encodings().flat_map(|encoding| Op::ALL.map(|op| (encoding, op)));
    pairs.map(move |(encoding, op)| Job {
        pattern: Pattern { encoding, op, ranks, seed: random.u64(..1000) },
        first: 16 * (random.u64(..1 << 40) >> random.u32(..48)),
        elements,
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub pattern: Pattern,
    pub first: u64,
    pub elements: usize,
}

impl Job {
    pub fn width(&self) -> usize {
        self.pattern.encoding.datatype.bytes()
    }

    pub fn is_float(&self) -> bool {
        self.pattern.encoding.datatype.is_float()
    }

    pub fn arithmetic(&self) -> Arithmetic {
        let Pattern { encoding, op, ranks, .. } = self.pattern;
        Arithmetic { encoding, op, ranks }
    }

    pub fn content(&self, source: Source) -> Content {
        Content { source, first: self.first, inverted: false }
    }

    pub fn filled(&self, content: Content) -> Vec<u8> {
        let mut data = vec![0; self.elements * self.width()];
        cpu::fill(&self.pattern, &content, &mut data);
        data
    }

    pub fn data(&self, source: Source) -> Vec<u8> {
        self.filled(self.content(source))
    }

    pub fn wrong(&self, source: Source, found: &[u8]) -> u64 {
        cpu::count_wrong(&self.pattern, &self.content(source), found)
    }

    /// A rank's input after its own scaling.
    pub fn contribution(&self, rank: u32) -> Vec<u8> {
        let mut data = self.data(Source::Input { rank });
        self.arithmetic().scale(rank, &mut data);
        data
    }

    pub fn combined(&self, mut left: Vec<u8>, right: &[u8]) -> Vec<u8> {
        self.arithmetic().combine(&mut left, right);
        left
    }

    pub fn finished(&self, mut total: Vec<u8>) -> Vec<u8> {
        self.arithmetic().finish(&mut total);
        total
    }

    pub fn repeated(&self, bits: u64) -> Vec<u8> {
        bits.to_le_bytes()[..self.width()].repeat(self.elements)
    }

    pub fn bits(&self, data: &[u8]) -> Vec<u64> {
        let element =
            |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        data.chunks(self.width()).map(element).collect()
    }

    /// The values of floating elements.
    pub fn values(&self, data: &[u8]) -> Vec<f64> {
        let Encoding { datatype, fp8 } = self.pattern.encoding;
        let value = |bits: u64| match (datatype, fp8) {
            (DataType::Double, _) => f64::from_bits(bits),
            (DataType::Float, _) => f32::from_bits(bits as u32).into(),
            (DataType::Half, _) => f16::from_bits(bits as u16).into(),
            (DataType::Bfloat16, _) => bf16::from_bits(bits as u16).into(),
            (DataType::F8e4m3, Fp8::Ocp) => Float8::<3, false>(bits as u8).to_f32().into(),
            (DataType::F8e4m3, Fp8::Fnuz) => Float8::<3, true>(bits as u8).to_f32().into(),
            (DataType::F8e5m2, Fp8::Ocp) => Float8::<2, false>(bits as u8).to_f32().into(),
            (DataType::F8e5m2, Fp8::Fnuz) => Float8::<2, true>(bits as u8).to_f32().into(),
            _ => unreachable!("{datatype:?} is an integer"),
        };
        self.bits(data).into_iter().map(value).collect()
    }

    /// The floating elements nearest to `values`.
    pub fn encoded(&self, values: &[f64]) -> Vec<u8> {
        let Encoding { datatype, fp8 } = self.pattern.encoding;
        let bits = |value: f64, single: f32| match (datatype, fp8) {
            (DataType::Double, _) => value.to_bits(),
            (DataType::Float, _) => single.to_bits().into(),
            (DataType::Half, _) => f16::from_f32(single).to_bits().into(),
            (DataType::Bfloat16, _) => bf16::from_f32(single).to_bits().into(),
            (DataType::F8e4m3, Fp8::Ocp) => Float8::<3, false>::from_f32(single).0.into(),
            (DataType::F8e4m3, Fp8::Fnuz) => Float8::<3, true>::from_f32(single).0.into(),
            (DataType::F8e5m2, Fp8::Ocp) => Float8::<2, false>::from_f32(single).0.into(),
            (DataType::F8e5m2, Fp8::Fnuz) => Float8::<2, true>::from_f32(single).0.into(),
            _ => unreachable!("{datatype:?} is an integer"),
        };
        let bytes =
            |&value: &f64| bits(value, value as f32).to_le_bytes().into_iter().take(self.width());
        values.iter().flat_map(bytes).collect()
    }

    /// Holds floating elements to be positive zero or normal.
    pub fn assert_ordinary(&self, data: &[u8]) {
        let mantissa_bits = match self.pattern.encoding.datatype {
            DataType::Double => 52,
            DataType::Float => 23,
            DataType::Half => 10,
            DataType::Bfloat16 => 7,
            DataType::F8e4m3 => 3,
            _ => 2,
        };
        let sign = 1 << (8 * self.width() - 1);
        for (bits, value) in self.bits(data).into_iter().zip(self.values(data)) {
            let normal = value.is_finite() && (bits & !sign) >> mantissa_bits != 0;
            assert!(bits == 0 || normal, "{value} in {self:?}");
        }
    }
}
