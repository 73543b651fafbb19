//! An output pin as a core's doorbell.

use std::fmt;
use std::sync::{Arc, Mutex, Once};

use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;
use embedded_hal::digital::OutputPin;

use super::uio::await_stores;
use crate::log::{Level, log};
use crate::runtime::lock;

/// Each ring is one rising edge, whichever core it is for.
#[derive(Clone)]
pub struct Pin(Arc<dyn Fn() + Send + Sync>);

impl Pin {
    pub fn new(pin: impl OutputPin + Send + 'static) -> Self {
        let (pin, complaint) = (Mutex::new(pin), Once::new());
        Self(Arc::new(move || {
            let pin = &mut *lock(&pin);
            // Low first, so that there is an edge whatever level the pin was left at.
            if let Err(cause) = pin.set_low().and_then(|()| pin.set_high()) {
                // A core that is never woken is soon taken for frozen.
                let message = format_args!("a doorbell's pin has failed: {cause:?}");
                complaint.call_once(|| log(Level::Warn, None, message));
            }
        }))
    }
}

impl Doorbell for Pin {
    fn ring(&self, endpoint: Endpoint) {
        if endpoint.as_unit().is_some() {
            await_stores();
            self.0();
        }
    }
}

impl fmt::Debug for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pin").finish_non_exhaustive()
    }
}
