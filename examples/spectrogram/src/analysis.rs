//! Turns samples into spectra, in continuations between the plane's other calls.

use alloc::boxed::Box;
use core::f32::consts::TAU;

use codelet::Outlet;

use crate::converter::{self, NEW_FRAME, SAMPLES};
use crate::{BINS, FRAME};

struct Analysis {
    outlet: Outlet<f32>,
    /// Hann's window, scaled so that a tone at full scale comes out as 1.
    window: [f32; FRAME],
    /// The frames of the recording, and those that have been sent or lost.
    frames: usize,
    done: usize,
    /// The frame that is being filled, and how far.
    frame: usize,
    filled: usize,
    samples: [f32; FRAME],
}

pub fn start(frames: usize, outlet: Outlet<f32>) {
    let hann = |index: usize| 1.0 - libm::cosf(TAU * index as f32 / FRAME as f32);
    let window = core::array::from_fn(|index| hann(index) / (BINS as f32 * 32768.0));
    let samples = [0.0; FRAME];
    Box::new(Analysis { outlet, window, frames, done: 0, frame: 0, filled: 0, samples }).proceed();
}

impl Analysis {
    fn proceed(mut self: Box<Self>) {
        (0..FRAME).map_while(|_| SAMPLES.take()).for_each(|word| self.hear(word));
        if self.done == self.frames || self.outlet.is_closed() {
            converter::stop();
            return self.outlet.finish();
        }
        // Dropped, and not returned, so that no chain of results grows.
        SAMPLES.ready(FRAME).map(|()| self.proceed());
    }

    fn hear(&mut self, word: u32) {
        if word & NEW_FRAME != 0 {
            (self.frame, self.filled) = (self.frames.min((word ^ NEW_FRAME) as usize), 0);
            self.outlet.skip((self.frame - self.done) as u64);
            self.done = self.frame;
            return;
        }
        let is_next = (word >> 16) as usize == (self.frame * FRAME + self.filled) % (1 << 15);
        if is_next && self.filled < FRAME && self.done < self.frames {
            self.samples[self.filled] = f32::from(word as i16) * self.window[self.filled];
            self.filled += 1;
            if self.filled == FRAME {
                self.send();
            }
        }
    }

    fn send(&mut self) {
        let spectrum = microfft::real::rfft_256(&mut self.samples);
        // That is where the transform keeps the bin at half the rate.
        spectrum[0].im = 0.0;
        self.outlet.send(&spectrum.map(|bin| libm::sqrtf(bin.norm_sqr())));
        self.done += 1;
    }
}
