//! The C interface of AMD's HIP runtime, found at run time. It holds from ROCm 5.2 on.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use libloading::Library;

use super::Handle;

pub type Code = c_int;
const OUT_OF_MEMORY: Code = 2;
pub const NO_DEVICE: Code = 100;
pub const NOT_READY: Code = 600;

pub const HOST_TO_DEVICE: c_int = 1;
pub const DEVICE_TO_HOST: c_int = 2;
pub const DEVICE_TO_DEVICE: c_int = 3;
/// The direction follows from the addresses.
pub const BY_ADDRESS: c_int = 4;
pub const NON_BLOCKING: c_uint = 1;
pub const THREAD_LOCAL_CAPTURE: c_int = 1;
pub const FINE_GRAINED: c_uint = 1;
pub const ATTACH_GLOBAL: c_uint = 1;

/// Room for any `hipDeviceProp_t`.
#[repr(C, align(8))]
struct Properties([u8; 4096]);

type GetProperties = unsafe extern "C" fn(*mut Properties, c_int) -> Code;

/// ROCm 6 changed the struct, and named the call anew. With each, where `gcnArchName` lies.
const PROPERTY_CALLS: [(&str, usize); 2] =
    [("hipGetDevicePropertiesR0600", 1160), ("hipGetDeviceProperties", 396)];

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Runtime {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            properties: (GetProperties, usize),
        }

        impl Runtime {
            fn within(library: &'static Library) -> Result<Self> {
                Ok(Self {
                    $($name: symbol(library, stringify!($name))?,)*
                    properties: (PROPERTY_CALLS.iter())
                        .find_map(|&(name, offset)| Some((symbol(library, name).ok()?, offset)))
                        .context("the HIP runtime cannot describe its devices; reinstall ROCm")?,
                })
            }
        }
    };
}

// Addresses are `u64`, which 64-bit platforms pass as they do pointers.
functions! {
    hipGetErrorName(Code) -> *const c_char;
    hipRuntimeGetVersion(*mut c_int) -> Code;
    hipGetDeviceCount(*mut c_int) -> Code;
    hipDeviceGetName(*mut c_char, c_int, c_int) -> Code;
    hipDeviceGetPCIBusId(*mut c_char, c_int, c_int) -> Code;
    hipDeviceGetUuid(*mut [u8; 16], c_int) -> Code;
    hipDeviceTotalMem(*mut usize, c_int) -> Code;
    hipDeviceCanAccessPeer(*mut c_int, c_int, c_int) -> Code;
    hipSetDevice(c_int) -> Code;
    hipMemGetInfo(*mut usize, *mut usize) -> Code;
    hipMalloc(*mut u64, usize) -> Code;
    hipExtMallocWithFlags(*mut u64, usize, c_uint) -> Code;
    hipHostMalloc(*mut u64, usize, c_uint) -> Code;
    hipMallocManaged(*mut u64, usize, c_uint) -> Code;
    hipFree(u64) -> Code;
    hipHostFree(u64) -> Code;
    hipMemcpyAsync(u64, u64, usize, c_int, Handle) -> Code;
    hipStreamCreateWithFlags(*mut Handle, c_uint) -> Code;
    hipExtStreamCreateWithCUMask(*mut Handle, u32, *const u32) -> Code;
    hipStreamDestroy(Handle) -> Code;
    hipStreamQuery(Handle) -> Code;
    hipStreamSynchronize(Handle) -> Code;
    hipEventCreate(*mut Handle) -> Code;
    hipEventRecord(Handle, Handle) -> Code;
    hipEventElapsedTime(*mut f32, Handle, Handle) -> Code;
    hipStreamBeginCapture(Handle, c_int) -> Code;
    hipStreamEndCapture(Handle, *mut Handle) -> Code;
    hipGraphInstantiate(*mut Handle, Handle, *mut Handle, *mut c_char, usize) -> Code;
    hipGraphDestroy(Handle) -> Code;
    hipGraphLaunch(Handle, Handle) -> Code;
    hipGraphExecDestroy(Handle) -> Code;
}

fn symbol<F: Copy>(library: &'static Library, name: &str) -> Result<F> {
    // SAFETY: each signature above is that of HIP's header, and the library is never unloaded.
    let symbol = unsafe { library.get::<F>(name) }.map(|symbol| *symbol);
    symbol.map_err(|_| anyhow!("the HIP runtime lacks {name}; update ROCm"))
}

/// Calls the runtime and names the call if it fails. With `out =>`, gives what the call writes there.
macro_rules! hip {
    ($runtime:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: handles are the runtime's own, and pointers are valid for what the call does.
        let code = unsafe { ($runtime.$function)($($argument),*) };
        $runtime.check(code, stringify!($function))
    }};
    ($runtime:expr, $out:ident => $($call:tt)+) => {{
        // SAFETY: every output of the runtime is a number, a pointer or an array of bytes.
        let mut value = unsafe { std::mem::zeroed() };
        let $out = &raw mut value;
        hip!($runtime, $($call)+).map(|()| value)
    }};
}
pub(super) use hip;

impl Runtime {
    /// A lookup in a library reaches those that it links, so RCCL gives the very runtime that it uses.
    pub fn load(rccl: Option<&Path>) -> Result<Self> {
        const NAMES: [&str; 4] =
            ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];
        let installed = super::rocm_folder().join("lib").join(NAMES[0]);
        let mut files = rccl.into_iter().chain(NAMES.map(Path::new)).chain([&*installed]);
        // SAFETY: loading AMD's libraries has no conditions.
        let library = files.find_map(|file| unsafe { Library::new(file) }.ok()).with_context(|| {
            format!(
                "no HIP runtime: {} is neither in the loader's path nor at {}. Install ROCm, or set ROCM_PATH",
                NAMES[0],
                installed.display()
            )
        })?;
        Self::within(Box::leak(Box::new(library)))
    }

    pub fn check(&self, code: Code, call: &str) -> Result<()> {
        let remedy = match code {
            0 => return Ok(()),
            OUT_OF_MEMORY => "; lower -e, or stop what else uses the GPU (see rocm-smi)",
            NO_DEVICE => {
                "; check rocm-smi and HIP_VISIBLE_DEVICES, that you are in the groups video and render, \
                 and that a container was given /dev/kfd and /dev/dri"
            }
            _ => "",
        };
        // SAFETY: the runtime has a static name for every code.
        let name = unsafe { CStr::from_ptr((self.hipGetErrorName)(code)) };
        Err(anyhow!("{call} failed with {}{remedy}", name.to_string_lossy()))
    }

    /// Such as `gfx942`.
    pub fn architecture(&self, device: c_int) -> Result<String> {
        let ((get, offset), mut properties) = (self.properties, Properties([0; _]));
        // SAFETY: the struct fits.
        self.check(unsafe { get(&mut properties, device) }, "hipGetDeviceProperties")?;
        let name = CStr::from_bytes_until_nul(&properties.0[offset..])?.to_string_lossy();
        Ok(name.split(':').next().unwrap_or_default().into())
    }
}
