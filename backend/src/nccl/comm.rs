//! One rank's communicator, from its birth to its end.

use std::ffi::c_int;
use std::sync::Arc;

use anyhow::Result;

use super::api::{self, Api, Config, IN_PROGRESS, Registered};
use super::calls::LibraryCalls;
use crate::gpu::{Gpu, GpuStream, Memory, Queue};
use crate::handle::{Destroy, Slot};
use crate::{
    Buffers, CommSpec, Communicator, Derivation, Registration, Step, Stream, UniqueId, own_stream,
};

pub struct Comm {
    pub api: &'static Api,
    pub handle: Slot<api::Comm>,
    pub rank: u32,
    pub size: u32,
    pub buffers: Buffers,
    /// What the kernels of `-D` signal each other through.
    pub flags: Option<Memory>,
    pub registration: Registration,
    /// Of the buffers and then of the flags, unless `registration` is none.
    pub registered: Vec<Slot<Registered>>,
}

impl Comm {
    pub fn new(api: &'static Api, spec: &CommSpec, rank: u32, buffers: Buffers) -> Self {
        let (handle, size, registration) = (Slot::null(), spec.size(), spec.options.registration);
        Self { api, handle, rank, size, buffers, flags: None, registration, registered: Vec::new() }
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.buffers.both::<Memory>()[0].gpu
    }

    fn deregister(&mut self) -> Result<()> {
        self.gpu().bind()?;
        let deregister = match self.registration {
            Registration::Symmetric => self.api.functions.deregister_window,
            _ => self.api.functions.deregister,
        };
        for registered in self.registered.drain(..) {
            let deregister = deregister.expect("it comes with the call that registers");
            // SAFETY: the handle is this communicator's, and is dropped here.
            let code = unsafe { deregister(self.handle.raw(), registered.raw()) };
            self.api.check(code, "deregister")?;
        }
        Ok(())
    }
}

/// Destroying may wait for other ranks, so a communicator that is only dropped lives on, and keeps
/// the memory that it may still use.
impl Drop for Comm {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            std::mem::forget((self.buffers.clone(), self.flags.take()));
        }
    }
}

/// Turns a step into work on a stream.
pub trait Algorithm: Send {
    /// # Safety
    ///
    /// The step lies within the communicator's buffers.
    unsafe fn enqueue(&mut self, comm: &Comm, queue: &Queue, step: &Step) -> Result<()>;
}

pub struct NcclCommunicator {
    pub algorithm: Box<dyn Algorithm>,
    pub comm: Comm,
}

impl NcclCommunicator {
    /// The buffers are let go only afterwards.
    fn close(mut self, close: Destroy<api::Comm>, name: &str) -> Result<()> {
        self.comm.deregister()?;
        let handle = std::mem::replace(&mut self.comm.handle, Slot::null());
        // SAFETY: the handle is dropped here.
        self.comm.api.check(unsafe { close(handle.raw()) }, name)
    }
}

impl Communicator for NcclCommunicator {
    fn enqueue(&mut self, stream: &mut dyn Stream, step: &Step) -> Result<()> {
        step.check_bounds(&self.comm.buffers, self.comm.size)?;
        // SAFETY: that was just checked.
        unsafe { self.algorithm.enqueue(&self.comm, &own_stream::<GpuStream>(stream).queue, step) }
    }

    fn check_async_error(&self) -> Result<()> {
        let (api, mut error) = (self.comm.api, 0);
        api.check((api.functions.async_error)(self.comm.handle.raw(), &mut error), "async_error")?;
        api.check(if error == IN_PROGRESS { 0 } else { error }, "operation")
    }

    fn derive(
        &self,
        how: &Derivation,
        spec: &CommSpec,
        rank: u32,
    ) -> Result<Box<dyn Communicator>> {
        let (api, parent) = (self.comm.api, self.comm.handle.raw());
        let mut comm = Comm::new(api, spec, rank, self.comm.buffers.clone());
        comm.gpu().bind()?;
        let child = &raw mut comm.handle;
        // SAFETY: outside a group, each call is done with its arguments when it returns, and the
        // list has the length given.
        let (code, name) = unsafe {
            match how {
                Derivation::Split { color } => {
                    let split = api.need(api.functions.split, "ncclCommSplit", 18)?;
                    (split(parent, *color as c_int, rank as c_int, child, None), "split")
                }
                Derivation::Shrink { excluded, aborts } => {
                    let shrink = api.need(api.functions.shrink, "ncclCommShrink", 27)?;
                    let (count, flags) = (excluded.len() as c_int, c_int::from(*aborts));
                    (shrink(parent, excluded.as_ptr(), count, child, None, flags), "shrink")
                }
                Derivation::Grow => {
                    let grow = api.need(api.functions.grow, "ncclCommGrow", 29)?;
                    let (id, config) =
                        (api::UniqueId::of(spec.first_id())?, &mut Config::new(&spec.options));
                    // The other old ranks learn it from their root.
                    let id = (rank == 0).then_some(&id);
                    (grow(parent, spec.size() as c_int, id, -1, child, config), "grow")
                }
            }
        };
        api.check(code, name)?;
        Ok(Box::new(Self { algorithm: Box::new(LibraryCalls::default()), comm }))
    }

    fn id_for_growth(&self) -> Result<UniqueId> {
        let (api, mut id) = (self.comm.api, api::UniqueId([0; _]));
        let get = api.need(api.functions.id_for_growth, "ncclCommGetUniqueId", 29)?;
        api.check(get(self.comm.handle.raw(), &mut id), "unique_id")?;
        Ok(UniqueId { bytes: id.0.into(), _kept: None })
    }

    fn finalize(&mut self) -> Result<()> {
        let api = self.comm.api;
        self.comm.deregister()?;
        let finalize = api.need(api.functions.finalize, "ncclCommFinalize", 14)?;
        api.check(finalize(self.comm.handle.raw()), "finalize")
    }

    fn destroy(self: Box<Self>) -> Result<()> {
        let destroy = self.comm.api.functions.destroy;
        self.close(destroy, "destroy")
    }

    fn abort(self: Box<Self>) -> Result<()> {
        let abort = self.comm.api.need(self.comm.api.functions.abort, "ncclCommAbort", 4)?;
        self.close(abort, "abort")
    }
}
