//! Counts each thread's allocations, so that tests that run together do not see each other's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static SO_FAR: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    /// The bytes that it has allocated less those that it has freed: now, and at most.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// How many allocations this thread has made, and of how many bytes.
pub fn allocations() -> (usize, usize) {
    SO_FAR.get()
}

/// The most that this thread's memory grows by during `work`.
pub fn peak_bytes(work: impl FnOnce()) -> usize {
    HELD.set((0, 0));
    work();
    HELD.get().1 as usize
}

fn hold(bytes: isize) {
    let (now, most) = HELD.get();
    HELD.set((now + bytes, most.max(now + bytes)));
}

fn count(layout: Layout) -> Layout {
    hold(layout.size() as isize);
    SO_FAR.set((SO_FAR.get().0 + 1, SO_FAR.get().1 + layout.size()));
    layout
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's.
        unsafe { System.alloc(count(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's.
        unsafe { System.alloc_zeroed(count(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        hold(-(layout.size() as isize));
        // SAFETY: the caller's.
        unsafe { System.dealloc(block, layout) }
    }
}
