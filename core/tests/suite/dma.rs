//! A DMA engine that is as late as one may be: it spoils its target at once, and copies at `wait`.

use std::cell::RefCell;

use codelet_core::loan::Rows;
use codelet_core::local::Dma;

thread_local! {
    static STARTED: RefCell<[Vec<(Rows, Rows)>; 2]> = RefCell::default();
}

/// That of the unit with this index.
pub struct LateDma(pub usize);

impl LateDma {
    /// The bytes of the copies that it has started, and not yet made.
    pub fn under_way(&self) -> usize {
        STARTED.with_borrow(|all| all[self.0].iter().map(|(from, _)| from.count * from.bytes).sum())
    }
}

// SAFETY: `wait` makes every copy, and only their targets are written.
unsafe impl Dma for LateDma {
    unsafe fn start(&self, from: Rows, to: Rows) {
        for row in 0..to.count {
            // SAFETY: the caller's.
            unsafe { to.row(row).cast::<u8>().write_bytes(0xdd, to.bytes) };
        }
        STARTED.with_borrow_mut(|all| all[self.0].push((from, to)));
    }

    fn wait(&self) {
        for (from, to) in STARTED.with_borrow_mut(|all| std::mem::take(&mut all[self.0])) {
            // SAFETY: `start`'s caller keeps them valid until now.
            unsafe { from.copy_to(to) };
        }
    }
}
