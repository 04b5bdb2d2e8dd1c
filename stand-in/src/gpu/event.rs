//! Events, which note when a stream reaches them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use super::stream::{MaybeStream, Stream};
use super::{NOT_READY, device};
use crate::settings::setting;
use crate::{Out, Status, give, leak};

pub struct Event {
    device: i32,
    is_timed: bool,
    is_destroyed: AtomicBool,
    reached: Mutex<Option<Instant>>,
}

impl Event {
    pub fn create(out: Out<&Self>, flags: u32) -> Status {
        const DISABLE_TIMING: u32 = 2;
        let (is_destroyed, reached) = Default::default();
        let is_timed = flags & DISABLE_TIMING == 0;
        give(out, leak(Self { device: device::current(), is_timed, is_destroyed, reached }))
    }

    fn require_usable(&self) {
        device::require_same("event", self.device, device::current());
        assert!(!self.is_destroyed.load(SeqCst), "the event was destroyed");
    }

    pub fn record(&'static self, stream: MaybeStream) -> Status {
        self.require_usable();
        *self.reached.lock().unwrap() = None;
        Stream::bound(stream).push(|| *self.reached.lock().unwrap() = Some(Instant::now()));
        Ok(())
    }

    pub fn elapsed(milliseconds: Out<f32>, start: &Self, stop: &Self) -> Status {
        let time = |event: &Self| {
            event.require_usable();
            assert!(event.is_timed, "the event was made without timing");
            event.reached.lock().unwrap().ok_or(NOT_READY)
        };
        let by_the_clock = (time(stop)? - time(start)?).as_secs_f32() * 1e6;
        give(milliseconds, setting("EVENT_US", by_the_clock) / 1e3)
    }

    pub fn destroy(&self) -> Status {
        assert!(!self.is_destroyed.swap(true, SeqCst), "the event was destroyed twice");
        Ok(())
    }
}
