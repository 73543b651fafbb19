//! Copying with aligned loads and stores alone. Linux on Arm maps a UIO window as Device memory,
//! where any other access raises SIGBUS, and `memcpy` makes others.

use codelet_core::loan::Rows;

/// Like [`Rows::copy_to`], which it is unless one of the two `is_in_device`.
///
/// # Safety
/// As for that.
#[inline]
pub unsafe fn copy(from: Rows, to: Rows, is_in_device: bool) {
    // SAFETY: the caller's.
    unsafe { if is_in_device { copy_rows(from, to) } else { from.copy_to(to) } }
}

unsafe fn copy_rows(from: Rows, to: Rows) {
    assert_eq!(from.area(), to.area());
    for row in 0..from.count {
        let [source, target] =
            [from, to].map(|rows| rows.start.as_ptr().wrapping_add(row * rows.stride));
        for (at, width) in steps(source.addr(), target.addr(), from.bytes) {
            // SAFETY: the caller's, and both are aligned to the step's width.
            unsafe {
                let (from, to) = (source.add(at), target.add(at));
                match width {
                    8 => to.cast::<u64>().write_volatile(from.cast::<u64>().read_volatile()),
                    4 => to.cast::<u32>().write_volatile(from.cast::<u32>().read_volatile()),
                    2 => to.cast::<u16>().write_volatile(from.cast::<u16>().read_volatile()),
                    _ => to.write_volatile(from.read_volatile()),
                }
            }
        }
    }
}

/// Each access's offset and width: the widest that both addresses allow, and that fits.
fn steps(from: usize, to: usize, bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    let step = move |at: usize| {
        let most = bytes.checked_sub(at)?.checked_ilog2()?;
        Some((at, 1 << ((from + at) | (to + at) | 8).trailing_zeros().min(most)))
    };
    std::iter::successors(step(0), move |(at, width)| step(at + width))
}

#[test]
fn every_step_is_aligned_and_they_cover_the_bytes() {
    for (from, to, bytes) in (0..8 * 8 * 40).map(|case| (case % 8, case / 8 % 8, case / 64)) {
        let end = steps(from, to, bytes).fold(0, |end, (at, width)| {
            assert_eq!([at, (from + at) % width, (to + at) % width], [end, 0, 0]);
            at + width
        });
        assert_eq!(end, bytes);
    }
    assert!(steps(3, 11, 24).map(|(_, width)| width).eq([1, 4, 8, 8, 2, 1]));
}
