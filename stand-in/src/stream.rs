//! A stream: a thread that does its tasks in order, after the calls that queue them have returned.

use std::sync::{Arc, Condvar, Mutex, mpsc};

pub type Task = Arc<dyn Fn() + Send + Sync>;

pub struct Stream {
    pub device: i32,
    /// Where tasks go instead while a graph is captured.
    pub capture: Mutex<Option<Vec<Task>>>,
    queue: mpsc::Sender<Task>,
    unfinished: Mutex<usize>,
    finished: Condvar,
}

impl Stream {
    pub fn new(device: i32) -> &'static Self {
        let (queue, tasks) = mpsc::channel::<Task>();
        let (capture, unfinished, finished) = Default::default();
        let stream: &Self =
            Box::leak(Box::new(Self { device, capture, queue, unfinished, finished }));
        std::thread::spawn(move || {
            for task in tasks {
                if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| task())).is_err() {
                    std::process::abort();
                }
                *stream.unfinished.lock().unwrap() -= 1;
                stream.finished.notify_all();
            }
        });
        stream
    }

    /// The stream itself, or the device's null stream.
    pub fn or_null(stream: Option<&'static Self>, device: i32) -> &'static Self {
        static NULL: Mutex<Vec<&Stream>> = Mutex::new(Vec::new());
        let stream = stream.unwrap_or_else(|| {
            let mut known = NULL.lock().unwrap();
            (known.len() as i32..=device).for_each(|device| known.push(Self::new(device)));
            known[device as usize]
        });
        assert_eq!(stream.device, device, "the stream is another GPU's");
        stream
    }

    pub fn push(&self, task: Task) {
        if let Some(graph) = &mut *self.capture.lock().unwrap() {
            return graph.push(task);
        }
        *self.unfinished.lock().unwrap() += 1;
        self.queue.send(task).unwrap();
    }

    pub fn is_idle(&self) -> bool {
        assert!(self.capture.lock().unwrap().is_none(), "the stream is being captured");
        *self.unfinished.lock().unwrap() == 0
    }

    pub fn wait(&self) {
        if !self.is_idle() {
            drop(self.finished.wait_while(self.unfinished.lock().unwrap(), |count| *count > 0));
        }
    }
}
