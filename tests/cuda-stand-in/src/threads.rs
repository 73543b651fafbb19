//! Threads as a GPU's hardware.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{panic, thread};

use codelet_core::dock::{LEAD, Launch};
use codelet_cuda::Hardware;

pub const LANES: usize = 3;

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// A barrier that counts only the threads that have not ended.
#[derive(Default)]
struct Block {
    counts: Mutex<Counts>,
    has_met: Condvar,
}

#[derive(Default)]
struct Counts {
    ended: usize,
    waiting: usize,
    meetings: u64,
}

thread_local! {
    static OWN: OnceCell<(Arc<Block>, usize, usize)> = const { OnceCell::new() };
}

fn own() -> (Arc<Block>, usize, usize) {
    OWN.with(|own| own.get().expect("only the kernel's threads ask").clone())
}

/// Comes to the block's barrier, once or for good.
fn arrive(ends: bool) {
    let (block, ..) = own();
    let mut counts = block.counts.lock().unwrap();
    let meeting = counts.meetings;
    *if ends { &mut counts.ended } else { &mut counts.waiting } += 1;
    if counts.ended + counts.waiting == 1 + LANES {
        (counts.waiting, counts.meetings) = (0, meeting + 1);
        block.has_met.notify_all();
    }
    drop(block.has_met.wait_while(counts, |counts| !ends && counts.meetings == meeting));
    RUNNING.fetch_sub(ends.into(), AcqRel);
}

pub fn are_running() -> bool {
    RUNNING.load(Acquire) > 0
}

pub fn launch(blocks: usize, launch: Launch) {
    // As on a GPU, nothing unwinds.
    panic::set_hook(Box::new(|panic| {
        let (place, message) =
            (panic.location().unwrap(), panic.payload_as_str().unwrap_or_default());
        codelet_cuda::halt::<Threads>(format_args!("panicked at {place}: {message}"))
    }));
    assert_eq!(RUNNING.swap(blocks * (1 + LANES), AcqRel), 0, "launches overlap");
    for index in 0..blocks {
        let block = Arc::new(Block::default());
        for thread in [0].into_iter().chain(LEAD..LEAD + LANES) {
            let block = block.clone();
            thread::spawn(move || {
                OWN.with(|own| _ = own.set((block, index, thread)));
                // SAFETY: the launcher vouches for the arguments, and the last launch has ended.
                unsafe {
                    codelet_cuda::resident::<Threads>(&codelet_tests::IMAGE, &launch, blocks - 1)
                };
                arrive(true);
            });
        }
    }
}

struct Threads;

impl Hardware for Threads {
    fn block() -> usize {
        own().1
    }

    fn thread() -> usize {
        own().2
    }

    fn threads() -> usize {
        LEAD + LANES
    }

    fn meet() {
        arrive(false);
    }

    fn nanos() -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        1 + START.elapsed().as_nanos() as u64
    }

    fn pause() {
        thread::sleep(Duration::from_micros(20));
    }

    fn exit() -> ! {
        arrive(true);
        loop {
            thread::park();
        }
    }

    fn count_down(word: &AtomicU64, acquires: bool) -> u64 {
        word.fetch_sub(1, if acquires { Acquire } else { Relaxed })
    }

    fn count_up(word: &AtomicU32) {
        word.fetch_add(1, Relaxed);
    }

    fn release() {
        fence(Release);
    }
}
