/// An element type as users name it, in the order of `-d all`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DataType {
    Int8,
    Uint8,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Half,
    Float,
    Double,
    Bfloat16,
    F8e4m3,
    F8e5m2,
}

/// The two families of 8-bit floats. The device decides which one a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fp8 {
    Ocp,
    Fnuz,
}

/// The bit layout of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub datatype: DataType,
    /// Only read for the 8-bit floats.
    pub fp8: Fp8,
}

impl DataType {
    pub const ALL: [Self; 12] = [
        Self::Int8,
        Self::Uint8,
        Self::Int32,
        Self::Uint32,
        Self::Int64,
        Self::Uint64,
        Self::Half,
        Self::Float,
        Self::Double,
        Self::Bfloat16,
        Self::F8e4m3,
        Self::F8e5m2,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Int8 => "int8",
            Self::Uint8 => "uint8",
            Self::Int32 => "int32",
            Self::Uint32 => "uint32",
            Self::Int64 => "int64",
            Self::Uint64 => "uint64",
            Self::Half => "half",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bfloat16 => "bfloat16",
            Self::F8e4m3 => "f8e4m3",
            Self::F8e5m2 => "f8e5m2",
        }
    }

    /// Reads a name in either case, the spellings of the forks and of frameworks included.
    pub fn from_name(name: &str) -> Option<Self> {
        let others: [(&[&str], Self); 6] = [
            (&["fp8_e4m3", "fp8e4m3", "float8_e4m3", "float8_e4m3fn"], Self::F8e4m3),
            (&["fp8_e5m2", "fp8e5m2", "float8_e5m2"], Self::F8e5m2),
            (&["bf16"], Self::Bfloat16),
            (&["fp16", "f16", "float16"], Self::Half),
            (&["fp32", "f32", "float32"], Self::Float),
            (&["fp64", "f64", "float64"], Self::Double),
        ];
        let others =
            others.into_iter().flat_map(|(names, it)| names.iter().map(move |&name| (name, it)));
        (Self::ALL.into_iter().map(|own| (own.name(), own)))
            .chain(others)
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, datatype)| datatype)
    }

    pub const fn bytes(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 | Self::F8e4m3 | Self::F8e5m2 => 1,
            Self::Half | Self::Bfloat16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float => 4,
            Self::Int64 | Self::Uint64 | Self::Double => 8,
        }
    }

    pub(crate) const fn is_unsigned(self) -> bool {
        matches!(self, Self::Uint8 | Self::Uint32 | Self::Uint64)
    }

    pub const fn is_fp8(self) -> bool {
        matches!(self, Self::F8e4m3 | Self::F8e5m2)
    }

    pub const fn is_float(self) -> bool {
        self.is_fp8() || matches!(self, Self::Half | Self::Float | Self::Double | Self::Bfloat16)
    }
}

impl From<DataType> for Encoding {
    fn from(datatype: DataType) -> Self {
        Self { datatype, fp8: Fp8::Ocp }
    }
}
