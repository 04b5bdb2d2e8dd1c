//! Buffers in host memory, and memory that other processes can map.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use anyhow::{Context, Result};
use collectives::Address;
use memmap2::{MmapOptions, MmapRaw};

use crate::{Buffer, Buffers};

/// Memory that any process of this user can open by `name`, for as long as this lives.
pub struct SharedFile {
    pub name: String,
    #[cfg(target_os = "linux")]
    _file: rustix::fd::OwnedFd,
    #[cfg(not(target_os = "linux"))]
    _file: tempfile::TempPath,
}

impl SharedFile {
    /// On Linux it is in no folder, so nothing is left behind however the job ends.
    pub fn new() -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        #[cfg(target_os = "linux")]
        let (path, _file) = {
            let file = rustix::fs::memfd_create("busbw", rustix::fs::MemfdFlags::CLOEXEC)?;
            let descriptor = rustix::fd::AsRawFd::as_raw_fd(&file);
            (format!("/proc/{}/fd/{descriptor}", std::process::id()), file)
        };
        #[cfg(not(target_os = "linux"))]
        let (path, _file) = {
            let file = tempfile::NamedTempFile::with_prefix("busbw")?.into_temp_path();
            (file.display().to_string(), file)
        };
        // Descriptors are reused, so the path alone could name a mapping of an earlier file.
        Ok(Self { name: format!("{}:{path}", SERIAL.fetch_add(1, Ordering::Relaxed)), _file })
    }

    /// Maps a file, after growing it to `bytes` if need be. A process maps each only once.
    pub fn map(name: &str, bytes: usize) -> Result<Arc<MmapRaw>> {
        static MAPPED: Mutex<BTreeMap<String, Weak<MmapRaw>>> = Mutex::new(BTreeMap::new());
        let mut mapped = MAPPED.lock().unwrap();
        if let Some(map) = mapped.get(name).and_then(Weak::upgrade) {
            return Ok(map);
        }
        let open = || {
            let path = name.split_once(':').unwrap_or_default().1;
            let file = File::options().read(true).write(true).open(path)?;
            if file.metadata()?.len() < bytes as u64 {
                file.set_len(bytes as u64)?;
            }
            MmapRaw::map_raw(&file)
        };
        let map = Arc::new(open().context(
            "cannot share memory with the other ranks; --backend host needs them all in one container, as one user",
        )?);
        mapped.insert(name.into(), Arc::downgrade(&map));
        Ok(map)
    }
}

/// The start of `bytes` at `offset`, which must lie within the mapping.
pub fn pointer(map: &MmapRaw, offset: usize, bytes: usize) -> *mut u8 {
    assert!(offset <= map.len() && bytes <= map.len() - offset);
    map.as_mut_ptr().wrapping_add(offset)
}

/// Faults every page in now, so that no timed operation pays for that.
pub fn touch(map: &MmapRaw) {
    for page in (0..map.len()).step_by(rustix::param::page_size()) {
        // SAFETY: the page is mapped, and the value is not used.
        unsafe { pointer(map, page, 1).read_volatile() };
    }
}

pub struct HostMemory {
    pub map: Arc<MmapRaw>,
    pub shared: Option<SharedFile>,
    /// Held by whoever uses the memory. Other ranks use it only within a step, which holds this too.
    user: Mutex<()>,
}

impl HostMemory {
    pub fn new(bytes: usize, is_shared: bool) -> Result<Self> {
        let shared = is_shared.then(SharedFile::new).transpose()?;
        let map = match &shared {
            Some(file) => SharedFile::map(&file.name, bytes).inspect(|map| touch(map))?,
            None => Arc::new(MmapOptions::new().len(bytes).populate().map_anon()?.into()),
        };
        Ok(Self { map, shared, user: Mutex::default() })
    }

    pub fn lock(&self) -> MutexGuard<'_, ()> {
        self.user.lock().unwrap()
    }

    pub fn with<T>(
        buffers: &Buffers,
        at: Address,
        bytes: usize,
        work: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T> {
        let memory: &Self = buffers.holding(at, bytes)?;
        let _exclusive = memory.lock();
        // SAFETY: it is mapped, and the lock keeps every other user out.
        Ok(work(unsafe {
            std::slice::from_raw_parts_mut(pointer(&memory.map, at.offset, bytes), bytes)
        }))
    }
}

impl Buffer for HostMemory {
    fn bytes(&self) -> usize {
        self.map.len()
    }
}
