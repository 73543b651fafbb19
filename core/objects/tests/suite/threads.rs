//! One plane and its callers, on loom's threads or the system's. A wake-up that is lost leaves a
//! thread blocked, which loom reports as a deadlock.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
#[cfg(not(loom))]
pub use std::thread;

use codelet_objects::{Directory, Inboxes, Owner, Plane, Roster, Setup, SystemEntry};
#[cfg(loom)]
pub use loom::thread;

use crate::latch::Latch;
use crate::ledger::{IMAGE, site};

/// Runs `test` in every interleaving with at most so many preemptions.
#[cfg(loom)]
pub fn model(preemptions: usize, test: fn()) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(preemptions), 20_000);
    // A call takes more stack than a model's first thread has.
    model.check(move || spawn(test).join().unwrap());
}

/// Runs `test` once, which is for Miri's sake.
#[cfg(not(loom))]
pub fn model(_preemptions: usize, test: fn()) {
    use std::sync::mpsc;
    let (done, ended) = mpsc::channel();
    let thread = spawn(move || (test(), done.send(())));
    let limit = std::time::Duration::from_secs(if cfg!(miri) { 3600 } else { 60 });
    assert_ne!(ended.recv_timeout(limit), Err(mpsc::RecvTimeoutError::Timeout), "it has hung");
    thread.join().unwrap().1.unwrap();
}

pub fn spawn<R: Send + 'static>(
    body: impl FnOnce() -> R + Send + 'static,
) -> thread::JoinHandle<R> {
    thread::Builder::new().stack_size(1 << 18).spawn(body).unwrap()
}

impl Wake for Latch {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    let (latch, mut future) = (Arc::<Latch>::default(), pin!(future));
    let waker = Waker::from(latch.clone());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => latch.wait(),
        }
    }
}

/// The owner's end of a universe of one plane, which has two slots.
pub struct Server {
    inboxes: Inboxes,
    bell: Arc<Latch>,
    is_over: Arc<AtomicBool>,
}

/// A closure that ends the server's loop when the plane runs it.
pub type Stop = Box<dyn FnOnce() + Send>;

pub fn one_plane() -> (Plane, Server, Stop) {
    let (bell, is_over) = (Arc::<Latch>::default(), Arc::<AtomicBool>::default());
    let systems = vec![SystemEntry {
        name: "host".into(),
        planes: vec!["plane".into()],
        has_fixed_heaps: false,
    }];
    let functions = IMAGE.functions.iter().map(|function| function.fingerprint).collect();
    let (directory, mut inboxes) = Directory::new(Setup {
        roster: Roster { systems, slots: 2, functions },
        system: 0,
        image: &IMAGE,
        lane: &mut |_, _| unreachable!("there is no other system"),
        bell: &mut |_| {
            let bell = bell.clone();
            Box::new(move || bell.ring())
        },
        allocator: Box::new(|_, _| None),
    });
    let server = Server { inboxes: inboxes.remove(0), bell, is_over: is_over.clone() };
    (directory.context("plane").unwrap(), server, Box::new(move || is_over.store(true, Relaxed)))
}

impl Server {
    /// Serves until it is stopped, and sleeps whenever it has no call.
    pub fn serve(self) {
        self.run(|owner, bell| {
            owner.rest();
            if !owner.has_mail() {
                bell.wait();
            }
        });
    }

    /// Serves until it is stopped. It never sleeps, so no doorbell orders anything.
    pub fn spin(self) {
        self.run(|_, _| thread::yield_now());
    }

    fn run(self, idle: impl Fn(&mut Owner, &Latch)) {
        let mut owner = Owner::new(self.inboxes, site());
        let _entered = owner.plane().enter();
        while !self.is_over.load(Relaxed) {
            if !owner.poll() {
                idle(&mut owner, &self.bell);
            }
        }
    }
}
