//! The pin by which the board `qemu-remote-core` rings the host.

use core::convert::Infallible;

use embedded_hal::digital::{ErrorType, OutputPin};

/// QEMU's MPS2 has no pin that leads out, so each rising edge is a byte on its first UART.
#[derive(Default)]
pub struct Wire {
    is_low: bool,
}

impl ErrorType for Wire {
    type Error = Infallible;
}

impl OutputPin for Wire {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.is_low = true;
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        if core::mem::take(&mut self.is_low) {
            // SAFETY: that UART's data register, on the only board that rings with this.
            unsafe { (0x4000_4000 as *mut u32).write_volatile(0) };
        }
        Ok(())
    }
}
