//! What outlives a launch: each block's post, and the doorbells between them.
//!
//! A bell goes from `AWAKE` to `RESTING` in [`Post::lie_down`], from either to `RUNG` in
//! [`Post::ring`], and back to `AWAKE` in [`Post::get_up`]. A ringer is never resting itself, and
//! takes its target off the count before it rings. So once all are counted as resting, only the
//! porter can wake one, and it may [dismiss](Post::dismiss) them instead.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use codelet_core::dock::{Dock, Launch};
use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;
use codelet_core::window::MAX_UNITS;
use spin::mutex::SpinMutex;

pub type Unit = codelet_core::unit::Unit<'static, [AtomicU32], Doorbells>;

const AWAKE: u32 = 0;
const RESTING: u32 = 1;
const RUNG: u32 = 2;
const DISMISSED: u32 = 3;

static POSTS: [Post; MAX_UNITS + 1] = [const { Post::new() }; _];
static RESTERS: AtomicU32 = AtomicU32::new(0);
static DOCK: AtomicPtr<Dock> = AtomicPtr::new(ptr::null_mut());
pub static LOG_LEVEL: AtomicU64 = AtomicU64::new(0);

/// Notes what every launch is given alike.
///
/// # Safety
/// `launch.dock` is the address of a dock, for good.
pub unsafe fn settle(launch: &Launch) {
    DOCK.store(ptr::with_exposed_provenance_mut(launch.dock as usize), Relaxed);
    LOG_LEVEL.store(launch.log_level, Relaxed);
}

pub fn dock() -> &'static Dock {
    // SAFETY: null, or what `settle` was promised.
    unsafe { DOCK.load(Relaxed).as_ref() }.expect("the kernel has been launched")
}

#[repr(align(128))]
pub struct Post {
    bell: AtomicU32,
    /// What the lanes are to do when they next meet their lead, or 0 if they are to end.
    pub errand: AtomicU64,
    /// What is in the block's account, or will be.
    pub totals: AtomicU64,
    pub busy: AtomicU64,
    /// Its unit, for logs and panics.
    voice: SpinMutex<Option<NonNull<Unit>>>,
}

// SAFETY: see `speak`. The rest is atomics.
unsafe impl Sync for Post {}

impl Post {
    const fn new() -> Self {
        Self {
            bell: AtomicU32::new(AWAKE),
            errand: AtomicU64::new(0),
            totals: AtomicU64::new(0),
            busy: AtomicU64::new(0),
            voice: SpinMutex::new(None),
        }
    }

    #[inline]
    pub fn of(block: usize) -> &'static Self {
        &POSTS[block]
    }

    pub fn set_unit(&self, unit: &'static Unit) {
        *self.voice.lock() = Some(unit.into());
    }

    /// For this block's own threads: lets one at a time use its unit.
    pub fn speak(&self, say: impl FnOnce(&Unit)) {
        // SAFETY: it is leaked. Its lead uses it with no lock, but only while no lane runs.
        self.voice.lock().inspect(|unit| say(unsafe { unit.as_ref() }));
    }

    pub fn ring(&self) {
        RESTERS.fetch_sub(1, SeqCst);
        if self.bell.swap(RUNG, SeqCst) != RESTING {
            RESTERS.fetch_add(1, SeqCst);
        }
    }

    /// Starts to rest, unless it has been rung.
    pub fn lie_down(&self) {
        if self.bell.compare_exchange(AWAKE, RESTING, SeqCst, SeqCst).is_ok() {
            RESTERS.fetch_add(1, SeqCst);
        }
    }

    /// Whether a rest is over.
    #[inline]
    pub fn is_called(&self) -> bool {
        self.bell.load(Relaxed) != RESTING
    }

    /// Ends a rest, and returns `false` if the block is to end.
    pub fn get_up(&self) -> bool {
        self.bell.swap(AWAKE, SeqCst) != DISMISSED
    }

    /// For the porter: whether so many blocks are all resting.
    pub fn are_resting(blocks: usize) -> bool {
        RESTERS.load(SeqCst) as usize == blocks
    }

    /// For the porter: has blocks end that are all resting.
    pub fn dismiss(blocks: usize) {
        RESTERS.store(0, SeqCst);
        POSTS[..blocks].iter().for_each(|post| post.bell.store(DISMISSED, Relaxed));
    }
}

pub struct Doorbells;

impl Doorbell for Doorbells {
    fn ring(&self, endpoint: Endpoint) {
        // Each value is stored once, so the launcher sees a change whatever order they come in.
        static KNOCKS: AtomicU32 = AtomicU32::new(1);
        match endpoint.as_unit() {
            Some(block) => Post::of(block).ring(),
            None => dock().signs.knock.store(KNOCKS.fetch_add(1, Relaxed), Relaxed),
        }
    }
}
