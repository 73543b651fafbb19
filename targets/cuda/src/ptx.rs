//! NVIDIA's virtual instructions, and what a binary has one of: its entry, allocator and panic handler.

use core::alloc::{GlobalAlloc, Layout};
use core::arch::asm;
use core::ffi::c_void;
use core::panic::PanicInfo;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use core::task::Waker;
use core::time::Duration;

use codelet_core::dock::{LEAD, Launch, MOST_LANES};
use codelet_core::kernel::Image;
use codelet_core::window::MAX_UNITS;
use codelet_objects::sys::Local;

use crate::Hardware;

/// Any of NVIDIA's GPUs from Volta on.
pub struct Ptx;

macro_rules! register {
    ($name:literal) => {{
        let value: u32;
        // SAFETY: it reads a register that never changes.
        unsafe { asm!(concat!("mov.u32 {}, ", $name, ";"), out(reg32) value, options(nomem, nostack, pure)) };
        value as usize
    }};
}

impl Hardware for Ptx {
    #[inline(always)]
    fn block() -> usize {
        register!("%ctaid.x")
    }

    #[inline(always)]
    fn thread() -> usize {
        register!("%tid.x")
    }

    #[inline(always)]
    fn threads() -> usize {
        register!("%ntid.x")
    }

    #[inline(always)]
    fn meet() {
        // SAFETY: this form lets each thread come from anywhere in the code.
        unsafe { asm!("barrier.sync 0;", options(nostack)) }
    }

    #[inline(always)]
    fn nanos() -> u64 {
        let nanos;
        // SAFETY: it reads a register.
        unsafe { asm!("mov.u64 {}, %globaltimer;", out(reg64) nanos, options(nomem, nostack)) };
        nanos
    }

    /// Each poll waits for memory as it is.
    #[inline(always)]
    fn pause() {}

    fn exit() -> ! {
        // SAFETY: no other thread can have borrowed from this one's stack.
        unsafe { asm!("exit;", options(noreturn)) }
    }

    #[inline(always)]
    fn count_down(word: &AtomicU64, acquires: bool) -> u64 {
        let old;
        // SAFETY: an atomic update of an atomic, which is in the GPU's own memory.
        unsafe {
            match acquires {
                true => {
                    asm!("atom.acquire.gpu.add.u64 {}, [{}], -1;", out(reg64) old, in(reg64) word)
                }
                false => {
                    asm!("atom.relaxed.gpu.add.u64 {}, [{}], -1;", out(reg64) old, in(reg64) word)
                }
            }
        }
        old
    }

    #[inline(always)]
    fn count_up(word: &AtomicU32) {
        // SAFETY: as above.
        unsafe { asm!("red.relaxed.gpu.add.u32 [{}], 1;", in(reg64) word) }
    }

    #[inline(always)]
    fn release() {
        // SAFETY: a fence changes no state.
        unsafe { asm!("fence.acq_rel.gpu;", options(nostack)) }
    }
}

unsafe extern "Rust" {
    /// Defined by `codelet::main!`.
    safe fn codelet_image() -> &'static Image;
}

/// Each thread's own, which is on its stack.
static LOCALS: [[AtomicPtr<Local>; LEAD + MOST_LANES]; MAX_UNITS + 1] =
    [const { [const { AtomicPtr::new(ptr::null_mut()) }; _] }; _];

/// # Safety
/// As for [`resident`](crate::resident).
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn codelet_resident(launch: Launch) {
    let local = Local::new();
    LOCALS[Ptx::block()][Ptx::thread()].store(ptr::from_ref(&local).cast_mut(), Relaxed);
    if Ptx::thread() == 0 {
        HEAP_SIZE.store(launch.heap as usize, Relaxed);
    }
    let blocks = register!("%nctaid.x") - 1;
    // SAFETY: the caller's.
    unsafe { crate::resident::<Ptx>(codelet_image(), &launch, blocks) }
}

/// Nothing but the host names it.
#[used]
static ENTRY: unsafe extern "ptx-kernel" fn(Launch) = codelet_resident;

#[panic_handler]
fn panicked(info: &PanicInfo<'_>) -> ! {
    match info.location() {
        Some(place) => crate::halt::<Ptx>(format_args!("panicked at {place}: {}", info.message())),
        None => crate::halt::<Ptx>(format_args!("panicked: {}", info.message())),
    }
}

// The driver has these.
unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

static HEAP_SIZE: AtomicUsize = AtomicUsize::new(0);
static HEAP_USED: AtomicUsize = AtomicUsize::new(0);

/// What `malloc` aligns to.
const ALIGNED: usize = 16;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: `malloc` keeps that contract. A block that needs more alignment is cut from a larger one,
// whose address is kept just before it.
unsafe impl GlobalAlloc for Allocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let slack = if layout.align() > ALIGNED { layout.align() } else { 0 };
        let whole = malloc(layout.size() + slack);
        if whole.is_null() {
            return whole;
        }
        HEAP_USED.fetch_add(layout.size(), Relaxed);
        if slack == 0 {
            return whole;
        }
        let block = whole.map_addr(|at| (at + 1).next_multiple_of(slack));
        // SAFETY: at least `ALIGNED` bytes of the larger block come before it.
        unsafe { block.cast::<*mut u8>().sub(1).write(whole) };
        block
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_USED.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `alloc` made it, with this layout.
        unsafe {
            free(if layout.align() > ALIGNED { *block.cast::<*mut u8>().sub(1) } else { block })
        }
    }
}

// The next four are what `codelet-objects` asks of bare metal.

#[unsafe(no_mangle)]
fn codelet_local() -> &'static Local {
    // SAFETY: it lasts as long as this thread, and no other can be given it.
    unsafe { &*LOCALS[Ptx::block()][Ptx::thread()].load(Relaxed) }
}

#[unsafe(no_mangle)]
fn codelet_heap() -> [usize; 3] {
    let size = HEAP_SIZE.load(Relaxed);
    [size.saturating_sub(HEAP_USED.load(Relaxed)), size, 0]
}

/// A thread cannot leave its frames behind, so a full heap is a panic like any other.
///
/// # Safety
/// `body(data)` is safe.
#[unsafe(no_mangle)]
unsafe fn codelet_guard(body: unsafe extern "C" fn(*mut ()), data: *mut ()) -> bool {
    // SAFETY: the caller's.
    unsafe { body(data) };
    true
}

#[unsafe(no_mangle)]
fn codelet_wait(_: Option<Duration>, _: &mut dyn FnMut(&Waker) -> bool) -> bool {
    unreachable!("every thread is a plane's, and is refused before it gets here")
}

/// The one function of C's library that LLVM calls here.
///
/// # Safety
/// Both have `count` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(one: *const c_void, other: *const c_void, count: usize) -> i32 {
    // SAFETY: the caller's. Being volatile, the loop is not turned into a call of this function.
    let byte =
        |bytes: *const c_void, at| i32::from(unsafe { bytes.cast::<u8>().add(at).read_volatile() });
    (0..count).map(|at| byte(one, at) - byte(other, at)).find(|&gap| gap != 0).unwrap_or(0)
}

/// LLVM adds those calls only after it has dropped what is unused.
#[used]
static COMPARE: unsafe extern "C" fn(*const c_void, *const c_void, usize) -> i32 = memcmp;
