use crate::{DataType, Encoding, Fp8};

/// The fields of a floating type. Exponents are biased throughout.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub mantissa_bits: u32,
    pub bias: u32,
    /// The largest exponent that is finite with every mantissa.
    pub max_exponent: u32,
}

/// A run of exponents to draw from.
#[derive(Clone, Copy)]
pub(crate) struct Exponents {
    pub lowest: u32,
    /// A power of two.
    pub count: u32,
}

impl Format {
    /// `None` for integers.
    pub fn of(encoding: Encoding) -> Option<Self> {
        let (mantissa_bits, bias, max_exponent) = match (encoding.datatype, encoding.fp8) {
            (DataType::Double, _) => (52, 1023, 2046),
            (DataType::Float, _) => (23, 127, 254),
            (DataType::Half, _) => (10, 15, 30),
            (DataType::Bfloat16, _) => (7, 127, 254),
            (DataType::F8e4m3, Fp8::Ocp) => (3, 7, 14),
            (DataType::F8e4m3, Fp8::Fnuz) => (3, 8, 15),
            (DataType::F8e5m2, Fp8::Ocp) => (2, 15, 30),
            (DataType::F8e5m2, Fp8::Fnuz) => (2, 16, 31),
            _ => return None,
        };
        Some(Self { mantissa_bits, bias, max_exponent })
    }

    /// The bits of a number with this exponent and no mantissa.
    pub fn power(self, exponent: u32) -> u64 {
        u64::from(exponent) << self.mantissa_bits
    }

    /// Up to 16 exponents within the bounds, as near to 1.0 as they allow.
    pub fn exponents(self, lowest: u32, highest: u32) -> Option<Exponents> {
        let count = 1 << (highest.checked_sub(lowest)? + 1).ilog2().min(4);
        let centred = self.bias + 1 - count / 2;
        Some(Exponents { lowest: centred.clamp(lowest, highest + 1 - count), count })
    }

    /// The exponents of results that need no more room than the type's own.
    pub fn ordinary_exponents(self) -> Exponents {
        self.exponents(2, self.max_exponent - 1).expect("every format has several exponents")
    }

    /// The bits that vary among the magnitudes with these exponents.
    pub fn magnitudes(self, exponents: Exponents) -> u64 {
        self.power(exponents.count) - 1
    }
}
