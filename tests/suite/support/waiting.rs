//! Waiting on conditions, so that a slow machine passes and a hang fails.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{process, thread};

/// Far longer than any wait takes on a crowded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The same for a first start, which builds the firmware.
pub const BUILD_TIME: Duration = Duration::from_secs(600);

/// Ends the process unless it is dropped in time, since a run that hangs cannot be unwound.
pub struct Watchdog {
    _alive: Sender<()>,
}

impl Watchdog {
    pub fn new(limit: Duration) -> Self {
        let test = thread::current().name().unwrap_or("a test").to_owned();
        let (alive, dropped) = mpsc::channel();
        thread::spawn(move || {
            if dropped.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                // The harness would capture `eprintln!`, and never get to show it.
                _ = writeln!(io::stderr(), "\n{test} has hung for {limit:?}");
                process::exit(101);
            }
        });
        Self { _alive: alive }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Repeats `attempt` until it gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Repeats `attempt` with ever longer pauses until it succeeds. For what no task can wait for,
/// and that happens only if a pause is long enough for the machine.
#[track_caller]
pub fn eventually(what: &str, attempt: impl FnMut(Duration) -> bool) {
    let mut pauses = (0..12).map(|doublings| Duration::from_millis(2 << doublings));
    assert!(pauses.any(attempt), "it never happened that {what}");
}

/// Tasks that meet can end only if they all run at once, each on its own thread.
pub struct Meeting {
    size: usize,
    arrivals: AtomicUsize,
}

impl Meeting {
    pub fn of(size: usize) -> Self {
        Self { size, arrivals: AtomicUsize::new(0) }
    }

    /// Waits for the others. The next `size` arrivals make the next meeting.
    pub fn attend(&self) {
        let end = (self.arrivals.fetch_add(1, SeqCst) + 1).next_multiple_of(self.size);
        wait_until("the other tasks run", || self.arrivals.load(SeqCst) >= end);
    }
}
