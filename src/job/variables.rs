//! The `NCCL_TESTS_*` variables.

use std::path::PathBuf;

use anyhow::Result;
use collectives::{Matrix, Traffic};
use records::failure::usage;
use records::formats::read_text;

use super::split::Split;

#[derive(Clone, Debug)]
pub struct Variables {
    pub first_device: Option<u32>,
    /// The run fails when its average is under 90% of this.
    pub min_busbw: Option<f64>,
    pub split: Split,
    pub traffic: Traffic,
    pub matrix_file: Option<PathBuf>,
    pub matrix_scale: f64,
    pub traffic_summary: bool,
}

impl Variables {
    pub fn is_split(&self) -> bool {
        self.split != Split::NONE
    }

    pub fn read(runs_alltoallv: bool) -> Result<Self> {
        let amount =
            |text: &str| text.parse().ok().filter(|value: &f64| (0.0..f64::MAX).contains(value));
        let device = |text: &str| if text == "-1" { Some(None) } else { integer(text).map(Some) };
        let mask = read("SPLIT_MASK", "a hexadecimal mask, such as 0x7", Split::parse_mask)?;
        let split =
            read("SPLIT", "AND, OR, MOD or DIV and a number, such as `MOD 8`", Split::parse)?;
        let fraction = |text: &str| amount(text).filter(|&value| value <= 1.0);
        let spread = read("ALLTOALLV_SPREAD", "a number from 0 to 1", fraction)?;
        let matrix_scale =
            read("ALLTOALLV_MATRIX_SCALE", "a number from 0 up", amount)?.unwrap_or(1.0);
        let matrix_file =
            read("ALLTOALLV_MATRIX_FILE", "a path", |path| Some(PathBuf::from(path)))?;
        let matrix_file = matrix_file.filter(|_| runs_alltoallv);
        let traffic = match &matrix_file {
            None => spread.map_or_else(Traffic::default, Traffic::Spread),
            Some(path) => {
                let text = read_text(path).map_err(|error| format!("{error:#}"));
                let matrix = text.and_then(|text| Matrix::parse(&text, matrix_scale));
                let blame =
                    |why| format!("NCCL_TESTS_ALLTOALLV_MATRIX_FILE={}: {why}", path.display());
                Traffic::Matrix(matrix.map_err(|why| usage(blame(why)))?)
            }
        };
        Ok(Self {
            first_device: read("DEVICE", "a device number", device)?.flatten(),
            min_busbw: read("MIN_BW", "a number of GB/s", amount)?,
            split: mask.or(split).unwrap_or(Split::NONE),
            traffic,
            matrix_file,
            matrix_scale,
            traffic_summary: read("ALLTOALLV_PRINT_SUMMARY", "0 or 1", integer)?
                .is_some_and(|value| value > 0),
        })
    }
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

/// An empty variable counts as unset, as in `NCCL_TESTS_SPLIT="$MAYBE"`.
fn read<T>(suffix: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let name = format!("NCCL_TESTS_{suffix}");
    let value = std::env::var_os(&name).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(text)
            .map(Some)
            .ok_or_else(|| usage(format!("{name} is `{text}`; expected {expected}"))),
    }
}
