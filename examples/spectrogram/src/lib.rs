//! A sensor that streams the spectrum of what it hears.
//!
//! ```text
//!   timer interrupt ─ Feed ─► Sensor: window, transform ─ Outlet ─► host: Blocks ─► PNG
//!        samples                      on the board                     spectra
//! ```
//!
//! Neither arrow can make the one before it wait, so each counts what it has lost.

#![no_std]

extern crate alloc;

#[cfg(all(target_os = "none", target_arch = "arm"))]
mod analysis;
#[cfg(all(target_os = "none", target_arch = "arm"))]
#[allow(unsafe_code)]
mod converter;

use alloc::vec::Vec;

use codelet::Outlet;

/// The samples of each spectrum.
pub const FRAME: usize = 256;
/// Its frequencies, from 0 to just below half the rate.
pub const BINS: usize = FRAME / 2;

/// Has a recording in place of a microphone.
pub struct Sensor(Vec<i16>);

#[codelet::object]
impl Sensor {
    pub fn new(recording: &[i16]) -> Self {
        Self(recording.into())
    }

    /// Samples at `rate` in a second, and sends each frame's amplitudes as shares of full scale.
    pub fn start(self, rate: u32, outlet: Outlet<f32>) -> bool {
        cfg_select! {
            all(target_os = "none", target_arch = "arm") => {
                let frames = self.0.len() / FRAME;
                converter::start(self.0, rate).then(|| analysis::start(frames, outlet)).is_some()
            }
            // Only the MPS2 boards have the timer.
            _ => {
                drop((self.0, rate, outlet));
                false
            }
        }
    }
}

codelet::image!(Sensor, codelet::Sink);
