//! The flags that rccl-tests adds. Their letters mean other things in nccl-tests, so they have none.

use backend::MemoryType;
use clap::{ArgAction, Args};

use super::values::{count, one_of, switch};

const MEMORY_TYPES: &[(&str, MemoryType, &str)] = &[
    ("coarse", MemoryType::Coarse, "Ordinary device memory"),
    ("fine", MemoryType::Fine, "Fine-grained device memory"),
    ("host", MemoryType::Host, "Pinned host memory"),
    ("managed", MemoryType::Managed, "Memory that moves between host and device"),
];

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "From rccl-tests")]
pub struct RcclFlags {
    /// Where the buffers lie; needs --backend rccl
    #[arg(long = "memory_type", ignore_case = true, value_name = "KIND", default_value = MEMORY_TYPES[0].0, value_parser = one_of(MEMORY_TYPES))]
    pub memory_type: MemoryType,
    /// The compute units that the streams may use, 32 to a hexadecimal word; needs --backend rccl
    #[arg(long = "cumask", value_name = "WORD,...", value_delimiter = ',', action = ArgAction::Set, value_parser = word)]
    pub compute_units: Vec<u32>,
    /// Microseconds to rest between a size's out-of-place and in-place measurements
    #[arg(long = "delay_inout_place", value_name = "N", default_value = "0", value_parser = count(0..=60_000_000))]
    pub rest_micros: u32,
    /// Measure only out of place (1) or only in place (0) [default: both]
    #[arg(long = "out_of_place", value_name = "0|1", value_parser = switch)]
    pub out_of_place: Option<bool>,
    #[command(flatten)]
    refused: Refused,
}

/// Each takes only the value that asks for nothing, if it has one.
#[derive(Args, Clone, Debug, Default)]
struct Refused {
    #[arg(long = "cache_flush", hide = true, value_parser = only("0", "flushing the instruction cache takes a kernel, and busbw has none for AMD GPUs; drop it"))]
    cache_flush: Option<()>,
    #[arg(long = "rotating_tensor", hide = true, value_parser = only("0", "operations always move through buffers of -e bytes; drop it, and raise -e beyond the cache"))]
    rotating_tensor: Option<()>,
    #[arg(long = "output_algo_proto_channels", hide = true, value_parser = only("0", "the table has no such columns; drop it, and set NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=TUNING"))]
    algorithm_columns: Option<()>,
    #[arg(long = "rccl_output_file", hide = true, value_parser = only("", OWN_FILES))]
    rccl_file: Option<()>,
    #[arg(long = "rccl_output_format", hide = true, value_parser = only("", OWN_FILES))]
    rccl_format: Option<()>,
}

const OWN_FILES: &str = "busbw does not write rccl-tests' files; use --csv FILE or -J FILE.json";

fn only(
    harmless: &'static str,
    why: &'static str,
) -> impl Fn(&str) -> Result<(), &'static str> + Clone {
    move |text| if text == harmless { Ok(()) } else { Err(why) }
}

fn word(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text.trim().to_ascii_lowercase().trim_start_matches("0x"), 16)
        .map_err(|_| "expected up to eight hexadecimal digits, such as ffff")
}
