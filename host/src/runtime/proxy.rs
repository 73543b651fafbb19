//! A proxy unit: a thread that polls communication tasks while the others compute.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::{lock, or_abort};
use crate::clock::{self, Nanos};

pub enum Status {
    Ended,
    /// It has got further, and can go on at once.
    Moving,
    Waiting,
}

/// How long to leave communication tasks that have all been waiting for this long.
pub fn backoff(waited: Nanos) -> Nanos {
    (waited / 4).min(1_000_000)
}

type Poll = Box<dyn FnMut() -> Status + Send>;

/// Its thread starts with the first task, and ends after this is dropped.
#[derive(Default)]
pub struct Proxy(OnceLock<Mutex<Sender<Poll>>>);

impl Proxy {
    pub fn follow(&self, poll: impl FnMut() -> Status + Send + 'static) {
        let start = || {
            let (tasks, queue) = mpsc::channel();
            let thread = std::thread::Builder::new().name("proxy".into());
            thread
                .spawn(move || or_abort(|| serve(&queue)))
                .expect("a thread can be started for a proxy");
            Mutex::new(tasks)
        };
        lock(self.0.get_or_init(start)).send(Box::new(poll)).expect("the proxy outlives its queue");
    }
}

fn serve(queue: &Receiver<Poll>) {
    while let Ok(first) = queue.recv() {
        let (mut tasks, mut last_news) = (vec![first], clock::now());
        while !tasks.is_empty() {
            let mut has_news = false;
            tasks.retain_mut(|poll| {
                let status = poll();
                has_news |= !matches!(status, Status::Waiting);
                !matches!(status, Status::Ended)
            });
            let (count, now) = (tasks.len(), clock::now());
            let pause = Duration::from_nanos(if has_news { 0 } else { backoff(now - last_news) });
            tasks.extend(queue.recv_timeout(pause).into_iter().chain(queue.try_iter()));
            if has_news || tasks.len() > count {
                last_news = now;
            }
        }
    }
}
