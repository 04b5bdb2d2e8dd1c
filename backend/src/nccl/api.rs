//! NCCL's C interface, found at run time. Nothing here depends on its headers' version.

use std::ffi::{c_char, c_int, c_uint};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail, ensure};
use system::dynamic::{Library, file_holding, text};

use super::remedy;
use crate::gpu::{Code, RawStream};
use crate::handle::{Destroy, Raw, Slot};
use crate::{CommOptions, Implementation, Refusal, Vendor};

const INVALID_ARGUMENT: Code = 4;
pub const IN_PROGRESS: Code = 7;

#[derive(Clone, Copy)]
pub enum Comm {}
/// A window, or a local registration.
pub enum Registered {}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct UniqueId(pub [u8; 128]);

impl UniqueId {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        Ok(Self(bytes.try_into().context("this is no unique id of NCCL's")?))
    }
}

/// `ncclWaitSignalDesc_t`.
#[repr(C)]
pub struct AwaitedSignal {
    pub count: c_int,
    pub peer: c_int,
    pub signal: c_int,
    pub context: c_int,
}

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
    pub fn new(options: &CommOptions) -> Self {
        const UNSET: c_int = c_int::MIN;
        let share = if options.shares_resources { 1 } else { UNSET };
        Self {
            size: size_of::<Self>(),
            magic: 0xcafe_beef,
            version: 23_000,
            blocking: 1,
            cluster_and_cta_limits: [UNSET; 3],
            net_name: std::ptr::null(),
            split_share: share,
            traffic_class: UNSET,
            name: std::ptr::null(),
            collnet: UNSET,
            cta_policy: options.cta_policy.map_or(UNSET, |policy| policy as c_int),
            shrink_share: share,
            nvls_ctas: UNSET,
            channels_per_net_peer: UNSET,
            nvlink_centric_scheduling: 1,
            graph_usage: UNSET,
            rma_contexts: match options.implementation {
                Implementation::HostRma { contexts } => contexts as c_int,
                _ => UNSET,
            },
            max_p2p_peers: options.peer_limit.map_or(UNSET, |peers| peers as c_int),
            graph_stream_ordering: UNSET,
        }
    }
}

type RawComm<'a> = Raw<'a, Comm>;
/// Within a group, the library writes a new handle as late as the group's end.
type NewComm = *mut Slot<Comm>;
/// From, to, count and type; then an op, a root or both; then the communicator and the stream.
pub type Collective = unsafe extern "C" fn(u64, u64, usize, c_int, RawComm, RawStream) -> Code;
pub type CollectiveWith =
    unsafe extern "C" fn(u64, u64, usize, c_int, c_int, RawComm, RawStream) -> Code;
type PointToPoint = unsafe extern "C" fn(u64, usize, c_int, c_int, RawComm, RawStream) -> Code;
type Deregister = unsafe extern "C" fn(RawComm, Raw<Registered>) -> Code;
type Table = *const usize;

