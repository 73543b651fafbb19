//! An output pin as the host's doorbell.

use embedded_hal::digital::OutputPin;
use spin::mutex::SpinMutex;

/// What `codelet::doorbell!` keeps. The pin is made at the first ring.
pub struct Pin<P>(SpinMutex<Option<P>>);

impl<P: OutputPin> Pin<P> {
    /// One that has yet to ring.
    pub const fn unused() -> Self {
        Self(SpinMutex::new(None))
    }

    /// Makes a rising edge, whatever level the pin was left at.
    pub fn ring(&self, make: impl FnOnce() -> P) {
        let mut pin = self.0.lock();
        let pin = pin.get_or_insert_with(make);
        // There is no one to tell. The host reads its mail twice a second in any case.
        let _ = pin.set_low().and_then(|()| pin.set_high());
    }
}
