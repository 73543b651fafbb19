//! Telling the host of a panic or a trap. Nothing can unwind here, so it starts the board afresh.

use core::fmt;
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::{arch, guard, heap, start};

/// Each entry is used by its own core alone.
static HALTS: [AtomicU8; arch::CORES] = [const { AtomicU8::new(0) }; arch::CORES];

/// The host turns the two addresses of code into a source line. `caller` is where the function
/// that trapped may return to, and `address` what it tried to reach.
#[unsafe(no_mangle)]
fn codelet_trap(cause: &str, pc: usize, caller: usize, address: Option<usize>) -> ! {
    match address {
        Some(address) => halt(format_args!("{cause} on {address:#x} at pc {pc:#x} < {caller:#x}")),
        None => halt(format_args!("{cause} at pc {pc:#x} < {caller:#x}")),
    }
}

pub fn panicked(info: &PanicInfo<'_>) -> ! {
    // A handler may have interrupted whoever has the heap.
    if !arch::is_in_handler()
        && let [free, size, needed @ (1..)] = heap::room()
    {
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

pub fn halt(cause: fmt::Arguments<'_>) -> ! {
    if let Some(unit) = start::unit() {
        let halts = &HALTS[arch::core()];
        let earlier = halts.load(Relaxed);
        halts.store(earlier.saturating_add(1), Relaxed);
        match earlier {
            0 => unit.halt(cause),
            1 => unit.halt(format_args!(" (and failed again while saying so)")),
            _ => {}
        }
    }
    arch::stop()
}
