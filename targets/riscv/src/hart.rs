//! A hart's life: serve tasks and calls until a panic or a trap.

use core::fmt;
use core::panic::PanicInfo;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, Ordering::Relaxed};

use codelet_core::context::Site;
use codelet_core::kernel::Image;
use codelet_core::local::{Dma, Local};
use codelet_core::mailbox::{Bells, Doorbell, Port};
use codelet_core::package::Endpoint;
use codelet_core::unit::Unit;
use codelet_core::window::{Identity, Layout, MAX_UNITS};
use codelet_objects::link::{Charter, Guest, Switchboard};
use codelet_objects::sys;

use crate::devices::{self, Doorbells};
use crate::{guard, heap};

type HartUnit = Unit<'static, [AtomicU32], Doorbells>;

unsafe extern "Rust" {
    /// Defined by `codelet::main!`.
    safe static CODELET_IMAGE: &'static Image;
    safe static CODELET_DMA: &'static dyn Dma;
}

unsafe extern "C" {
    static mut _bss_end: u8;
    static mut _window_start: u32;
    static mut _window_end: u32;
}

/// Each entry is used by its own hart alone, as is each of `HALTS`.
static UNITS: [AtomicPtr<HartUnit>; MAX_UNITS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_UNITS];
static HALTS: [AtomicU8; MAX_UNITS] = [const { AtomicU8::new(0) }; MAX_UNITS];

/// The units outlive their stacks, which a trap starts afresh.
static mut STORAGE: [Option<HartUnit>; MAX_UNITS] = [const { None }; MAX_UNITS];

static GUEST: spin::Once<Guest<&'static [AtomicU32], Doorbells>> = spin::Once::new();

/// This hart's unit, once it has started.
pub fn unit() -> Option<&'static HartUnit> {
    // SAFETY: null, or this hart's own entry of `STORAGE`, which is never written again.
    unsafe { UNITS[devices::hart_id()].load(Relaxed).as_ref() }
}

pub extern "C" fn started() -> ! {
    let (hart, image) = (devices::hart_id(), CODELET_IMAGE);
    let (start, end) = (&raw mut _window_start, &raw mut _window_end);
    let words = (end.addr() - start.addr()) / size_of::<u32>();
    // The linker's symbols have no size, so the pointer must not derive from them.
    let start: *mut u32 = ptr::with_exposed_provenance_mut(start.addr());
    // SAFETY: the linker script sets this RAM aside for the window.
    let window = unsafe { core::slice::from_raw_parts(start.cast::<AtomicU32>(), words) };

    let layout = Layout::read(window);
    if hart == 0 {
        Identity::publish(window, layout, image);
        Doorbells.ring(Endpoint::HOST);
    }
    let Some(layout) = layout.filter(|layout| hart < layout.units) else { stop() };
    let port = Port::open(window, layout, Endpoint::unit(hart), Doorbells);
    let site = Site { image, unit: hart, units: layout.units, clock: devices::now };
    // This machine has no scratchpads, so each hart's is the RAM just below the window.
    let local_of = |hart: usize| start.addr() - (hart + 1) * layout.local as usize;
    let local = NonNull::new(ptr::with_exposed_provenance_mut(local_of(hart)));
    let local = local.filter(|_| layout.local > 0);
    // SAFETY: `window` starts at `start`, and the host is trusted with its loans. The heaps end
    // where local memory starts. Only this hart touches its entry of `STORAGE`, and it comes here
    // once.
    let unit = unsafe {
        let bytes = local.map(|local| NonNull::slice_from_raw_parts(local, layout.local as usize));
        let local = bytes.map(|bytes| Local::new(bytes, CODELET_DMA));
        let unit = Unit::new(port, site, NonNull::new_unchecked(start), local);
        &*(*(&raw mut STORAGE).cast::<Option<HartUnit>>().add(hart)).insert(unit)
    };
    UNITS[hart].store(ptr::from_ref(unit).cast_mut(), Relaxed);

    if hart == 0 {
        // SAFETY: the linker script leaves this RAM free, and no other hart has allocated yet.
        unsafe {
            heap::divide((&raw mut _bss_end).addr()..local_of(layout.units - 1), layout.units)
        };
        sys::warn_through(|message| defmt::warn!("{=str}", message));
        let charter = Charter::read(window, layout).expect("the host has written a charter");
        let board = Switchboard::new(charter, Bells::new(window, layout, Doorbells));
        GUEST.call_once(|| Guest::join(board, 0, image));
        (1..layout.units).for_each(|other| Doorbells.ring(Endpoint::unit(other)));
    }
    loop {
        match GUEST.get() {
            Some(guest) => guest.serve(unit, |_| (), devices::wait_for_doorbell),
            None => devices::wait_for_doorbell(),
        }
    }
}

/// `floor` is the lowest address of this hart's stack.
pub extern "C" fn trapped(cause: usize, pc: usize, value: usize, sp: usize, floor: usize) -> ! {
    let cause = match cause {
        _ if sp < floor => "stack overflow",
        2 => "illegal instruction",
        3 => "breakpoint",
        0 | 4 | 6 => "misaligned address",
        1 | 5 | 7 => "access fault",
        _ => "unexpected trap",
    };
    halt(format_args!("{cause} at pc {pc:#x} (mtval {value:#x})"))
}

#[panic_handler]
fn panicked(info: &PanicInfo<'_>) -> ! {
    if let [free, size, needed @ (1..)] = heap::room() {
        // A failed allocation's own panic comes from the `alloc` crate.
        if info.location().is_some_and(|location| location.file().contains("alloc/src/")) {
            guard::abandon();
            halt(format_args!("needed {needed} bytes of heap, with {free} of {size} free"));
        }
    }
    match info.location() {
        Some(location) => halt(format_args!("panicked at {location}: {}", info.message())),
        None => halt(format_args!("panicked: {}", info.message())),
    }
}

/// Nothing can unwind here, so the host starts the board afresh.
fn halt(cause: fmt::Arguments<'_>) -> ! {
    if let Some(unit) = unit() {
        match HALTS[devices::hart_id()].fetch_add(1, Relaxed) {
            0 => unit.halt(cause),
            1 => unit.halt(format_args!(" (and failed again while saying so)")),
            _ => {}
        }
    }
    stop()
}

fn stop() -> ! {
    loop {
        devices::wait_for_doorbell();
    }
}
