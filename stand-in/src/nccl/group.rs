//! Groups, which hold calls back until their end. A call outside any is a group by itself.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::communicator::Comm;
use super::operation::{self, Operation};
use super::{IN_PROGRESS, REMOTE_ERROR, fail};
use crate::Status;
use crate::gpu::stream::{MaybeStream, Stream};
use crate::settings::{has_fault, setting};

/// What a thread has asked for since its outermost group began.
#[derive(Default)]
struct Group {
    depth: u32,
    /// The halves of calls that wait for other ranks.
    waits: Vec<Box<dyn FnOnce() -> Status>>,
    operations: Vec<(&'static Stream, (Comm, Operation))>,
    is_slow: bool,
}

thread_local! {
    static GROUP: RefCell<Group> = RefCell::default();
}

static HAS_RUN: AtomicBool = AtomicBool::new(false);

/// Whether any stream of this process has finished an operation.
pub fn has_run() -> bool {
    HAS_RUN.load(SeqCst)
}

fn grouped(add: impl FnOnce(&mut Group)) -> Status {
    GROUP.with_borrow_mut(|group| {
        group.depth += 1;
        add(group);
    });
    end()
}

/// Writes a call's result only at the group's end, as the library may.
///
/// # Safety
/// `out` is valid until then.
pub unsafe fn give_later<T: 'static>(
    out: *mut T,
    is_slow: bool,
    wait: impl FnOnce() -> Result<T, c_int> + 'static,
) -> Status {
    grouped(|group| {
        group.is_slow |= is_slow;
        // SAFETY: the group has not ended when this runs.
        group.waits.push(Box::new(move || wait().map(|value| unsafe { out.write(value) })));
    })
}

pub fn issue(comm: Comm, stream: MaybeStream, operation: Operation) -> Status {
    let stream = comm.stream(stream);
    if comm.rank == 1 && has_fault("async") {
        stream.push(move || {
            comm.async_error.store(fail(REMOTE_ERROR, c"connection refused by a peer"), SeqCst);
            while !comm.is_aborted() {
                std::thread::sleep(Duration::from_millis(10));
            }
        });
    }
    grouped(|group| {
        // The library connects ranks when they first need it.
        group.is_slow |= !comm.is_connected.swap(true, SeqCst);
        group.operations.push((stream, (comm, operation)));
    })
}

fn end() -> Status {
    let Group { waits, mut operations, is_slow, .. } = GROUP.with_borrow_mut(|group| {
        group.depth = group.depth.checked_sub(1).expect("no group began");
        if group.depth == 0 { std::mem::take(group) } else { Group::default() }
    });
    if is_slow {
        std::thread::sleep(Duration::from_millis(setting("SETUP_MS", 0)));
    }
    waits.into_iter().try_for_each(|wait| wait())?;
    while let Some(&(stream, _)) = operations.first() {
        let own = operations.extract_if(.., |(other, _)| std::ptr::eq(*other, stream));
        let own: Vec<_> = own.map(|(_, operation)| operation).collect();
        stream.push(move || {
            operation::run(&own);
            HAS_RUN.store(true, SeqCst);
        });
    }
    Ok(())
}

export! {
    fn ncclGroupStart() {
        GROUP.with_borrow_mut(|group| group.depth += 1);
        Ok(())
    }

    fn ncclGroupEnd() {
        end()?;
        if has_fault("non-blocking") { Err(IN_PROGRESS) } else { Ok(()) }
    }
}
