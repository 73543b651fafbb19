//! From a bare stack to a unit that the host can reach.

use alloc::boxed::Box;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering, compiler_fence};

use codelet_core::context::Site;
use codelet_core::heartbeat::Heart;
use codelet_core::kernel::Image;
use codelet_core::local::{CpuCopy, Dma, Local};
use codelet_core::mailbox::{Doorbell, Port};
use codelet_core::package::Endpoint;
use codelet_core::window::{Identity, Layout};

use crate::board::{self, BOARD_BSS, BOARD_COPIES, BOARD_HEAP, BOARD_SETUP, Doorbells};
use crate::window::Window;
use crate::{arch, heap};

pub type Unit = codelet_core::unit::Unit<'static, Window, Doorbells>;

unsafe extern "Rust" {
    /// Defined by `runtime!`.
    safe fn codelet_main() -> !;
}

/// Each entry is used by its own core alone. The units outlive their stacks, which a trap reuses.
static UNITS: [AtomicPtr<Unit>; arch::CORES] =
    [const { AtomicPtr::new(ptr::null_mut()) }; arch::CORES];

/// Core 0 comes here from reset, and each other core once it has been rung.
#[unsafe(no_mangle)]
extern "C" fn codelet_start() -> ! {
    if arch::core() == 0 {
        // SAFETY: the linker script gives these ranges and registers, and no static is in use yet.
        unsafe {
            let word = |address| ptr::with_exposed_provenance_mut::<u32>(address);
            for &[from, to, size] in board::list(&BOARD_COPIES) {
                for at in (0..size).step_by(4) {
                    word(to + at).write_volatile(word(from + at).read_volatile());
                }
            }
            (BOARD_BSS[0]..BOARD_BSS[1]).step_by(4).for_each(|at| word(at).write_volatile(0));
            board::list(&BOARD_SETUP).iter().for_each(|&store| board::store(store));
        }
        compiler_fence(Ordering::SeqCst);
    }
    // Some of those copies may be code.
    arch::refetch_instructions();
    // Out of the compiler's sight, so that it reads no static before they are set.
    core::hint::black_box(codelet_main as fn() -> !)()
}

#[unsafe(no_mangle)]
extern "C" fn codelet_tick() {
    Heart::of(arch::core()).beat(Window::get());
}

/// This core's unit, once it has joined.
pub fn unit() -> Option<&'static Unit> {
    // SAFETY: null, or this core's own leaked box.
    unsafe { UNITS[arch::core()].load(Ordering::Relaxed).as_ref() }
}

/// Makes this core a unit. Core 0 introduces the image to the host, and must then [`wake_others`].
pub fn join(image: &'static Image, dma: &'static dyn Dma) -> &'static Unit {
    assert!(unit().is_none(), "a core joins once");
    let (core, window) = (arch::core(), Window::get());
    let layout = Layout::read(window);
    let beat = layout.and_then(|_| Heart::of(core).start(window));
    arch::start_timer(beat.map(board::ticks_in));
    if core == 0 {
        Identity::publish(window, layout, image);
        Doorbells.ring(Endpoint::HOST);
    }
    let Some(layout) = layout.filter(|layout| core < layout.units) else { arch::stop() };

    // Each core's local memory is at the top of RAM.
    let ([start, end], size) = (BOARD_HEAP, layout.local as usize);
    let heap_end = end.saturating_sub(layout.units * size);
    if heap_end <= start {
        arch::stop();
    }
    // Once it has the identity, the host rings any core that is silent, which starts that one early.
    static IS_DIVIDED: spin::Once = spin::Once::new();
    if core == 0 {
        // SAFETY: the linker script leaves this RAM free, and every other core waits for this.
        IS_DIVIDED.call_once(|| unsafe { heap::divide(start..heap_end, layout.units) });
    }
    IS_DIVIDED.wait();
    let local = NonNull::new(ptr::with_exposed_provenance_mut(end - (core + 1) * size));
    let local = local.filter(|_| size > 0).map(|local| NonNull::slice_from_raw_parts(local, size));
    let port = Port::open(window, layout, Endpoint::unit(core), Doorbells);
    let site = Site { image, unit: core, units: layout.units, clock: board::now };
    // SAFETY: the port's memory is the window, and the host is trusted with its loans. The heaps
    // end where local memory starts, and this core comes here once.
    let unit =
        unsafe { Unit::new(port, site, window.start(), local.map(|bytes| Local::new(bytes, dma))) };
    let unit = Box::leak(Box::new(unit));
    UNITS[core].store(unit, Ordering::Relaxed);
    self::unit().expect("it has just been set")
}

/// Like [`join`], for firmware that needs no host. If there is none, this core only gets its heap
/// and its clock.
pub fn join_if_watched() -> Option<&'static Unit> {
    static HAS_HEAPS: spin::Once = spin::Once::new();
    if Layout::read(Window::get()).is_some() && !HAS_HEAPS.is_completed() {
        return Some(join(&Image::EMPTY, &CpuCopy));
    }
    // SAFETY: the linker script leaves this RAM free, and core 0 comes here before any other starts.
    HAS_HEAPS
        .call_once(|| unsafe { heap::divide(BOARD_HEAP[0]..BOARD_HEAP[1], board::BOARD_CORES) });
    arch::start_timer(None);
    None
}

pub fn wake_others(unit: &Unit) {
    (1..unit.site().units).for_each(board::ring);
}

/// This core's index, for state that its own code uses with no lock, or with one that spins.
#[inline(always)]
pub fn own_index() -> usize {
    assert!(!arch::is_in_handler(), "an interrupt handler cannot allocate, log or make calls");
    arch::core()
}
