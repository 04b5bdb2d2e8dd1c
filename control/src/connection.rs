//! A connection between rank 0 and one other process.

use std::io::{self, Read, Write};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::Socket;

/// The most that a peer may send before it has shown that it belongs to the job.
pub const GREETING_LIMIT: usize = 4 << 10;
pub const MESSAGE_LIMIT: usize = 256 << 20;

pub struct Connection {
    pub socket: Socket,
    writing: Mutex<()>,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        // Fails only on Unix sockets, which have no such delay.
        let _ = socket.set_tcp_nodelay(true);
        Self { socket, writing: Mutex::new(()) }
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        let _whole_frames = self.writing.lock();
        (&self.socket).write_all(&frame)
    }

    pub fn receive<T: DeserializeOwned>(&self, limit: usize) -> io::Result<T> {
        let mut length = [0; 4];
        (&self.socket).read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > limit {
            return Err(io::Error::other(format!("a message of {length} bytes is too long")));
        }
        let mut frame = vec![0; length];
        (&self.socket).read_exact(&mut frame)?;
        postcard::from_bytes(&frame).map_err(io::Error::other)
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("control data has a known length")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .context("another process sent something unexpected; run the same command in all of them")
}
