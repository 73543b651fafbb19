//! How a program thread waits: it spins, then yields, then sleeps.

use std::sync::Arc;
use std::task::{Wake, Waker};
#[cfg(not(loom))]
use std::thread_local;
use std::time::{Duration, Instant};

#[cfg(loom)]
use loom::thread_local;

/// A model must not depend on the clock, so its threads sleep at once.
const SPIN: Duration = Duration::from_micros(if cfg!(loom) { 0 } else { 3 });
const YIELD: Duration = Duration::from_micros(if cfg!(loom) { 0 } else { 100 });

/// Where one thread sleeps. It remembers a wake-up that comes first.
#[cfg(not(loom))]
struct Bed(std::thread::Thread);

#[cfg(not(loom))]
impl Bed {
    fn new() -> Self {
        Self(std::thread::current())
    }

    fn sleep(&self, timeout: Option<Duration>) {
        timeout.map_or_else(std::thread::park, std::thread::park_timeout);
    }

    fn ring(&self) {
        self.0.unpark();
    }
}

/// loom's own `park` forgets a wake-up when its thread yields.
#[cfg(loom)]
struct Bed(loom::sync::Notify);

#[cfg(loom)]
impl Bed {
    fn new() -> Self {
        Self(loom::sync::Notify::new())
    }

    fn sleep(&self, _timeout: Option<Duration>) {
        self.0.wait();
    }

    fn ring(&self) {
        self.0.notify();
    }
}

impl Wake for Bed {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

/// Calls `attempt` until it gives a value or the time is up: busily at first, then with a waker
/// that it must have woken when there is reason to try again.
pub(crate) fn wait_for<T>(
    timeout: Option<Duration>,
    attempt: &mut dyn FnMut(Option<&Waker>) -> Option<T>,
) -> Option<T> {
    thread_local!(static BED: Arc<Bed> = Arc::new(Bed::new()));
    let (start, mut may_yield) = (Instant::now(), true);
    loop {
        let waited = start.elapsed();
        let left = timeout.map(|timeout| timeout.saturating_sub(waited));
        let bed = (waited >= YIELD || !may_yield).then(|| BED.try_with(Arc::clone).ok()).flatten();
        match (attempt(bed.clone().map(Waker::from).as_ref()), bed) {
            (Some(value), _) => return Some(value),
            _ if left == Some(Duration::ZERO) => return None,
            _ if waited < SPIN => {}
            // The owner may need this very core.
            (None, None) => may_yield = super::give_way(),
            (None, Some(bed)) => bed.sleep(left),
        }
    }
}
