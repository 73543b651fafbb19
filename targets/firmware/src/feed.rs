//! From an interrupt handler, which may not wait, lock or allocate, to a plane.

use alloc::vec::Vec;
use core::convert::Infallible;
use core::future::poll_fn;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use core::task::{Poll, Waker};

use codelet_objects::{Pending, Plane};
use spin::mutex::SpinMutex;

use crate::arch;
use crate::start::own_index;

unsafe extern "Rust" {
    /// Has a core's plane look round. Defined by `hooks!`.
    safe fn codelet_ring(core: usize);
}

/// A queue of `N` words, a power of two, from one interrupt handler to one plane. It is a `static`.
///
/// [`post`](Self::post) takes a few loads and stores, and wakes the plane. What does not fit is counted.
pub struct Feed<const N: usize> {
    counts: Counts,
    words: [AtomicU32; N],
}

/// Each has one writer.
struct Counts {
    posted: AtomicU32,
    overruns: AtomicU32,
    taken: AtomicU32,
    /// The core that has last waited.
    core: AtomicUsize,
}

impl Counts {
    fn waiting(&self) -> usize {
        // Acquire: pairs with `post`, and with `take`.
        let taken = self.taken.load(Ordering::Acquire);
        self.posted.load(Ordering::Acquire).wrapping_sub(taken) as usize
    }
}

/// A continuation that waits for so many words.
struct Waiter(&'static Counts, usize, Waker);

/// Each list is used by its own core alone.
static WAITERS: [SpinMutex<Vec<Waiter>>; arch::CORES] =
    [const { SpinMutex::new(Vec::new()) }; arch::CORES];

impl<const N: usize> Feed<N> {
    /// An empty one.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        const { assert!(N.is_power_of_two(), "a feed's capacity is a power of two") };
        let counts = Counts {
            posted: AtomicU32::new(0),
            overruns: AtomicU32::new(0),
            taken: AtomicU32::new(0),
            core: AtomicUsize::new(0),
        };
        Self { counts, words: [const { AtomicU32::new(0) }; N] }
    }

    /// Adds a word, or counts an overrun and returns `false`.
    pub fn post(&self, word: u32) -> bool {
        let Counts { posted, overruns, core, .. } = &self.counts;
        if self.counts.waiting() >= N {
            overruns.store(overruns.load(Ordering::Relaxed).saturating_add(1), Ordering::Relaxed);
            return false;
        }
        let number = posted.load(Ordering::Relaxed);
        self.words[number as usize % N].store(word, Ordering::Relaxed);
        // Release: pairs with `waiting`.
        posted.store(number.wrapping_add(1), Ordering::Release);
        // A core that starts to wait after this has read it looks at the count first.
        arch::order_with_devices();
        codelet_ring(core.load(Ordering::Relaxed));
        true
    }

    /// Takes the oldest word.
    pub fn take(&self) -> Option<u32> {
        let number = self.counts.taken.load(Ordering::Relaxed);
        (self.counts.waiting() > 0).then(|| {
            let word = self.words[number as usize % N].load(Ordering::Relaxed);
            // Release: pairs with `waiting`.
            self.counts.taken.store(number.wrapping_add(1), Ordering::Release);
            word
        })
    }

    /// Whether no word waits.
    pub fn is_empty(&self) -> bool {
        self.counts.waiting() == 0
    }

    /// How many words have not fitted.
    pub fn overruns(&self) -> u32 {
        self.counts.overruns.load(Ordering::Relaxed)
    }

    /// Ends once `count` words wait, or the feed is full. Continue from it with `then`.
    ///
    /// # Panics
    /// Outside a method or a task.
    pub fn ready(&'static self, count: usize) -> Pending<()> {
        let (counts, count) = (&self.counts, count.min(N));
        let plane = Plane::current().expect("only a plane waits for a feed");
        counts.core.store(arch::core(), Ordering::Relaxed);
        codelet_ring(arch::core());
        plane.run(|| ()).then(move |()| {
            poll_fn(move |context| {
                if counts.waiting() >= count {
                    return Poll::Ready(Ok(()));
                }
                let waiter = Waiter(counts, count, context.waker().clone());
                WAITERS[own_index()].lock().push(waiter);
                Poll::Pending
            })
        })
    }

    /// Makes a call for each word from now on, one at a time, so that a post is a call. It ends with
    /// the first that fails.
    ///
    /// # Panics
    /// Outside a method or a task.
    pub fn forward<R: Send + 'static>(
        &'static self,
        mut call: impl FnMut(u32) -> Pending<R> + Send + 'static,
    ) -> Pending<Infallible> {
        self.ready(1).then(async move |()| {
            loop {
                match self.take() {
                    Some(word) => drop(call(word).await?),
                    None => self.ready(1).await?,
                }
            }
        })
    }
}

/// Queues this core's continuations whose words have come. Its loop calls this before it sleeps.
pub fn wake_waiters() {
    let is_due = |Waiter(counts, count, _): &mut Waiter| counts.waiting() >= *count;
    let next = || WAITERS[own_index()].lock().extract_if(.., is_due).next();
    while let Some(Waiter(.., waker)) = next() {
        waker.wake();
    }
}
