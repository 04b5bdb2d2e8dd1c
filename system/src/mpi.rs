//! An MPI library that is loaded at run time, with either of the two binary interfaces.

use std::ffi::{CStr, c_int};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, ensure};

use crate::dynamic::Library;

/// An address in Open MPI. In MPICH an `int`, which little-endian 64-bit platforms pass alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    OpenMpi,
    /// Also that of Intel MPI, MVAPICH and Cray MPICH.
    Mpich,
}

impl Abi {
    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::OpenMpi => &["libmpi.so.40", "libmpi.40.dylib"],
            Self::Mpich => {
                &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi.12.dylib"]
            }
        }
    }
}

crate::functions! {
    struct Functions {
        library_version = "MPI_Get_library_version": extern "C" fn(&mut [u8; 8192], &mut c_int) -> c_int;
        init = "MPI_Init_thread": unsafe extern "C" fn(usize, usize, c_int, &mut c_int) -> c_int;
        rank = "MPI_Comm_rank": unsafe extern "C" fn(Handle, &mut c_int) -> c_int;
        size = "MPI_Comm_size": unsafe extern "C" fn(Handle, &mut c_int) -> c_int;
        barrier = "MPI_Barrier": unsafe extern "C" fn(Handle) -> c_int;
        bcast = "MPI_Bcast": unsafe extern "C" fn(*mut u8, c_int, Handle, c_int, Handle) -> c_int;
        finalize = "MPI_Finalize": unsafe extern "C" fn() -> c_int;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Loaded,
    Running,
    Finalized,
}

pub struct Mpi {
    pub library: Library,
    pub abi: Abi,
    /// Such as `OpenMPI`.
    pub name: String,
    pub version: String,
    functions: Functions,
    /// Held during each call, as `MPI_THREAD_SERIALIZED` demands.
    state: Mutex<State>,
}

pub fn check(code: c_int, call: &str) -> Result<()> {
    ensure!(code == 0, "{call} failed with MPI error {code}");
    Ok(())
}

impl Mpi {
    pub fn load(file: &std::path::Path) -> Result<Self> {
        // Open MPI's components expect its symbols in the global scope.
        let library = Library::open(file, libc::RTLD_GLOBAL)?;
        // SAFETY: the MPI standard fixes these signatures.
        let functions = unsafe { Functions::load(|names| library.first_symbol(names)) }
            .map_err(|names| anyhow!("it lacks {}, so it is no MPI", names[0]))?;
        let mut banner = [0; _];
        check((functions.library_version)(&mut banner, &mut 0), "MPI_Get_library_version")?;
        let banner = CStr::from_bytes_until_nul(&banner)?.to_string_lossy();
        let mut words = banner.split([' ', '(', '\t', '\n', ',']);
        let (abi, name) = match library.symbol("ompi_mpi_comm_world") {
            Some(_) => (Abi::OpenMpi, "OpenMPI"),
            None => (Abi::Mpich, words.next().unwrap_or_default()),
        };
        let mut numbers = words.map(|word| word.trim_start_matches('v'));
        let version = numbers.find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        let version = version.unwrap_or("0").into();
        Ok(Self {
            library,
            abi,
            name: name.into(),
            version,
            functions,
            state: State::Loaded.into(),
        })
    }

    /// A predefined handle, by its name after `ompi_mpi_` in Open MPI and its value in MPICH.
    pub fn constant(&self, open_mpi: &str, mpich: usize) -> Result<Handle> {
        if self.abi == Abi::Mpich {
            return Ok(Handle(mpich));
        }
        let symbol = self.library.symbol(&format!("ompi_mpi_{open_mpi}"));
        Ok(Handle(symbol.with_context(|| format!("this MPI lacks {open_mpi}"))?.addr().get()))
    }

    /// Starts MPI, and returns `MPI_COMM_WORLD`.
    pub fn init(&'static self) -> Result<CommWorld> {
        const THREAD_SERIALIZED: c_int = 2;
        let mut state = self.state.lock().unwrap();
        ensure!(*state == State::Loaded, "MPI was started twice");
        let (mut threading, mut rank, mut size) = (0, 0, 0);
        let handle = self.constant("comm_world", 0x4400_0000)?;
        // SAFETY: this is the only start, null arguments are allowed, and the handle is MPI's own.
        unsafe {
            let init = self.functions.init;
            check(init(0, 0, THREAD_SERIALIZED, &mut threading), "MPI_Init_thread")?;
            check((self.functions.rank)(handle, &mut rank), "MPI_Comm_rank")?;
            check((self.functions.size)(handle, &mut size), "MPI_Comm_size")?;
        }
        ensure!(
            threading >= THREAD_SERIALIZED,
            "this MPI lacks MPI_THREAD_SERIALIZED; name another in BUSBW_MPI"
        );
        *state = State::Running;
        Ok(CommWorld { mpi: self, handle, rank: rank as u32, size: size as u32 })
    }

    /// MPI may be called, by this thread alone, while the guard lives.
    pub fn lock(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock().unwrap();
        ensure!(*state == State::Running, "MPI is not running");
        Ok(state)
    }
}

#[derive(Clone, Copy)]
pub struct CommWorld {
    pub mpi: &'static Mpi,
    handle: Handle,
    pub rank: u32,
    pub size: u32,
}

impl CommWorld {
    pub fn handle(&self) -> Handle {
        self.handle
    }

    pub fn barrier(&self) -> Result<()> {
        let _running = self.mpi.lock()?;
        // SAFETY: MPI is running, and the handle is its own.
        check(unsafe { (self.mpi.functions.barrier)(self.handle) }, "MPI_Barrier")
    }

    /// Gives every rank the bytes of rank 0.
    pub fn bcast(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let (running, byte) = (self.mpi.lock()?, self.mpi.constant("byte", 0x4c00_010d)?);
        let bcast = |data: &mut [u8]| {
            let (function, length) = (self.mpi.functions.bcast, c_int::try_from(data.len())?);
            // SAFETY: MPI is running, the handles are its own, and the slice has that length.
            check(unsafe { function(data.as_mut_ptr(), length, byte, 0, self.handle) }, "MPI_Bcast")
        };
        let mut length = bytes.len().to_le_bytes();
        bcast(&mut length)?;
        bytes.resize(usize::from_le_bytes(length), 0);
        bcast(&mut bytes)?;
        drop(running);
        // A broadcast may return with its sends still queued, and only a call to MPI moves them on.
        self.barrier()?;
        Ok(bytes)
    }

    /// It waits for every process, so it is never called on the way out of an error.
    pub fn finalize(self) -> Result<()> {
        let mut state = self.mpi.lock()?;
        *state = State::Finalized;
        // SAFETY: MPI was running, and the state keeps any call from following.
        check(unsafe { (self.mpi.functions.finalize)() }, "MPI_Finalize")
    }
}
