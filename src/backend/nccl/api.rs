//! NCCL's C interface, found at run time. Nothing here depends on its headers' version.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;
use verifiable::{DataType, Op};

use super::remedy;
use crate::backend::Refusal;
use crate::backend::gpu::{Handle, Vendor};

pub type Code = c_int;
const INVALID_ARGUMENT: Code = 4;
pub const IN_PROGRESS: Code = 7;
pub const SCALAR_ON_HOST: c_int = 1;
pub const SYMMETRIC_WINDOW: c_int = 1;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct UniqueId(pub [u8; 128]);

/// `ncclConfig_t` as of 2.30. An older library copies only the start; a newer one resets the rest.
#[repr(C)]
pub struct Config {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cluster_and_cta_limits: [c_int; 3],
    net_name: *const c_char,
    split_share: c_int,
    traffic_class: c_int,
    name: *const c_char,
    collnet: c_int,
    cta_policy: c_int,
    shrink_share: c_int,
    nvls_ctas: c_int,
    channels_per_net_peer: c_int,
    nvlink_centric_scheduling: c_int,
    graph_usage: c_int,
    rma_contexts: c_int,
    max_p2p_peers: c_int,
    graph_stream_ordering: c_int,
}

impl Config {
    pub fn new(cta_policy: Option<c_int>, peer_limit: Option<c_int>) -> Self {
        const UNSET: c_int = c_int::MIN;
        Self {
            size: size_of::<Self>(),
            magic: 0xcafe_beef,
            version: 23_000,
            blocking: 1,
            cluster_and_cta_limits: [UNSET; 3],
            net_name: std::ptr::null(),
            split_share: UNSET,
            traffic_class: UNSET,
            name: std::ptr::null(),
            collnet: UNSET,
            cta_policy: cta_policy.unwrap_or(UNSET),
            shrink_share: UNSET,
            nvls_ctas: UNSET,
            channels_per_net_peer: UNSET,
            nvlink_centric_scheduling: 1,
            graph_usage: UNSET,
            rma_contexts: UNSET,
            max_p2p_peers: peer_limit.unwrap_or(UNSET),
            graph_stream_ordering: UNSET,
        }
    }
}

/// `ncclDataType_t` numbers the types in our order.
pub fn datatype_code(datatype: DataType) -> c_int {
    datatype as c_int
}

/// `ncclRedOp_t` does too, except that a premultiplied sum must be created.
pub fn op_code(op: Op) -> Option<c_int> {
    (op != Op::MulSum).then_some(op as c_int)
}

macro_rules! functions {
    (
        required { $($name:ident = $symbol:literal($($argument:ty),*) -> $result:ty;)* }
        optional { $($optional:ident = $($spelling:literal)|+($($optional_argument:ty),*);)* }
    ) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_argument),*) -> Code>,)*
        }

        impl Functions {
            fn find(library: &Library) -> Result<Self> {
                Ok(Self {
                    $($name: symbol(library, $symbol).context(concat!("it lacks ", $symbol, ", so it is not NCCL 2.13 or later"))?,)*
                    $($optional: None$(.or(symbol(library, $spelling)))+,)*
                })
            }
        }
    };
}

// Device addresses are `u64`, which 64-bit platforms pass as they do pointers.
functions! {
    required {
        get_version = "ncclGetVersion"(*mut c_int) -> Code;
        error_string = "ncclGetErrorString"(Code) -> *const c_char;
        last_error = "ncclGetLastError"(Handle) -> *const c_char;
        unique_id = "ncclGetUniqueId"(*mut UniqueId) -> Code;
        init_rank = "ncclCommInitRank"(*mut Handle, c_int, UniqueId, c_int) -> Code;
        destroy = "ncclCommDestroy"(Handle) -> Code;
        async_error = "ncclCommGetAsyncError"(Handle, *mut Code) -> Code;
        group_start = "ncclGroupStart"() -> Code;
        group_end = "ncclGroupEnd"() -> Code;
        create_premul_sum = "ncclRedOpCreatePreMulSum"(*mut c_int, *mut u64, c_int, c_int, Handle) -> Code;
        all_reduce = "ncclAllReduce"(u64, u64, usize, c_int, c_int, Handle, Handle) -> Code;
        reduce_scatter = "ncclReduceScatter"(u64, u64, usize, c_int, c_int, Handle, Handle) -> Code;
        reduce = "ncclReduce"(u64, u64, usize, c_int, c_int, c_int, Handle, Handle) -> Code;
        broadcast = "ncclBroadcast"(u64, u64, usize, c_int, c_int, Handle, Handle) -> Code;
        all_gather = "ncclAllGather"(u64, u64, usize, c_int, Handle, Handle) -> Code;
        send = "ncclSend"(u64, usize, c_int, c_int, Handle, Handle) -> Code;
        recv = "ncclRecv"(u64, usize, c_int, c_int, Handle, Handle) -> Code;
    }
    optional {
        init_rank_config = "ncclCommInitRankConfig"(*mut Handle, c_int, UniqueId, c_int, *mut Config);
        allocate = "ncclMemAlloc"(*mut u64, usize);
        release = "ncclMemFree"(u64);
        register = "ncclCommRegister"(Handle, u64, usize, *mut Handle);
        deregister = "ncclCommDeregister"(Handle, Handle);
        register_window = "ncclCommWindowRegister"(Handle, u64, usize, *mut Handle, c_int);
        deregister_window = "ncclCommWindowDeregister"(Handle, Handle);
        peer_pointer = "ncclGetPeerDevicePointer"(Handle, usize, c_int, *mut u64);
        all_to_all = "ncclAlltoAll" | "ncclAllToAll"(u64, u64, usize, c_int, Handle, Handle);
        all_to_all_v = "ncclAlltoAllv" | "ncclAllToAllv"(u64, *const usize, *const usize, u64, *const usize, *const usize, c_int, Handle, Handle);
        gather = "ncclGather"(u64, u64, usize, c_int, c_int, Handle, Handle);
        scatter = "ncclScatter"(u64, u64, usize, c_int, c_int, Handle, Handle);
    }
}

