//! What only AMD's HIP runtime has. It holds from ROCm 5.2 on.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use system::dynamic::{Library, text};

use super::api::{self, Code, Free, RawStream, Stream};
use crate::handle::Slot;

/// Room for any `hipDeviceProp_t`.
#[repr(C, align(8))]
pub struct Properties([u8; 4096]);

type AllocateWithFlags = extern "C" fn(&mut u64, usize, c_uint) -> Code;
type GetProperties = extern "C" fn(&mut Properties, c_int) -> Code;

system::functions! {
    pub struct Functions {
        error_name = "hipGetErrorName": extern "C" fn(Code) -> *const c_char;
        set_device = "hipSetDevice": extern "C" fn(c_int) -> Code;
        properties = "hipGetDevicePropertiesR0600" | "hipGetDeviceProperties": GetProperties;
        allocate_fine = "hipExtMallocWithFlags": AllocateWithFlags;
        allocate_managed = "hipMallocManaged": AllocateWithFlags;
        allocate_pinned = "hipHostMalloc": AllocateWithFlags;
        free_pinned = "hipHostFree": Free;
        copy = "hipMemcpyAsync": unsafe extern "C" fn(u64, u64, usize, c_int, RawStream) -> Code;
        create_masked_stream = "hipExtStreamCreateWithCUMask": unsafe extern "C" fn(&mut Slot<Stream>, u32, *const u32) -> Code;
    }
}

pub struct Hip {
    pub functions: Functions,
    /// Where `gcnArchName` lies in the properties. ROCm 6 changed the struct, and renamed the call.
    architecture_offset: usize,
    rccl_version: i32,
}

pub fn rocm_folder() -> PathBuf {
    let named = std::env::var_os("ROCM_PATH").filter(|path| !path.is_empty());
    named.unwrap_or("/opt/rocm".into()).into()
}

impl Hip {
    /// A lookup in a library reaches those that it links, so RCCL gives the very runtime that it uses.
    pub fn open(rccl: Option<(Library, i32)>) -> Result<(Library, Self)> {
        let (library, rccl_version) = rccl.map_or_else(|| Self::search().map(|it| (it, 0)), Ok)?;
        // SAFETY: the types above are those of HIP's header.
        let functions = unsafe { Functions::load(|names| library.first_symbol(names)) };
        let functions = functions.map_err(api::too_old)?;
        let is_rocm_6 = library.symbol("hipGetDevicePropertiesR0600").is_some();
        let architecture_offset = if is_rocm_6 { 1160 } else { 396 };
        Ok((library, Self { functions, architecture_offset, rccl_version }))
    }

    fn search() -> Result<Library> {
        const NAMES: [&str; 4] =
            ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];
        let installed = rocm_folder().join("lib").join(NAMES[0]);
        let mut files = NAMES.map(Path::new).into_iter().chain([&*installed]);
        files.find_map(|file| Library::open(file, libc::RTLD_LOCAL).ok()).with_context(|| {
            format!(
                "no HIP runtime: {} is neither in the loader's path nor at {}. Install ROCm, or set ROCM_PATH",
                NAMES[0],
                installed.display()
            )
        })
    }

    pub fn check(&self, code: Code, action: &str) -> Result<()> {
        let remedy = match code {
            0 => return Ok(()),
            api::OUT_OF_MEMORY => "; lower -e, or stop what else uses the GPU (see rocm-smi)",
            api::NO_DEVICE => {
                "; check rocm-smi and HIP_VISIBLE_DEVICES, that you are in the groups video and render, \
                 and that a container was given /dev/kfd and /dev/dri"
            }
            _ => "",
        };
        // SAFETY: the runtime has a static name for every code.
        let name = unsafe { text((self.functions.error_name)(code)) };
        Err(anyhow!("{action} failed with HIP error {code} {name}{remedy}"))
    }

    pub fn architecture(&self, device: c_int) -> Result<String> {
        let mut properties = Properties([0; _]);
        self.check((self.functions.properties)(&mut properties, device), "describing a device")?;
        let name = CStr::from_bytes_until_nul(&properties.0[self.architecture_offset..])?;
        Ok(name.to_string_lossy().split(':').next().unwrap_or_default().into())
    }

    /// Up to 2.22, RCCL has only FNUZ. Later it takes the GPU's own family, and on GPUs that have
    /// none it emulates whichever its build chose, which cannot be asked.
    pub fn fp8_is_fnuz(&self, device: c_int) -> Result<Option<bool>> {
        let architecture = self.architecture(device)?;
        if self.rccl_version < 22_300 || architecture.starts_with("gfx94") {
            return Ok(Some(true));
        }
        let has_ocp = architecture.starts_with("gfx95") || architecture.starts_with("gfx12");
        Ok(has_ocp.then_some(false))
    }
}
