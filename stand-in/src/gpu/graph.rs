//! Graphs: a stream's tasks, kept to be queued again.

use std::sync::Mutex;

use super::device;
use super::stream::{MaybeStream, Stream, Task};
use crate::{Out, Status, give, leak};

pub struct Graph {
    device: i32,
    is_executable: bool,
    /// Gone once the graph is destroyed.
    tasks: Mutex<Option<Vec<Task>>>,
}

impl Graph {
    pub fn begin_capture(stream: MaybeStream) -> Status {
        assert!(stream.is_some(), "the null stream cannot be captured");
        let earlier = Stream::bound(stream).capture.lock().unwrap().replace(Vec::new());
        assert!(earlier.is_none(), "the stream is being captured already");
        Ok(())
    }

    pub fn end_capture(stream: MaybeStream, out: Out<&Self>) -> Status {
        let Stream { device, capture, .. } = Stream::bound(stream);
        let tasks = capture.lock().unwrap().take().expect("no capture began");
        give(out, leak(Self { device: *device, is_executable: false, tasks: Some(tasks).into() }))
    }

    fn tasks(&self, is_executable: bool) -> Vec<Task> {
        device::require_same("graph", self.device, device::current());
        assert_eq!(self.is_executable, is_executable, "it is the wrong kind of graph");
        self.tasks.lock().unwrap().clone().expect("the graph was destroyed")
    }

    pub fn instantiate(&self, out: Out<&Self>) -> Status {
        let tasks = Some(self.tasks(false)).into();
        give(out, leak(Self { device: self.device, is_executable: true, tasks }))
    }

    pub fn launch(&self, stream: MaybeStream) -> Status {
        let tasks = self.tasks(true);
        Stream::bound(stream).push(move || tasks.iter().for_each(|task| task()));
        Ok(())
    }

    pub fn destroy(&self, is_executable: bool) -> Status {
        assert_eq!(self.is_executable, is_executable, "it is the wrong kind of graph");
        self.tasks.lock().unwrap().take().expect("the graph was destroyed twice");
        Ok(())
    }
}
