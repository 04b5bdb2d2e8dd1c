//! A stream: a thread that does its tasks in order, after the calls that queue them have returned.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, mpsc};

use super::{NOT_READY, device};
use crate::{Status, leak, spawn};

pub type Task = Arc<dyn Fn() + Send + Sync>;
/// `None` is the null stream.
pub type MaybeStream = Option<&'static Stream>;

pub struct Stream {
    pub device: i32,
    /// Where tasks go instead while a graph is captured.
    pub capture: Mutex<Option<Vec<Task>>>,
    /// Gone once the stream is destroyed.
    queue: Mutex<Option<mpsc::Sender<Task>>>,
    unfinished: Mutex<usize>,
    finished: Condvar,
}

static ALL: Mutex<Vec<&Stream>> = Mutex::new(Vec::new());

impl Stream {
    pub fn new(device: i32) -> &'static Self {
        let (queue, tasks) = mpsc::channel::<Task>();
        let (capture, unfinished, finished) = Default::default();
        let stream =
            leak(Self { device, capture, queue: Some(queue).into(), unfinished, finished });
        spawn(move || {
            for task in tasks {
                task();
                *stream.unfinished.lock().unwrap() -= 1;
                stream.finished.notify_all();
            }
        });
        ALL.lock().unwrap().push(stream);
        stream
    }

    /// The stream itself, which must be this device's, or the device's null stream.
    pub fn on(device: i32, stream: MaybeStream) -> &'static Self {
        static NULL: Mutex<BTreeMap<i32, &Stream>> = Mutex::new(BTreeMap::new());
        let null = || *NULL.lock().unwrap().entry(device).or_insert_with(|| Self::new(device));
        let stream = stream.unwrap_or_else(null);
        device::require_same("stream", stream.device, device);
        assert!(stream.queue.lock().unwrap().is_some(), "the stream was destroyed");
        stream
    }

    pub fn bound(stream: MaybeStream) -> &'static Self {
        Self::on(device::current(), stream)
    }

    pub fn push(&self, task: impl Fn() + Send + Sync + 'static) {
        if let Some(graph) = &mut *self.capture.lock().unwrap() {
            return graph.push(Arc::new(task));
        }
        *self.unfinished.lock().unwrap() += 1;
        let queue = self.queue.lock().unwrap();
        queue.as_ref().expect("the stream was destroyed").send(Arc::new(task)).unwrap();
    }

    pub fn query(&self) -> Status {
        assert!(self.capture.lock().unwrap().is_none(), "the stream is being captured");
        if *self.unfinished.lock().unwrap() == 0 { Ok(()) } else { Err(NOT_READY) }
    }

    pub fn synchronize(&self) -> Status {
        if self.query().is_err() {
            self.wait();
        }
        Ok(())
    }

    pub fn wait(&self) {
        drop(self.finished.wait_while(self.unfinished.lock().unwrap(), |count| *count > 0));
    }

    pub fn wait_for_device(device: i32) {
        let all = ALL.lock().unwrap().clone();
        all.iter().filter(|stream| stream.device == device).for_each(|stream| stream.wait());
    }

    /// What is queued still runs.
    pub fn destroy(stream: MaybeStream) -> Status {
        let stream = stream.expect("the null stream cannot be destroyed");
        stream.queue.lock().unwrap().take().expect("the stream was destroyed twice");
        Ok(())
    }
}
