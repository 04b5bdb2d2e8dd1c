//! What only NVIDIA's driver has: contexts, our kernels, and its errors.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};

use anyhow::{Result, anyhow, ensure};
use system::dynamic::{Library, text};

use super::api::{self, Code, Free, RawStream};
use crate::handle::{Raw, Slot};

pub enum Context {}
pub enum Module {}
pub enum Kernel {}

pub type Copy = unsafe extern "C" fn(u64, u64, usize, RawStream) -> Code;

system::functions! {
    pub struct Cuda {
        error_name = "cuGetErrorName": extern "C" fn(Code, &mut *const c_char) -> Code;
        init = "cuInit": extern "C" fn(c_uint) -> Code;
        get_attribute = "cuDeviceGetAttribute": extern "C" fn(&mut c_int, c_int, c_int) -> Code;
        retain_context = "cuDevicePrimaryCtxRetain": extern "C" fn(&mut Slot<Context>, c_int) -> Code;
        set_context = "cuCtxSetCurrent": extern "C" fn(Raw<Context>) -> Code;
        allocate_pinned = "cuMemHostAlloc": extern "C" fn(&mut u64, usize, c_uint) -> Code;
        free_pinned = "cuMemFreeHost": Free;
        copy_on_device = "cuMemcpyDtoDAsync_v2": Copy;
        copy_to_device = "cuMemcpyHtoDAsync_v2": Copy;
        copy_to_host = "cuMemcpyDtoHAsync_v2": Copy;
        set_bytes = "cuMemsetD8Async": unsafe extern "C" fn(u64, u8, usize, RawStream) -> Code;
        load_module = "cuModuleLoadData": unsafe extern "C" fn(&mut Slot<Module>, *const c_char) -> Code;
        get_kernel = "cuModuleGetFunction": unsafe extern "C" fn(&mut Slot<Kernel>, Raw<Module>, *const c_char) -> Code;
        launch_kernel = "cuLaunchKernel": unsafe extern "C" fn(
            Raw<Kernel>, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, RawStream, *mut *mut c_void, usize
        ) -> Code;
    }
}

fn remedy(code: Code) -> &'static str {
    match code {
        api::OUT_OF_MEMORY => "lower -e, or stop what else uses the GPU (see nvidia-smi)",
        34 => "take the CUDA toolkit's `stubs` folder out of LD_LIBRARY_PATH",
        46 => {
            "another process holds the GPU in exclusive mode, or it needs a reset; see nvidia-smi"
        }
        api::NO_DEVICE => {
            "check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container was given its GPUs"
        }
        214 => {
            "the GPU's memory has an uncorrectable ECC error; see `nvidia-smi -q -d ECC,ROW_REMAPPER`, then reset the GPU, and replace it if this recurs"
        }
        220 => {
            "an NVLink had an uncorrectable error; see `nvidia-smi nvlink -e` and the kernel log's Xid lines, and take the node out of service"
        }
        222 => "the driver is too old, so update it",
        226 => {
            "an access to a peer's memory over NVLink failed, or the hardware did; see `nvidia-smi nvlink -e` and the Xid lines in every node's kernel log"
        }
        802 => {
            "the NVSwitch fabric is not ready; start nvidia-fabricmanager, in the same version as the driver, and see `nvidia-smi -q` under Fabric"
        }
        803 => "libcuda and the kernel module differ, so reboot or reinstall the driver",
        _ => "look for Xid lines in the kernel log",
    }
}

impl Cuda {
    pub fn open() -> Result<(Library, Self)> {
        ensure!(
            cfg!(target_os = "linux"),
            "the nccl backend needs Linux, where NVIDIA's driver and NCCL run"
        );
        // Plain `libcuda.so` may be a toolkit's stub, which is only for linking.
        let library = Library::open("libcuda.so.1", libc::RTLD_LOCAL).map_err(|_| {
            anyhow!("no NVIDIA driver: libcuda.so.1 is not in the loader's path. Install the driver, or give the container its GPUs")
        })?;
        // SAFETY: the types above are those of the driver's header.
        let cuda =
            unsafe { Self::load(|names| library.first_symbol(names)) }.map_err(api::too_old)?;
        Ok((library, cuda))
    }

    pub fn check(&self, code: Code, action: &str) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name = std::ptr::null();
        (self.error_name)(code, &mut name);
        // SAFETY: the driver gives a static name, or null for a code that it does not know.
        let error = format!("CUDA error {code} {}", unsafe { text(name) });
        Err(anyhow!("{action} failed with {}; {}", error.trim_end(), remedy(code)))
    }

    fn attribute(&self, attribute: c_int, device: c_int) -> Result<c_int> {
        let mut value = 0;
        let code = (self.get_attribute)(&mut value, attribute, device);
        self.check(code, "describing a device").map(|()| value)
    }

    pub fn multiprocessors(&self, device: c_int) -> Result<u32> {
        const MULTIPROCESSOR_COUNT: c_int = 16;
        Ok(self.attribute(MULTIPROCESSOR_COUNT, device)? as u32)
    }

    pub fn compute_capability(&self, device: c_int) -> Result<(c_int, c_int)> {
        const MAJOR: c_int = 75;
        const MINOR: c_int = 76;
        Ok((self.attribute(MAJOR, device)?, self.attribute(MINOR, device)?))
    }

    /// Compiles a module for the current context, where it stays.
    pub fn kernels(&self, ptx: &str, entries: &[&CStr]) -> Result<Vec<Slot<Kernel>>> {
        let (ptx, mut module) = (CString::new(ptx)?, Slot::null());
        // SAFETY: the text is a C string.
        self.check(unsafe { (self.load_module)(&mut module, ptx.as_ptr()) }, "loading a kernel")?;
        let find = |entry: &&CStr| {
            let mut kernel = Slot::null();
            // SAFETY: the name is a C string.
            let code = unsafe { (self.get_kernel)(&mut kernel, module.raw(), entry.as_ptr()) };
            self.check(code, "loading a kernel").map(|()| kernel)
        };
        entries.iter().map(find).collect()
    }

    /// # Safety
    ///
    /// `parameter` is the kernel's only one, and the kernel may use all memory that it leads to.
    pub unsafe fn launch<T>(
        &self,
        kernel: &Slot<Kernel>,
        (blocks, threads): (u32, u32),
        stream: RawStream,
        mut parameter: T,
    ) -> Result<()> {
        let mut parameters = [(&raw mut parameter).cast()];
        let (launch, parameters) = (self.launch_kernel, parameters.as_mut_ptr());
        // SAFETY: as the caller promises. The driver copies the parameter before it returns.
        let code =
            unsafe { launch(kernel.raw(), blocks, 1, 1, threads, 1, 1, 0, stream, parameters, 0) };
        self.check(code, "launching a kernel")
    }
}