system::functions! {
    pub struct Functions {
        get_version = "ncclGetVersion": extern "C" fn(&mut c_int) -> Code;
        error_string = "ncclGetErrorString": extern "C" fn(Code) -> *const c_char;
        last_error = "ncclGetLastError": extern "C" fn(RawComm) -> *const c_char;
        unique_id = "ncclGetUniqueId": extern "C" fn(&mut UniqueId) -> Code;
        init_rank = "ncclCommInitRank": unsafe extern "C" fn(NewComm, c_int, UniqueId, c_int) -> Code;
        destroy = "ncclCommDestroy": Destroy<Comm>;
        async_error = "ncclCommGetAsyncError": extern "C" fn(RawComm, &mut Code) -> Code;
        group_start = "ncclGroupStart": extern "C" fn() -> Code;
        group_end = "ncclGroupEnd": extern "C" fn() -> Code;
        create_premul_sum = "ncclRedOpCreatePreMulSum": extern "C" fn(&mut c_int, &u64, c_int, c_int, RawComm) -> Code;
        all_reduce = "ncclAllReduce": CollectiveWith;
        reduce_scatter = "ncclReduceScatter": CollectiveWith;
        reduce = "ncclReduce": unsafe extern "C" fn(u64, u64, usize, c_int, c_int, c_int, RawComm, RawStream) -> Code;
        broadcast = "ncclBroadcast": CollectiveWith;
        all_gather = "ncclAllGather": Collective;
        send = "ncclSend": PointToPoint;
        recv = "ncclRecv": PointToPoint;
    }
    optional {
        init_rank_config = "ncclCommInitRankConfig": unsafe extern "C" fn(NewComm, c_int, UniqueId, c_int, &mut Config) -> Code;
        init_rank_scalable = "ncclCommInitRankScalable": unsafe extern "C" fn(NewComm, c_int, c_int, c_int, *const UniqueId, &mut Config) -> Code;
        split = "ncclCommSplit": unsafe extern "C" fn(RawComm, c_int, c_int, NewComm, Option<&mut Config>) -> Code;
        shrink = "ncclCommShrink": unsafe extern "C" fn(RawComm, *const u32, c_int, NewComm, Option<&mut Config>, c_int) -> Code;
        id_for_growth = "ncclCommGetUniqueId": extern "C" fn(RawComm, &mut UniqueId) -> Code;
        grow = "ncclCommGrow": unsafe extern "C" fn(RawComm, c_int, Option<&UniqueId>, c_int, NewComm, &mut Config) -> Code;
        finalize = "ncclCommFinalize": extern "C" fn(RawComm) -> Code;
        abort = "ncclCommAbort": Destroy<Comm>;
        allocate = "ncclMemAlloc": extern "C" fn(&mut u64, usize) -> Code;
        free = "ncclMemFree": unsafe extern "C" fn(u64) -> Code;
        register = "ncclCommRegister": unsafe extern "C" fn(RawComm, u64, usize, *mut Slot<Registered>) -> Code;
        deregister = "ncclCommDeregister": Deregister;
        register_window = "ncclCommWindowRegister": unsafe extern "C" fn(RawComm, u64, usize, *mut Slot<Registered>, c_int) -> Code;
        deregister_window = "ncclCommWindowDeregister": Deregister;
        peer_pointer = "ncclGetPeerDevicePointer": extern "C" fn(Raw<Registered>, usize, c_int, &mut u64) -> Code;
        all_to_all = "ncclAlltoAll" | "ncclAllToAll": Collective;
        all_to_all_v = "ncclAlltoAllv" | "ncclAllToAllv": unsafe extern "C" fn(u64, Table, Table, u64, Table, Table, c_int, RawComm, RawStream) -> Code;
        gather = "ncclGather": CollectiveWith;
        scatter = "ncclScatter": CollectiveWith;
        put_signal = "ncclPutSignal": unsafe extern "C" fn(u64, usize, c_int, c_int, Raw<Registered>, usize, c_int, c_int, c_uint, RawComm, RawStream) -> Code;
        wait_signal = "ncclWaitSignal": unsafe extern "C" fn(c_int, *const AwaitedSignal, RawComm, RawStream) -> Code;
    }
}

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
    fn of(library: Library) -> Self {
        let signs = [("hipGetDeviceCount", Self::Rccl), ("mscclLoadAlgo", Self::Msccl)];
        let sign = signs.iter().find(|(name, _)| library.symbol(name).is_some());
        sign.map_or(Self::Nccl, |&(_, flavour)| flavour)
    }
}

impl Functions {
    pub(super) fn within(library: Library) -> Result<Self> {
        // SAFETY: the types above are those of NCCL's header.
        unsafe { Self::load(|names| library.first_symbol(names)) }
            .map_err(|names| anyhow!("it lacks {}, so it is not NCCL 2.13 or later", names[0]))
    }
}

pub struct Api {
    pub(super) library: Library,
    pub(super) functions: Functions,
    pub flavour: Flavour,
    /// As in 22803 for 2.28.3.
    pub version: i32,
    pub file: PathBuf,
    pub preloaded: Option<PathBuf>,
    /// The library keeps its last warning too, however old and harmless.
    old_error: Mutex<String>,
}

impl Api {
    pub(super) fn new(library: Library, functions: Functions) -> Result<Self> {
        keep_debug_lines_whole();
        let mut version = 0;
        ensure!((functions.get_version)(&mut version) == 0, "it does not say its version");
        let file = library.symbol("ncclGetVersion").and_then(file_holding).unwrap_or_default();
        let (flavour, old_error) = (Flavour::of(library), Mutex::default());
        let api = Self { library, functions, flavour, version, file, preloaded: None, old_error };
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

    pub(super) fn check(&self, code: Code, call: &str) -> Result<()> {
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

    pub(super) fn group(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        self.check((self.functions.group_start)(), "group_start")?;
        calls().and(self.check((self.functions.group_end)(), "group_end"))
    }

    fn last_error(&self) -> String {
        // SAFETY: it returns the library's own string.
        unsafe { text((self.functions.last_error)(Slot::null().raw())) }
    }

    /// Keeps what the library has said so far from passing for the cause of a later error.
    pub(super) fn forget_last_error(&self) {
        *self.old_error.lock().unwrap() = self.last_error();
    }

    #[cold]
    fn error(&self, code: Code, call: &str) -> anyhow::Error {
        // SAFETY: it returns the library's own string.
        let kind = unsafe { text((self.functions.error_string)(code)) };
        let kind = kind.split(" (").next().unwrap_or_default();
        let mut message = format!("{}'s {call} failed ({kind})", self.flavour.name());
        let last = self.last_error();
        if !last.is_empty() && last != *self.old_error.lock().unwrap() {
            message += &format!("; its last error: {last}");
        }
        let message = format!("{message}\n{}", remedy::for_error(&message));
        if code == INVALID_ARGUMENT { Refusal(message).into() } else { anyhow!(message) }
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
