//! Stands where `mpi.rs` does in a build without the `mpi` feature.

use anyhow::Result;

use super::rendezvous::Listener;
use super::venue::Venue;
use super::{Environment, Launcher};

pub fn linked_library() -> Option<String> {
    None
}

pub enum Session {}

impl Session {
    pub fn start(_: &Launcher, _: &Environment, _required: bool) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn place(&self) -> (u32, u32) {
        match *self {}
    }

    pub(super) fn venue(&self) -> Result<(Venue, Option<Listener>)> {
        match *self {}
    }

    pub fn barrier(&self) {}

    pub fn finish(self) {}
}
