//! What `codelet::embed!` gives the runtime in the place of its own start-up.

use core::task::Waker;
use core::time::Duration;

/// The panic handler is the firmware's, so nothing is ever abandoned.
///
/// # Safety
/// `body(data)` is safe.
#[inline(always)]
pub unsafe fn guard(body: unsafe extern "C" fn(*mut ()), data: *mut ()) -> bool {
    // SAFETY: the caller's.
    unsafe { body(data) };
    true
}

/// While there is a context, the whole core is its plane, and is refused before it gets here.
pub fn wait(_: Option<Duration>, attempt: &mut dyn FnMut(&Waker) -> bool) -> bool {
    assert!(attempt(Waker::noop()), "firmware that embeds a context cannot wait for a call");
    true
}

pub fn ring(_core: usize) {
    super::Embedded::wake();
}
