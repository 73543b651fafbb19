//! The one kernel of the GPU's cases. `peers/cuda.cu` has the same arithmetic.

#![no_std]

/// Mixes the items above a cell, and then stirs them in a dependent chain of so many steps.
#[codelet::kernel]
pub fn cell(steps: u32, above: &[u32], own: &mut [u32]) {
    let sum = above.iter().fold(1_u32, |sum, &item| sum.wrapping_add(item));
    own[0] = (0..steps).fold(sum, |value, _| (value ^ value >> 15).wrapping_mul(0x9E37_79B1));
}

codelet::image!(cell);
