//! Kernels that call C, or that use a board's named memory.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

unsafe extern "C" {
    fn weigh(gain: f32, samples: *const f32, bias: i64, count: usize, scale: f64) -> f64;
}

/// `gain * sum(samples) * scale + bias`, as C works it out.
#[codelet::kernel]
pub fn weigh_in_c(gain: f32, samples: &[f32], bias: i64, scale: f64) -> f64 {
    // SAFETY: it reads only `count` samples.
    unsafe { weigh(gain, samples.as_ptr(), bias, samples.len(), scale) }
}

codelet::place!(tcm, static TOTAL: AtomicU32 = AtomicU32::new(1000););

codelet::place!(
    tcm,
    #[inline(never)]
    fn accumulate(amount: u32) -> u32 {
        TOTAL.store(TOTAL.load(Relaxed) + amount, Relaxed);
        TOTAL.load(Relaxed)
    }
);

/// Adds to a total that starts at 1000. Returns that, and the addresses of its code and its data.
#[codelet::kernel(effects)]
pub fn add_in_tcm(amount: u32) -> (u32, [u64; 2]) {
    let addresses = [(accumulate as *const ()).addr(), TOTAL.as_ptr().addr()];
    (accumulate(amount), addresses.map(|address| address as u64))
}
