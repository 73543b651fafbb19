//! A core's life under a host: serve tasks and calls until a panic or a trap.

use codelet_core::kernel::Image;
use codelet_core::local::Dma;
use codelet_core::mailbox::Bells;
use codelet_objects::link::{Charter, Guest, Switchboard};
use codelet_objects::sys;

use crate::board::Doorbells;
use crate::window::Window;
use crate::{arch, feed, start};

static GUEST: spin::Once<Guest<&'static Window, Doorbells>> = spin::Once::new();

/// Serves `image` on this core. `dma` fills its local memory.
pub fn serve(image: &'static Image, dma: &'static dyn Dma) -> ! {
    let unit = start::join(image, dma);
    if arch::core() == 0 {
        let (window, layout) = (Window::get(), unit.port().layout);
        sys::warn_through(|message| defmt::warn!("{=str}", message));
        let charter = Charter::read(window, layout).expect("the host has written a charter");
        let board = Switchboard::new(charter, Bells::new(window, layout, Doorbells));
        GUEST.call_once(|| Guest::join(board, 0, image));
        start::wake_others(unit);
    }
    let pause = |_| {
        feed::wake_waiters();
        true
    };
    GUEST.wait().serve(unit, pause, arch::wait_for_doorbell)
}
