//! A fixed heap for each core, and what else `codelet-objects` asks of a core.
//!
//! A core allocates only from its own. A value that it has passed to another is freed back there.

use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use codelet_objects::sys::Local;
use rlsf::{GRANULARITY, Tlsf};
use spin::mutex::SpinMutex;

use crate::start::own_index;
use crate::{arch, guard};

/// Finer size classes waste less of a large heap, and take more of a small one.
const CLASSES: usize = if cfg!(target_pointer_width = "64") { 32 } else { 8 };

struct Heap {
    blocks: Tlsf<'static, u32, u32, 24, CLASSES>,
    used: usize,
    /// The size of the last allocation, if it failed, and otherwise 0.
    refused: usize,
}

static HEAPS: [SpinMutex<Heap>; arch::CORES] =
    [const { SpinMutex::new(Heap { blocks: Tlsf::new(), used: 0, refused: 0 }) }; arch::CORES];

/// Where the first heap starts, and the size of each. Set before any other core allocates.
static START: AtomicUsize = AtomicUsize::new(0);
static SIZE: AtomicUsize = AtomicUsize::new(0);

/// Shares out some RAM among the first `cores`.
///
/// # Safety
/// The RAM is free for good, and this is called once.
pub unsafe fn divide(ram: Range<usize>, cores: usize) {
    let size = ram.len() / cores / 64 * 64;
    START.store(ram.start, Relaxed);
    SIZE.store(size, Relaxed);
    for (core, heap) in HEAPS[..cores].iter().enumerate() {
        let start = ptr::with_exposed_provenance_mut(ram.start + core * size);
        let block =
            NonNull::new(ptr::slice_from_raw_parts_mut(start, size)).expect("RAM is not at 0");
        // SAFETY: the caller's, and the blocks do not overlap.
        unsafe { heap.lock().blocks.insert_free_block_ptr(block) };
    }
}

/// The free bytes of this core's heap, its size, and the size that it has just refused, or 0.
pub fn room() -> [usize; 3] {
    let (size, heap) = (SIZE.load(Relaxed), HEAPS[own_index()].lock());
    [size - heap.used, size, heap.refused]
}

/// What an allocation takes, with its header.
fn cost(layout: Layout) -> usize {
    (layout.size() + GRANULARITY / 2).next_multiple_of(GRANULARITY)
}

pub struct Allocator;

// SAFETY: each heap keeps that contract, and a block's address says which heap it is from.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut heap = HEAPS[own_index()].lock();
        // The last of the heap is the runtime's, so that it can say that the rest is full.
        let is_reserve = heap.used + cost(layout) > SIZE.load(Relaxed) / 32 * 31;
        let block =
            if is_reserve && guard::can_abandon() { None } else { heap.blocks.allocate(layout) };
        heap.refused = if block.is_none() { layout.size() } else { 0 };
        heap.used += block.map_or(0, |_| cost(layout));
        block.map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        own_index();
        let mut heap = HEAPS[(block.addr() - START.load(Relaxed)) / SIZE.load(Relaxed)].lock();
        heap.used -= cost(layout);
        // SAFETY: the block came from this heap's `allocate`, with this layout.
        unsafe { heap.blocks.deallocate(NonNull::new_unchecked(block), layout.align()) };
    }
}

struct Locals([Local; arch::CORES]);

// SAFETY: `codelet_local` gives a core only its own, and refuses an interrupt handler.
unsafe impl Sync for Locals {}

#[unsafe(no_mangle)]
pub fn codelet_local() -> &'static Local {
    static LOCALS: Locals = Locals([const { Local::new() }; arch::CORES]);
    &LOCALS.0[own_index()]
}
