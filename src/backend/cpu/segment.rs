//! The memory that a team's ranks share: a barrier, a notice board and everyone's buffers.
//!
//! On Linux it never has a name, so nothing is left behind however the job ends.

use std::fs::File;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use anyhow::{Context, Result};
use collectives::{Address, Buffer};
use memmap2::MmapRaw;

use crate::backend::{Invitation, Team};
use crate::waiting::{Pause, wait_until};

/// The largest page size in use.
const PAGE: usize = 64 << 10;
/// Words that different ranks write stand this far apart.
const LINE_WORDS: usize = 16;

/// Where a rank says its data is, as an offset into the segment.
#[derive(Clone, Copy)]
pub enum Slot {
    Send,
    Recv,
    SendTo(u32),
}

pub struct Segment {
    map: MmapRaw,
    ranks: usize,
    buffer_bytes: usize,
    board_words: usize,
    buffers_start: usize,
}

impl Segment {
    #[cfg(target_os = "linux")]
    pub fn invite() -> Result<Invitation> {
        use std::os::fd::AsRawFd;
        let file = rustix::fs::memfd_create("busbw", rustix::fs::MemfdFlags::CLOEXEC)?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        Ok(Invitation { ticket: path.into(), _kept: Some(Box::new(file)) })
    }

    /// The file loses its name as soon as every rank has it open.
    #[cfg(not(target_os = "linux"))]
    pub fn invite() -> Result<Invitation> {
        let path = tempfile::NamedTempFile::with_prefix("busbw")?.into_temp_path();
        Ok(Invitation {
            ticket: path.to_string_lossy().as_bytes().into(),
            _kept: Some(Box::new(path)),
        })
    }

    pub fn open(team: &Team) -> Result<Self> {
        let (ranks, buffer_bytes) = (team.ranks.len(), team.buffer_bytes.next_multiple_of(PAGE));
        let board_words = (2 + ranks).next_multiple_of(LINE_WORDS);
        let buffers_start =
            ((2 * LINE_WORDS + ranks * board_words) * size_of::<usize>()).next_multiple_of(PAGE);
        let open = || {
            let file = File::options()
                .read(true)
                .write(true)
                .open(&*String::from_utf8_lossy(&team.ticket))?;
            file.set_len((buffers_start + 2 * ranks * buffer_bytes) as u64)?;
            MmapRaw::map_raw(&file)
        };
        let map = open().context("cannot share memory with the other ranks; --backend host needs them all in one container, as one user")?;
        Ok(Self { map, ranks, buffer_bytes, board_words, buffers_start })
    }

    /// Maps ranks' buffers now, so that no timed operation pays for a page fault.
    pub fn touch(&self, ranks: std::ops::Range<u32>) {
        let length = ranks.len() * 2 * self.buffer_bytes;
        let start = self.offset(ranks.start, Address { buffer: Buffer::Send, offset: 0 });
        for page in (start..start + length).step_by(rustix::param::page_size()) {
            // SAFETY: the page is mapped, and nobody writes to it until all ranks have connected.
            unsafe { self.pointer(page, 1).read_volatile() };
        }
    }

    pub fn offset(&self, rank: u32, at: Address) -> usize {
        assert!(at.offset <= self.buffer_bytes);
        self.buffers_start
            + (2 * rank as usize + at.buffer as usize) * self.buffer_bytes
            + at.offset
    }

    pub fn pointer(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(offset + bytes <= self.map.len());
        self.map.as_mut_ptr().wrapping_add(offset)
    }

    fn word(&self, index: usize) -> &AtomicUsize {
        // SAFETY: it is aligned and mapped, and these words are only ever used as atomics.
        unsafe {
            AtomicUsize::from_ptr(
                self.pointer(index * size_of::<usize>(), size_of::<usize>()).cast(),
            )
        }
    }

    fn notice(&self, rank: u32, slot: Slot) -> &AtomicUsize {
        let within = match slot {
            Slot::Send => 0,
            Slot::Recv => 1,
            Slot::SendTo(peer) => 2 + peer as usize,
        };
        self.word(2 * LINE_WORDS + rank as usize * self.board_words + within)
    }

    /// The others may read it after the next barrier.
    pub fn post(&self, rank: u32, slot: Slot, at: Address) {
        self.notice(rank, slot).store(self.offset(rank, at), Relaxed);
    }

    pub fn posted(&self, rank: u32, slot: Slot) -> usize {
        self.notice(rank, slot).load(Relaxed)
    }

    /// A barrier at which the caller stands for `ranks` ranks.
    pub fn meet(&self, ranks: usize) {
        let (arrived, generation) = (self.word(0), self.word(LINE_WORDS));
        let current = generation.load(Acquire);
        if arrived.fetch_add(ranks, AcqRel) + ranks == self.ranks {
            arrived.store(0, Relaxed);
            generation.store(current + 1, Release);
        } else {
            wait_until(Pause::MaySleep, || generation.load(Acquire) != current);
        }
    }
}