fn symbol<F: Copy>(library: &Library, name: &str) -> Option<F> {
    // SAFETY: each signature above is that of NCCL's header, and the library is never unloaded.
    unsafe { library.get::<F>(name).ok().map(|symbol| *symbol) }
}

/// Calls the library and names the call if it fails. An optional function must be there.
macro_rules! nccl {
    ($api:expr, $function:ident?($($argument:expr),*)) => {{
        let function = $api.functions.$function.expect("its feature was checked");
        // SAFETY: handles are the library's own, and addresses lie within the rank's buffers.
        $api.check(unsafe { function($($argument),*) }, stringify!($function))
    }};
    ($api:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: as above.
        $api.check(unsafe { ($api.functions.$function)($($argument),*) }, stringify!($function))
    }};
}
pub(super) use nccl;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Nccl,
    Msccl,
    Rccl,
}

impl Flavour {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nccl => "NCCL",
            Self::Msccl => "MSCCL",
            Self::Rccl => "RCCL",
        }
    }

    pub fn vendor(self) -> Vendor {
        if self == Self::Rccl { Vendor::Amd } else { Vendor::Nvidia }
    }

    /// RCCL has MSCCL's calls too, and alone links HIP.
    fn of(library: &Library) -> Self {
        let signs = [("hipGetDeviceCount", Self::Rccl), ("mscclLoadAlgo", Self::Msccl)];
        let sign = signs.iter().find(|(name, _)| symbol::<*const c_void>(library, name).is_some());
        sign.map_or(Self::Nccl, |&(_, flavour)| flavour)
    }
}

pub struct Api {
    pub functions: Functions,
    pub flavour: Flavour,
    /// As in 22803 for 2.28.3.
    pub version: i32,
    pub file: PathBuf,
    /// The library keeps its last warning too, however old and harmless.
    old_error: Mutex<String>,
}

impl Api {
    /// `name` is a path, or a bare name for the loader to search for.
    pub fn open(name: &Path) -> Result<Self> {
        keep_debug_lines_whole();
        // SAFETY: the user named this library as the one to run.
        let library = Box::leak(Box::new(unsafe { Library::new(name) }?));
        let functions = Functions::find(library)?;
        let file = file_holding(functions.get_version as *const c_void).unwrap_or(name.into());
        let mut api = Self {
            functions,
            flavour: Flavour::of(library),
            version: 0,
            file,
            old_error: Mutex::default(),
        };
        let mut version = 0;
        nccl!(api, get_version(&mut version))?;
        api.version = version;
        ensure!(
            version >= 21_300,
            "it is version {}, and busbw needs 2.13 or later",
            api.version_text()
        );
        Ok(api)
    }

    pub fn version_text(&self) -> String {
        format!("{}.{}.{}", self.version / 10_000, self.version / 100 % 100, self.version % 100)
    }

    pub fn check(&self, code: Code, call: &str) -> Result<()> {
        match code {
            0 => Ok(()),
            // The work may not be on the stream yet, so neither a time nor a check would hold.
            IN_PROGRESS => bail!(
                "{}'s {call} returned before it was done; unset NCCL_COMM_BLOCKING",
                self.flavour.name()
            ),
            _ => Err(self.error(code, call)),
        }
    }

    fn last_error(&self) -> String {
        // SAFETY: it returns the library's own string, and needs no communicator.
        unsafe { text((self.functions.last_error)(Handle::NULL)) }
    }

    /// Keeps what the library has said so far from passing for the cause of a later error.
    pub fn forget_last_error(&self) {
        *self.old_error.lock().unwrap() = self.last_error();
    }

    #[cold]
    fn error(&self, code: Code, call: &str) -> anyhow::Error {
        // SAFETY: it returns the library's own string.
        let kind = unsafe { text((self.functions.error_string)(code)) };
        let last = Some(self.last_error()).filter(|last| *last != *self.old_error.lock().unwrap());
        let last = last.unwrap_or_default();
        let (kind, name) = (kind.split(" (").next().unwrap_or_default(), self.flavour.name());
        let detail =
            if last.is_empty() { String::new() } else { format!("; its last error: {last}") };
        let message =
            format!("{name}'s {call} failed ({kind}){detail}\n{}", remedy::for_error(&last));
        if code == INVALID_ARGUMENT { Refusal(message).into() } else { anyhow::anyhow!(message) }
    }
}

/// The library prints through C's buffer, which would flush in mid-line, just before one of our rows.
fn keep_debug_lines_whole() {
    unsafe extern "C" {
        #[cfg_attr(target_os = "macos", link_name = "__stdoutp")]
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the stream is C's own, and C supplies the buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller passes a C string or null.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().trim().into()
}

fn file_holding(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `dladdr` fills in the plain struct, whose name then lives as long as the library.
    unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        (libc::dladdr(address, &mut info) != 0)
            .then(|| std::fs::canonicalize(text(info.dli_fname)).ok())?
    }
}
