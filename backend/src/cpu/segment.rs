//! What the ranks of a `host` communicator share: a barrier, and a board on which each says where
//! its data is.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use collectives::{Address, Buffer};
use memmap2::MmapRaw;
use system::waiting::{Pause, wait_until};

use super::memory::{SharedFile, pointer};

/// Words that different ranks write stand this far apart.
const LINE_WORDS: usize = 16;
const WORD: usize = size_of::<usize>();
const NAME_WORDS: usize = 16;

/// An entry of a rank on the board.
#[derive(Clone, Copy)]
pub enum Entry {
    Send,
    Recv,
    /// Whether its step overwrites data that it also sends.
    Overlaps,
    /// One word of the name of a buffer's file.
    Name(Buffer, usize),
    SendTo(u32),
}

pub struct Segment {
    board: Arc<MmapRaw>,
    ranks: usize,
    words_per_rank: usize,
    /// Every rank's two, each mapped when it is first used.
    buffers: Vec<OnceLock<Arc<MmapRaw>>>,
}

impl Segment {
    pub fn open(name: &str, ranks: usize) -> Result<Self> {
        let words_per_rank = (3 + 2 * NAME_WORDS + ranks).next_multiple_of(LINE_WORDS);
        let board = SharedFile::map(name, (2 * LINE_WORDS + ranks * words_per_rank) * WORD)?;
        Ok(Self { board, ranks, words_per_rank, buffers: vec![OnceLock::new(); 2 * ranks] })
    }

    fn word(&self, index: usize) -> &AtomicUsize {
        // SAFETY: it is aligned and mapped, and the board is only ever used as atomic words.
        unsafe { AtomicUsize::from_ptr(pointer(&self.board, index * WORD, WORD).cast()) }
    }

    /// What a rank stores here, the others may load after the next barrier.
    pub fn entry(&self, rank: u32, entry: Entry) -> &AtomicUsize {
        let within = match entry {
            Entry::Send => 0,
            Entry::Recv => 1,
            Entry::Overlaps => 2,
            Entry::Name(buffer, word) => 3 + buffer as usize * NAME_WORDS + word,
            Entry::SendTo(peer) => 3 + 2 * NAME_WORDS + peer as usize,
        };
        self.word(2 * LINE_WORDS + rank as usize * self.words_per_rank + within)
    }

    pub fn post(&self, rank: u32, entry: Entry, at: Address) {
        self.entry(rank, entry).store(2 * at.offset + at.buffer as usize, Relaxed);
    }

    pub fn posted(&self, rank: u32, entry: Entry) -> Address {
        let word = self.entry(rank, entry).load(Relaxed);
        Address { buffer: [Buffer::Send, Buffer::Recv][word % 2], offset: word / 2 }
    }

    pub fn offer(&self, rank: u32, buffer: Buffer, file: &SharedFile) -> Result<()> {
        let mut name = file.name.clone().into_bytes();
        ensure!(name.len() <= NAME_WORDS * WORD, "{} is too long; shorten TMPDIR", file.name);
        name.resize(NAME_WORDS * WORD, 0);
        for (index, &word) in name.as_chunks().0.iter().enumerate() {
            self.entry(rank, Entry::Name(buffer, index)).store(usize::from_ne_bytes(word), Relaxed);
        }
        Ok(())
    }

    pub fn buffer(&self, rank: u32, buffer: Buffer) -> Result<&MmapRaw> {
        let known = &self.buffers[2 * rank as usize + buffer as usize];
        if let Some(map) = known.get() {
            return Ok(map);
        }
        let words =
            (0..NAME_WORDS).map(|word| self.entry(rank, Entry::Name(buffer, word)).load(Relaxed));
        let name = String::from_utf8(words.flat_map(usize::to_ne_bytes).collect())?;
        let map = SharedFile::map(name.trim_end_matches('\0'), 0)?;
        Ok(known.get_or_init(|| map))
    }

    /// The caller stands for `ranks` ranks.
    pub fn barrier(&self, ranks: usize) {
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
