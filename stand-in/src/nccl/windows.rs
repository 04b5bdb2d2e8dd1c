//! Registered buffers, symmetric windows, and the one-sided calls that use them.

use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use super::communicator::Comm;
use super::operation::Operation;
use super::{INVALID_ARGUMENT, datatype, fail, group, socket, version};
use crate::gpu::memory;
use crate::gpu::stream::MaybeStream;
use crate::settings::has_fault;
use crate::{Out, give, leak};

const SYMMETRIC: c_int = 1;
const ALIGNMENT: usize = 4096;

pub struct Window {
    comm: Comm,
    is_symmetric: bool,
    /// Each rank's addresses, in its own process.
    buffers: Vec<Range<usize>>,
}

impl Window {
    fn position_in(&self, comm: Comm) -> usize {
        let windows = comm.windows.lock().unwrap();
        let position = windows.iter().position(|known| std::ptr::eq(*known, self));
        position.expect("the window is not registered with this communicator")
    }

    fn holds(&self, addresses: &Range<usize>) -> bool {
        let own = &self.buffers[self.comm.rank];
        self.is_symmetric && own.start <= addresses.start && addresses.end <= own.end
    }
}

/// `ncclWaitSignalDesc_t`.
#[repr(C)]
struct Expectation {
    signals: c_int,
    peer: c_int,
    signal: c_int,
    context: c_int,
}

fn checked_context(comm: Comm, peer: c_int, signal: c_int, context: c_int) -> Result<u32, c_int> {
    assert!((peer as usize) < comm.ranks(), "there is no such rank");
    if has_fault("no-host-rma") {
        return Err(fail(INVALID_ARGUMENT, c"here, host RMA is not supported"));
    }
    // Several contexts came with 2.31.
    let contexts = if version() < 23_100 { 1 } else { comm.rma_contexts };
    if signal != 0 || context as u32 >= contexts {
        return Err(fail(INVALID_ARGUMENT, c"there is no such signal or context"));
    }
    Ok(context as u32)
}

export! {
    fn ncclCommRegister(comm: Comm, address: usize, bytes: usize, handle: Out<usize>) {
        comm.uses(&(address..address + bytes));
        comm.registrations.fetch_add(1, SeqCst);
        give(handle, address)
    }

    fn ncclCommDeregister(comm: Comm, handle: usize) {
        comm.require_alive();
        memory::with(comm.device, handle..handle, |_| comm.registrations.fetch_sub(1, SeqCst));
        Ok(())
    }

    fn ncclCommWindowRegister(comm: Comm, address: usize, bytes: usize, out: *mut &'static Window, flags: c_int) {
        assert!(address.is_multiple_of(ALIGNMENT), "the window is not aligned");
        comm.uses(&(address..address + bytes));
        comm.registrations.fetch_add(1, SeqCst);
        comm.announce(0..comm.ranks(), [address as u64, bytes as u64, 0]);
        let complete = move || {
            let announced = (0..comm.ranks()).map(|peer| comm.announcement_of(peer));
            let buffers = announced.map(|[start, bytes, _]| start as usize..(start + bytes) as usize).collect();
            let window = leak(Window { comm, is_symmetric: flags & SYMMETRIC != 0, buffers });
            comm.windows.lock().unwrap().push(window);
            Ok(window)
        };
        // SAFETY: the library's caller keeps `out` valid until its group ends.
        unsafe { group::give_later(out, false, complete) }
    }

    fn ncclCommWindowDeregister(comm: Comm, window: &Window) {
        comm.require_alive();
        let position = window.position_in(comm);
        comm.windows.lock().unwrap().remove(position);
        comm.registrations.fetch_sub(1, SeqCst);
        Ok(())
    }

    // Another process's memory is out of reach.
    fn ncclGetPeerDevicePointer(window: &Window, offset: usize, peer: c_int, out: Out<usize>) {
        let is_near = window.comm.members[peer as usize].process == socket::this_process();
        give(out, if is_near { window.buffers[peer as usize].start + offset } else { 0 })
    }

    fn ncclPutSignal(
        from: usize, count: usize, code: u32, peer: c_int, window: &Window, offset: usize,
        signal: c_int, context: c_int, flags: c_uint, comm: Comm, stream: MaybeStream
    ) {
        let context = checked_context(comm, peer, signal, context)?;
        let from = from..from + count * datatype(code).bytes();
        if flags != 0 || !comm.windows.lock().unwrap().iter().any(|own| own.holds(&from)) {
            return Err(fail(INVALID_ARGUMENT, c"a put takes no flags, and reads from a symmetric window"));
        }
        window.position_in(comm);
        let target = &window.buffers[peer as usize];
        assert!(offset + from.len() <= target.len(), "the put runs past the peer's window");
        group::issue(comm, stream, Operation::Put { peer: peer as usize, from, to: target.start + offset, context })
    }

    fn ncclWaitSignal(count: c_int, expectations: *const Expectation, comm: Comm, stream: MaybeStream) {
        if count <= 0 || expectations.is_null() {
            return Err(fail(INVALID_ARGUMENT, c"there is nothing to wait for"));
        }
        // SAFETY: the caller passes that many.
        let expectations = unsafe { std::slice::from_raw_parts(expectations, count as usize) };
        for &Expectation { signals, peer, signal, context } in expectations {
            let context = checked_context(comm, peer, signal, context)?;
            if signals <= 0 {
                return Err(fail(INVALID_ARGUMENT, c"a wait needs at least one signal"));
            }
            group::issue(comm, stream, Operation::Wait { peer: peer as usize, signals: signals as usize, context })?;
        }
        Ok(())
    }
}
